"""Silences connections without touching their weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from pcgraph.model.predictors import Predictor
from pcgraph.model.products import Operands, Rewrite
from pcgraph.plan.nodes import Value, stored
from pcgraph.topology import Edge, Topology
from pcgraph.topology.regions import Block, neurons

Cut = tuple[Edge, Block]


@dataclass
class Lesioned(Rewrite):
    """Target neurons that lose the same sources form a part. An edge is the sum of its parts."""

    topology: Topology
    cuts: Sequence[Cut]
    like: Tensor

    @cached_property
    def _parts(self) -> dict[Edge, list[tuple[Value, Value]]]:
        """For each edge that is cut: flags of each part's targets, and of their sources."""
        return {edge: list(self._split(edge)) for edge in dict(self.cuts)}

    def _split(self, edge: Edge) -> Iterator[tuple[Value, Value]]:
        blocks = [block for cut, block in self.cuts if cut == edge]
        ends = self.topology.groups[edge.source], self.topology.groups[edge.target]
        sources, targets = (np.zeros((len(blocks), group.size), bool) for group in ends)
        for number, block in enumerate(blocks):
            for flags, region, group in zip((sources, targets), block, ends, strict=True):
                flags[number, neurons(region, group.known_shape)] = True
        kinds, kind_of = np.unique(targets, axis=1, return_inverse=True)
        for number, kind in enumerate(kinds.T):
            if (kept := ~sources[kind].any(axis=0)).any():
                yield self._flags(kind_of == number), self._flags(kept)

    def _flags(self, flags: np.ndarray) -> Value:
        return 1.0 if flags.all() else stored(self.like.new_tensor(flags.ravel()))

    def _each(self, p: Predictor, at: Operands) -> Iterator[tuple[Value, Value, Operands]]:
        for targets, kept in self._parts.get(p.edge, [(1.0, 1.0)]):
            yield targets, kept, at._replace(activities=tuple(f * kept for f in at.activities))

    def predict(self, p: Predictor, at: Operands) -> Value:
        return sum((self.inner.predict(p, own) * to for to, _, own in self._each(p, at)), 0.0)

    def predict_change(self, p: Predictor, change: Operands) -> Value:
        return self.predict(p, change)

    def by_activity(self, p: Predictor, at: Operands, dE_dmu: Value, source: int) -> Value:
        by_activity = self.inner.by_activity
        parts = self._each(p, at)
        return sum(
            (by_activity(p, own, dE_dmu * to, source) * kept for to, kept, own in parts), 0.0
        )

    def by_weight(self, p: Predictor, at: Operands, dE_dmu: Value, weight: int) -> Value:
        parts = self._each(p, at)
        return sum((self.inner.by_weight(p, own, dE_dmu * to, weight) for to, _, own in parts), 0.0)

    def move_buffers(self, p: Predictor, at: Operands, allowed: Value) -> Value:
        """Like its weights, the statistics of an edge that is cut stay for when it is back."""
        return 0.0 if p.edge in self._parts else self.inner.move_buffers(p, at, allowed)
