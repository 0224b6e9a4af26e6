"""A series as batches: lanes that each move on by one frame a batch.

The sequences lie end to end in a ring, with the lanes evenly spaced along it. In an epoch each lane
covers the stretch up to the next one. It goes on from there in the following epoch, so it keeps its
past. That is cleared only where the lane enters a sequence.
"""

from bisect import bisect_right
from collections.abc import Iterator
from math import ceil

import numpy as np

from pcgraph.data import Encoding, Series
from pcgraph.data.encoding import Arrays
from pcgraph.learning.batching import Batch, Batches
from pcgraph.model.circuit import Circuit
from pcgraph.solvers.past import Past

_VALUES_AT_ONCE = 1_000_000


class Lanes(Batches):
    """With `size="full"`, there is a lane for each sequence."""

    past: Past

    def __init__(
        self, series: Series, encoding: Encoding, size: int | str, circuit: Circuit
    ) -> None:
        lanes = min(size, len(series)) if isinstance(size, int) else len(series.lengths)
        super().__init__(series, encoding, lanes, circuit.like)
        self.past, self.size, self._series = Past(circuit), lanes, series
        self._offsets = np.arange(lanes) * len(series) // lanes
        self._is_first = np.zeros(len(series), bool)
        self._is_first[series.starts] = True

    def epoch(self, seed: int, number: int) -> Iterator[Batch]:
        """Each batch is the frame that `past` has reached."""
        places = self._offsets + self.past.frames + np.arange(self.count)[:, None]
        # Encoding costs more than a small step, so it is done for many frames at once.
        for block in np.array_split(places % len(self._series), self._blocks()):
            values, known = self._encode(self._series, block.ravel())
            values = {name: x.reshape(*block.shape, *x.shape[1:]) for name, x in values.items()}
            known = {name: x.reshape(*block.shape, *x.shape[1:]) for name, x in known.items()}
            begins, first = self._is_first[block], self.past.frames
            plain = ~begins.any(axis=1)
            for mask in known.values():
                plain &= mask.reshape(len(block), -1).all(axis=1)
            breaks = [*np.flatnonzero(~plain).tolist(), len(block)]
            while (step := self.past.frames - first) < len(block):
                self._ahead = values, slice(step + 1, breaks[bisect_right(breaks, step)])
                self.past.begin([] if plain[step] else np.flatnonzero(begins[step]).tolist())
                masks = {name: x[step] for name, x in known.items() if not x[step].all()}
                yield {name: x[step] for name, x in values.items()}, masks

    def ahead(self) -> Arrays:
        """The frames after the last batch, `[frame, lane, ...]`, up to a gap or a new sequence."""
        values, plain = self._ahead
        return {name: x[plain] for name, x in values.items()}

    def _blocks(self) -> int:
        neurons = sum(np.prod(shape) for shape in self._encoding.shapes.values())
        return min(ceil(len(self._series) * neurons / _VALUES_AT_ONCE), self.count)
