"""The training data as encoded batches, in an order that a seed and the epoch decide."""

from collections.abc import Iterator
from functools import cached_property
from math import ceil, prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcgraph.data import Dataset, Encoding, Stream, Text
from pcgraph.data.encoding import Arrays
from pcgraph.errors import DataError
from pcgraph.solvers.past import Past

Batch = tuple[dict[str, Any], Arrays]  # the values and the `known` masks, by group
_ALL = 2**62
_SHARE_OF_FREE_MEMORY, _ENCODED_AT_ONCE = 0.25, 4096


class Batches:
    """The last batch of an epoch may be short. A DataLoader keeps its own sizes and order.

    If `like` is on a GPU that has room for the encoded items, they move there once, and stay.
    """

    past: Past | None = None  # only the batches of a series follow from each other

    def __init__(
        self,
        source: Dataset | Stream,
        encoding: Encoding,
        size: int | str,
        like: Tensor | None = None,
    ) -> None:
        self._source, self._encoding, self._like = source, encoding, like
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
            yield (self._on_gpu, {}) if self._on_gpu else self._whole
        elif self._on_gpu:
            shuffled = torch.from_numpy(random.permutation(len(self._source)))
            for rows in shuffled.to(next(iter(self._on_gpu.values())).device).split(self._size):
                yield {name: x.index_select(0, rows) for name, x in self._on_gpu.items()}, {}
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
    def _on_gpu(self) -> dict[str, Tensor]:
        """Empty if any value is unknown: each batch's plan then depends on its masks."""
        source, like, shapes = self._source, self._like, self._encoding.shapes
        if like is None or not like.is_cuda or isinstance(source, Stream):
            return {}
        needed = len(source) * sum(map(prod, shapes.values())) * like.element_size()
        if needed > _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(like.device)[0]:
            return {}
        items = {name: like.new_empty(len(source), *shape) for name, shape in shapes.items()}
        for rows in np.array_split(np.arange(len(source)), ceil(len(source) / _ENCODED_AT_ONCE)):
            values, known = self._encode(source, rows)
            if known:
                return {}
            for name, part in values.items():
                items[name][rows[0] : rows[-1] + 1] = torch.tensor(part, device="cpu")
        return items

    @cached_property
    def _whole(self) -> Batch:
        assert isinstance(self._source, Dataset)
        return self._encode(self._source)

    def _encode(self, dataset: Dataset, rows: np.ndarray | None = None) -> Batch:
        return self._encoding.encode(dataset, rows, self._encoding.codecs)


class Windows(Batches):
    """A text as batches. An epoch predicts nearly every character once."""

    def __init__(self, text: Text, encoding: Encoding, size: int | str) -> None:
        super().__init__(text, encoding, size)
        if not encoding.text:
            raise DataError("the network was trained on other data, so it cannot learn a text")
        self._text, self._label = text, encoding.text[1]
        if (windows := self._label.count(len(text))) < 1:
            raise DataError(
                f"{text.name} has {len(text):,} characters to train on, and windows of "
                f"{self._label.positions:,} need twice that many; use a longer text or a shorter "
                "window. In Python, a file is given as a Path"
            )
        self.count = ceil(windows / self._size)

    def epoch(self, seed: int, number: int) -> Iterator[Batch]:
        starts = self._label.starts(len(self._text), np.random.default_rng([seed, 0, number]))
        for first in range(0, len(starts), self._size):
            yield self._encode(self._text, starts[first : first + self._size])
