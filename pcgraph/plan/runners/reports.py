"""What a stage gives back."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor


class Reports(Mapping[Any, Tensor]):
    """Each is `[batch, size]`."""

    def __init__(self, entries: Mapping[Any, Any]) -> None:
        self._entries = entries

    def __getitem__(self, key: Any) -> Tensor:
        return self._entries[key]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def holds(self, key: Any) -> bool:
        """For a report that is 1 or 0 for the whole batch."""
        return bool(self[key][0, 0])
