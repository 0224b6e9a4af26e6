"""The three products of an edge. The equations ask a `Products` for them, and a rewrite wraps it.

To change what edges send, such as to compute it faster or to silence one, subclass `Rewrite` and
put it in the state: `state.at({}, products=MyRewrite(state.products))`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pcgraph.model.draws import Draws
from pcgraph.model.predictors import Predictor
from pcgraph.plan.nodes import Node, Value, broadcast, is_zero


class Operands(NamedTuple):
    weights: tuple[Node, ...]
    activities: tuple[Value, ...]  # `f(x)` of each source


class Products:
    """Calls the predictor, applies the edge's `scale`, and leaves out what is known to be zero."""

    def predict(self, p: Predictor, at: Operands) -> Value:
        """`W f(x)`"""
        if _is_silent(p, at):
            return 0.0
        return p.predict(at.weights, _rows(p, at)) * p.edge.scale

    def predict_change(self, p: Predictor, change: Operands) -> Value:
        """As `predict`, for a linear edge and a change of activity, which is 0 where clamped."""
        return self.predict(p, change)

    def by_activity(self, p: Predictor, at: Operands, dE_dmu: Value, source: int) -> Value:
        """`W' dE/dmu`. It need be right only at the source's free neurons."""
        if is_zero(dE_dmu) or p.empty:
            return 0.0
        dE_dmu = broadcast(dE_dmu, p.target.size)
        return p.by_activity(at.weights, _rows(p, at), dE_dmu, source) * p.edge.scale

    def by_weight(self, p: Predictor, at: Operands, dE_dmu: Value, weight: int) -> Value:
        """`dE/dmu f(x)'`, summed over the samples."""
        if is_zero(dE_dmu) or _is_silent(p, at):
            return 0.0
        dE_dmu = broadcast(dE_dmu, p.target.size)
        return p.by_weight(at.weights, _rows(p, at), dE_dmu, weight) * p.edge.scale

    def move_buffers(self, p: Predictor, at: Operands, allowed: Value) -> Value:
        """A node that moves the edge's running statistics towards those of this batch."""
        return 0.0 if p.linear else p.move_buffers(at.weights, _rows(p, at), allowed)


def _is_silent(p: Predictor, at: Operands) -> bool:
    return p.empty or (p.linear and all(map(is_zero, at.activities)))


def _rows(p: Predictor, at: Operands) -> tuple[Node, ...]:
    return tuple(broadcast(f, g.size) for f, g in zip(at.activities, p.sources, strict=True))


@dataclass
class Rewrite(Products):
    """Leaves to `inner` each product that a subclass does not override."""

    inner: Products

    def predict(self, p: Predictor, at: Operands) -> Value:
        return self.inner.predict(p, at)

    def predict_change(self, p: Predictor, change: Operands) -> Value:
        return self.inner.predict_change(p, change)

    def by_activity(self, p: Predictor, at: Operands, dE_dmu: Value, source: int) -> Value:
        return self.inner.by_activity(p, at, dE_dmu, source)

    def by_weight(self, p: Predictor, at: Operands, dE_dmu: Value, weight: int) -> Value:
        return self.inner.by_weight(p, at, dE_dmu, weight)

    def move_buffers(self, p: Predictor, at: Operands, allowed: Value) -> Value:
        return self.inner.move_buffers(p, at, allowed)


@dataclass
class Precomputed(Rewrite):
    """For a solver that has its own way to `W' dE/dmu` of some predictors and sources."""

    known: Mapping[tuple[Predictor, int], Value]

    def by_activity(self, p: Predictor, at: Operands, dE_dmu: Value, source: int) -> Value:
        if (p, source) in self.known:
            return self.known[p, source]
        return self.inner.by_activity(p, at, dE_dmu, source)


@dataclass
class InTraining(Rewrite):
    """Dropout drops, and a batch norm measures its batch."""

    draws: Draws

    def predict(self, p: Predictor, at: Operands) -> Value:
        return self.inner.predict(p.in_training(self.draws), at)

    def predict_change(self, p: Predictor, change: Operands) -> Value:
        return self.predict(p, change)

    def by_activity(self, p: Predictor, at: Operands, dE_dmu: Value, source: int) -> Value:
        return self.inner.by_activity(p.in_training(self.draws), at, dE_dmu, source)

    def by_weight(self, p: Predictor, at: Operands, dE_dmu: Value, weight: int) -> Value:
        return self.inner.by_weight(p.in_training(self.draws), at, dE_dmu, weight)

    def move_buffers(self, p: Predictor, at: Operands, allowed: Value) -> Value:
        return self.inner.move_buffers(p.in_training(self.draws), at, allowed)
