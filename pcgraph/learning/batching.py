"""The training data as encoded batches, in an order that a seed and the epoch decide."""

from collections.abc import Iterator
from functools import cached_property
from math import ceil

import numpy as np
import torch

from pcgraph.data import Dataset, Encoding, Stream
from pcgraph.data.encoding import Arrays

Batch = tuple[Arrays, Arrays]  # the values and the `known` masks, by group
_ALL = 2**62


class Batches:
    """The last batch of an epoch may be short. A DataLoader keeps its own sizes and order."""

    def __init__(self, source: Dataset | Stream, encoding: Encoding, size: int | str) -> None:
        self._source, self._encoding = source, encoding
        self._size = size if isinstance(size, int) else _ALL
        if isinstance(source, Stream):
            self.count = source.batch_count(self._size)
        else:
            self.count = ceil(len(source) / self._size)

    def epoch(self, seed: int, number: int) -> Iterator[Batch]:
        random = np.random.default_rng([seed, 0, number])
        if isinstance(self._source, Stream):
            for batch in self._source.batches(self._size, int(random.integers(2**31))):
                yield self._encode(batch)
        elif self.count == 1:
            yield self._whole
        else:
            order = random.permutation(len(self._source))
            for start in range(0, len(order), self._size):
                yield self._encode(self._source, order[start : start + self._size])

    def generators(self) -> dict[str, torch.Generator]:
        """The random state outside pcgraph on which a stream's order and transforms depend."""
        if not isinstance(self._source, Stream):
            return {}
        own = getattr(self._source.source, "generator", None)
        found = {"global random state": torch.default_generator, "loader random state": own}
        return {name: each for name, each in found.items() if isinstance(each, torch.Generator)}

    @cached_property
    def _whole(self) -> Batch:
        assert isinstance(self._source, Dataset)
        return self._encode(self._source)

    def _encode(self, dataset: Dataset, rows: np.ndarray | None = None) -> Batch:
        return self._encoding.encode(dataset, rows, self._encoding.codecs)
