"""Multiplies, at each step, only the stretch of a partly clamped group that holds unknown neurons.

With half of an image known, that half's part of a prediction never changes, so the plan computes it
once. Nor is a gradient needed there.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from torch import Tensor

from pcgraph.model.clamps import Clamps, Inputs
from pcgraph.model.graph import EnergyGraph
from pcgraph.model.predictors import Predictor
from pcgraph.model.products import Operands, Rewrite
from pcgraph.plan import ops
from pcgraph.plan.nodes import Node, Value, node_for

# Each stretch needs a plan of its own, so they are made of sixteenths, and kept if they save much.
_PARTS, _SMALLEST_GROUP, _WIDEST = 16, 64, 0.9


def find_stretches(clamps: Clamps, inputs: Inputs) -> Clamps:
    if not clamps.alike:
        return clamps
    found = ((name, _stretch(inputs["known", name][0])) for name in clamps.alike)
    return clamps._replace(stretches=frozenset((name, each) for name, each in found if each))


def _stretch(known: Tensor) -> range | None:
    size, unknown = len(known), np.flatnonzero(known.cpu().numpy() == 0)
    if size < _SMALLEST_GROUP or not len(unknown):
        return None
    first, last = (int(neuron) * _PARTS // size for neuron in unknown[[0, -1]])
    stretch = range(-(-first * size // _PARTS), -(-(last + 1) * size // _PARTS))
    return stretch if len(stretch) <= _WIDEST * size else None


def only_at(value: Value, stretch: range | None) -> Value:
    """`value`, with its products left out at the neurons outside `stretch`."""

    @cache
    def narrowed(node: Value) -> Value:
        if not (stretch and isinstance(node, Node) and node.batched and node.size > 1):
            return node
        if node.op is ops.PRODUCT and node.detail.outputs == range(node.size):
            return node_for(node.op, *node.args, detail=node.detail._replace(outputs=stretch))
        if node.op.kind is ops.Kind.ELEMENTWISE:
            return node_for(node.op, *map(narrowed, node.args), detail=node.detail)
        return node

    return narrowed(value)


@dataclass
class Stretches(Rewrite):
    graph: EnergyGraph
    stretches: Mapping[str, range]
    clamped: Mapping[str, Value]  # the values of those groups, of which only the known ones count
    _split: dict[Predictor, list[Predictor]] = field(default_factory=dict)

    def _parts(self, p: Predictor) -> list[Predictor]:
        """The edge from the stretch and, if it can be split, the edges from before and after it."""
        if p not in self._split:
            source, *others = p.sources
            self._split[p] = [p]
            # Under top_k, the activity of a clamped neuron depends on the free ones.
            if source.name in self.stretches and source.top_k == 1 and not others:
                stretch = self.stretches[source.name]
                ranges = stretch, range(stretch.start), range(stretch.stop, source.size)
                parts = (p.restricted(neurons) for neurons in ranges if neurons)
                self._split[p] = [part for part in parts if part] or [p]
        return self._split[p]

    def predict(self, p: Predictor, at: Operands) -> Value:
        within, *outside = self._parts(p)
        fixed = at._replace(activities=self.graph.activities(p, self.clamped)) if outside else at
        known = sum((self.inner.predict(part, fixed) for part in outside), 0.0)
        return known + self.inner.predict(within, at)

    def predict_change(self, p: Predictor, change: Operands) -> Value:
        return self.inner.predict_change(self._parts(p)[0], change)

    def by_activity(self, p: Predictor, at: Operands, dE_dmu: Value, source: int) -> Value:
        return self.inner.by_activity(self._parts(p)[0], at, dE_dmu, source)
