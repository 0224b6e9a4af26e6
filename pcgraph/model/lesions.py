"""Silences connections without touching their weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from pcgraph.language.lesions import Silenced
from pcgraph.model.predictors import Predictor
from pcgraph.model.products import Operands, Rewrite
from pcgraph.plan.nodes import Value, stored
from pcgraph.topology import Edge, Topology
from pcgraph.topology.regions import Region, neurons

Cut = tuple[Edge, Silenced]
Part = tuple[Value, tuple[Value, ...]]  # flags of its targets, and of what they read of each source


@dataclass
class Lesioned(Rewrite):
    """Target neurons that lose the same sources form a part. An edge is the sum of its parts."""

    topology: Topology
    cuts: Sequence[Cut]
    like: Tensor

    @cached_property
    def _parts(self) -> dict[Edge, list[Part]]:
        return {edge: list(self._split(edge)) for edge in dict(self.cuts)}

    def _split(self, edge: Edge) -> Iterator[Part]:
        cuts = [silenced for cut, silenced in self.cuts if cut == edge]
        targets = np.array([self._inside(cut.target, edge.target) for cut in cuts])
        sources = [
            np.array([self._inside(cut.source, name) & (cut.group in (None, name)) for cut in cuts])
            for name in edge.sources
        ]
        kinds, kind_of = np.unique(targets, axis=1, return_inverse=True)
        for number, kind in enumerate(kinds.T):
            kept = [~lost[kind].any(axis=0) for lost in sources]
            if any(flags.any() for flags in kept):
                yield self._flags(kind_of == number), tuple(map(self._flags, kept))

    def _inside(self, region: Region, name: str) -> np.ndarray:
        group = self.topology.groups[name]
        flags = np.zeros(group.size, bool)
        flags[neurons(region, group.known_shape)] = True
        return flags

    def _flags(self, flags: np.ndarray) -> Value:
        return 1.0 if flags.all() else stored(self.like.new_tensor(flags.ravel()))

    def _each(
        self, p: Predictor, at: Operands
    ) -> Iterator[tuple[Value, Sequence[Value], Operands]]:
        for targets, kept in self._parts.get(p.edge, [(1.0, (1.0,) * len(at.activities))]):
            read = tuple(f * flags for f, flags in zip(at.activities, kept, strict=True))
            yield targets, kept, at._replace(activities=read)

    def predict(self, p: Predictor, at: Operands) -> Value:
        return sum((self.inner.predict(p, own) * to for to, _, own in self._each(p, at)), 0.0)

    def predict_change(self, p: Predictor, change: Operands) -> Value:
        return self.predict(p, change)

    def by_activity(self, p: Predictor, at: Operands, dE_dmu: Value, source: int) -> Value:
        by_activity = self.inner.by_activity
        parts = self._each(p, at)
        return sum(
            (by_activity(p, own, dE_dmu * to, source) * kept[source] for to, kept, own in parts),
            0.0,
        )

    def by_weight(self, p: Predictor, at: Operands, dE_dmu: Value, weight: int) -> Value:
        parts = self._each(p, at)
        return sum((self.inner.by_weight(p, own, dE_dmu * to, weight) for to, _, own in parts), 0.0)

    def move_buffers(self, p: Predictor, at: Operands, allowed: Value) -> Value:
        """Like its weights, the statistics of an edge that is cut stay for when it is back."""
        return 0.0 if p.edge in self._parts else self.inner.move_buffers(p, at, allowed)
