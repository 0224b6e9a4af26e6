"""Multiplies in bfloat16, without drowning small errors in its rounding.

A prediction is `W f0 + W (f - f0)`, where `f0` is the activity at the start, the anchor. The first
product is the same at every step, so its rounding cancels in the errors. The rounding of the second
is small beside the change itself.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from pcgraph.model.graph import EnergyGraph
from pcgraph.model.predictors import Predictor
from pcgraph.model.products import Operands, Products, Rewrite
from pcgraph.plan.nodes import Value

Anchor = Mapping[str, Value] | None


def with_bfloat16(products: Products, graph: EnergyGraph, anchor: Anchor) -> Products:
    return Bfloat16(products, graph, anchor) if graph.circuit.rounds else products


@dataclass
class Bfloat16(Rewrite):
    """Without an anchor, only the derivatives are rounded."""

    graph: EnergyGraph
    anchor: Anchor

    @cached_property
    def _rounded(self) -> dict[Predictor, Predictor]:
        return {p: p.in_bfloat16() or p for p in self.graph.circuit.predictors.values()}

    def _anchored(self, p: Predictor) -> Predictor:
        """An edge that is not linear applies the anchor itself, to its part that is."""
        if self.anchor is None or p.linear:
            return self._rounded[p]
        return self._rounded[p].around(self.graph.activities(p, self.anchor))

    def predict(self, p: Predictor, at: Operands) -> Value:
        if self.anchor is None or self._rounded[p] is p:
            return self.inner.predict(p, at)
        if not p.linear:
            return self.inner.predict(self._anchored(p), at)
        first = self.graph.activities(p, self.anchor)
        anchored = self.inner.predict(self._rounded[p], at._replace(activities=first))
        change = tuple(f - f0 for f, f0 in zip(at.activities, first, strict=True))
        return anchored + self.predict_change(p, at._replace(activities=change))

    def predict_change(self, p: Predictor, change: Operands) -> Value:
        return self.inner.predict_change(self._rounded[p], change)

    def by_activity(self, p: Predictor, at: Operands, dE_dmu: Value, source: int) -> Value:
        return self.inner.by_activity(self._anchored(p), at, dE_dmu, source)

    def by_weight(self, p: Predictor, at: Operands, dE_dmu: Value, weight: int) -> Value:
        return self.inner.by_weight(self._anchored(p), at, dE_dmu, weight)

    def move_buffers(self, p: Predictor, at: Operands, allowed: Value) -> Value:
        return self.inner.move_buffers(self._anchored(p), at, allowed)
