"""A torch Dataset or DataLoader, read one batch at a time."""

import sys
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from pcgraph.data.arrays import as_dataset
from pcgraph.data.dataset import Dataset, is_numeric
from pcgraph.data.scaling import sample_size
from pcgraph.errors import DataError

_SURVEY_BATCH = 256


class Stream:
    """Items that are never all in memory. An item is x, (x, y), or a mapping by group or field."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.name = f"the {type(source).__name__}"

    def batches(self, size: int, seed: int | None = None) -> Iterator[Dataset]:
        """One pass over the items, shuffled by `seed` if there is one.

        A DataLoader keeps its own batch size and order, and an IterableDataset its order.
        """
        return (
            as_dataset(tuple(batch) if isinstance(batch, list) else batch, name=self.name)
            for batch in self._loader(size, seed)
        )

    def batch_count(self, size: int) -> int:
        """How many batches `batches(size)` gives."""
        loader = self._loader(size, None)
        try:
            return len(loader)
        except TypeError:
            return sum(1 for _ in loader)

    @cached_property
    def summary(self) -> tuple[Dataset, dict[str, np.ndarray]]:
        """One batch, and by field what scaling needs: all labels, or the extremes and a sample."""
        parts: dict[str, list[np.ndarray]] = {}
        extremes: dict[str, np.ndarray] = {}
        batch, count = None, 0
        for batch in self.batches(_SURVEY_BATCH):
            for name, field in batch.fields.items():
                kept = parts.setdefault(name, [])
                if kept and kept[0].shape[1:] != field.shape[1:]:
                    shapes = f"{list(kept[0].shape[1:])} and {list(field.shape[1:])}"
                    raise DataError(f"{self.name}: the items of '{name}' have the shapes {shapes}")
                if field.ndim > 1 + (name == batch.label) and is_numeric(field):
                    seen = np.concatenate([extremes.get(name, field[:0]), field])
                    extremes[name] = np.stack([np.fmin.reduce(seen), np.fmax.reduce(seen)])
                    # Ever fewer items are kept, so that the sample grows as their logarithm.
                    places = np.arange(count, count + len(field))
                    field = field[places % (8 * places // sample_size(field[0].size) + 1) == 0]
                kept.append(field)
            count += len(batch)
        if batch is None:
            raise DataError(f"{self.name} holds no items")
        for name, both in extremes.items():
            parts[name].append(both)
        return batch, {name: np.concatenate(kept) for name, kept in parts.items()}

    def _loader(self, size: int, seed: int | None) -> Any:
        import torch
        from torch.utils.data import DataLoader, IterableDataset

        if isinstance(self.source, DataLoader):
            return self.source
        shuffle = seed is not None and not isinstance(self.source, IterableDataset)
        generator = torch.Generator().manual_seed(seed or 0)
        return DataLoader(self.source, size, shuffle, generator=generator, collate_fn=_collate)


def as_source(data: Any) -> Dataset | Stream:
    """A Stream for a torch Dataset or DataLoader, and a Dataset for all that `as_dataset` takes."""
    if isinstance(data, Stream):
        return data
    loading = sys.modules.get("torch.utils.data")
    if loading is not None and isinstance(data, loading.Dataset | loading.DataLoader):
        return Stream(data)
    return as_dataset(data)


def _collate(items: list[Any]) -> Any:
    """Unlike torch's own, this also takes PIL images and leaves bad shapes to `as_dataset`."""
    if isinstance(items[0], dict):
        return {key: [item[key] for item in items] for key in items[0]}
    if isinstance(items[0], tuple) or (isinstance(items[0], list) and np.ndim(items[0][0])):
        return tuple(list(part) for part in zip(*items, strict=True))
    return (items,)
