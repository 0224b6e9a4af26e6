"""Items as the values of sensory groups, a few at a time so that memory is bounded."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcgraph.data import Dataset, Encoding, as_dataset
from pcgraph.data.arrays import is_frame
from pcgraph.errors import DataError
from pcgraph.modes.known import Known
from pcgraph.modes.own_units import OwnUnits

Units = Encoding | OwnUnits


@dataclass
class Chunk:
    """The items at `rows`. Only a group with unknown entries has a `known` mask."""

    rows: slice
    values: dict[str, np.ndarray]
    known: dict[str, np.ndarray]

    def show_only(self, group: str, shown: np.ndarray) -> None:
        """Make the entries of `group` unknown where `shown` ([1 or n, size]) is false."""
        shape = self.values[group].shape
        mask = np.broadcast_to(shown.reshape(-1, *shape[1:]), shape)
        self.known[group] = mask & self.known.get(group, True)

    def with_missing(self, group: str) -> np.ndarray:
        """The values of `group`, with NaN where they are unknown."""
        return np.where(self.known.get(group, True), self.values[group], np.nan)


def chunks(
    units: Units, items: Mapping[str, Any], size: int, known: Known | None = None
) -> Iterator[Chunk]:
    """Encode each group's items (an array, a list, a data frame or a Dataset), `size` at a time."""
    sources = {group: _sliceable(group, each) for group, each in items.items()}
    counts = {group: len(source) for group, source in sources.items()}
    if len(set(counts.values())) > 1:
        found = " and ".join(f"{count} for '{group}'" for group, count in counts.items())
        raise DataError(f"the numbers of items differ: {found}")
    total = max(counts.values())
    for start in range(0, total, size):
        chunk = Chunk(slice(start, start + size), {}, {})
        for group, source in sources.items():
            shown = known.at(chunk.rows, total) if known and known.group.name == group else None
            if isinstance(source, Dataset):
                if known and shown is not None and isinstance(units, Encoding):
                    values, masks = known.encode(units, source, chunk.rows, shown)
                else:
                    values, masks = units.encode(source, chunk.rows, [group])
                chunk.values[group], filled = values[group], masks.get(group)
            else:
                part = source if total <= size else source[chunk.rows]
                part = known.blanked(part, shown) if known and shown is not None else part
                chunk.values[group], filled = units.encode_group(group, part)
            if filled is not None:
                chunk.known[group] = filled
            if shown is not None:
                chunk.show_only(group, shown)
        yield chunk


def has_fields(items: Any) -> bool:
    return isinstance(items, Dataset | Mapping) or is_frame(items)


def _sliceable(group: str, items: Any) -> Any:
    if has_fields(items):
        return as_dataset(items)
    if np.isscalar(items) or getattr(items, "ndim", None) == 0:
        return [items]
    if not hasattr(items, "__len__") or not hasattr(items, "__getitem__"):
        raise DataError(f"the items for '{group}' must be an array, not {type(items).__name__}")
    if not len(items):
        raise DataError(f"there are no items for '{group}'")
    return items
