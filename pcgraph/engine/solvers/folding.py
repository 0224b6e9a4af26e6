"""Folds a large target into its smaller source, so that descent never visits it.

Let one free group drive a squared error through a dense edge, and let `f` be its activity. At a
clamped neuron the error is `e0 - W (f - f0)`. A free neuron that feeds nothing closes a fixed
share of its error at each step, which leaves `c e0 - W z`, with `c` and `z` decaying at that rate
and `z` gathering the changes of `f`. Either way `W' e` needs only `W' e0` and `W'W`.
"""

import torch
from torch import Tensor

from pcgraph.engine.clamps import Inputs
from pcgraph.engine.edges import Dense
from pcgraph.engine.losses import SQUARED
from pcgraph.engine.starts import Start
from pcgraph.engine.state import State
from pcgraph.engine.wiring import Term
from pcgraph.plan.nodes import Value, is_zero, nodes_in, spread, stored, where
from pcgraph.plan.products import gram, product
from pcgraph.plan.program import Carry


class Fold:
    def __init__(self, start: Start, term: Term, link: Dense) -> None:
        self.term, self.link, self._start = term, link, start
        self._first = start.state
        self._error = self._first.values[term.group] - self._first.drive(term)
        self._free = term.group not in start.clamps.whole
        self.carry: Carry = {(self, "c"): 1.0, (self, "z"): 0.0} if self._free else {}

        weight = self._first.weights[link.weight]
        self._known_rows: Tensor | None = None
        known: Value = 0.0 if self._free else 1.0
        if term.group in start.known:
            self._known_rows = torch.empty_like(link.weight)
            known = stored(self._known_rows)
        self._clamped_weight, self._free_weight = (
            where(known, weight, 0.0),
            where(known, 0.0, weight),
        )

    def prepare(self, inputs: Inputs) -> None:
        if self._known_rows is not None:
            self._known_rows.copy_(inputs["known", self.term.group][0, :, None])

    def _through_gram(self, weight: Value, change: Value) -> Value:
        if is_zero(weight) or is_zero(change):
            return 0.0
        size, rounded = self.link.shape[1], self._first.wiring.rounded
        matrix = gram(nodes_in([weight])[0], self.link.shape, rounded=rounded)
        through = product(matrix, (size, size), spread(change, size), rounded=rounded)
        return through * self.link.edge.scale**2

    def feedback(self, state: State, carry: Carry) -> Value:
        """`W' pull`"""
        first, hold, group = self._first, self._start.hold, self.term.group
        change = state.activity(self.link) - first.activity(self.link)
        back = first.backward(self.link, hold(group, self._error, 0.0))
        back -= self._through_gram(self._clamped_weight, change)
        if self._free:
            back += first.backward(self.link, hold(group, 0.0, self._error)) * carry[self, "c"]
            back -= self._through_gram(self._free_weight, carry[self, "z"])
        return back * self.term.precision

    def advance(self, before: State, after: State, carry: Carry, step_size: Value) -> Carry:
        if not self._free:
            return {}
        decay = 1.0 - step_size * self.term.precision
        change = after.activity(self.link) - before.activity(self.link)
        return {
            (self, "c"): carry[self, "c"] * decay,
            (self, "z"): carry[self, "z"] * decay + change,
        }

    def value(self, state: State, carry: Carry) -> Value:
        """The folded group's own values."""
        first = self._first.values[self.term.group]
        if not self._free:
            return first
        error = self._error * carry[self, "c"] - state.forward(self.link, carry[self, "z"])
        return self._start.hold(self.term.group, first, state.drive(self.term) + error)


def find_folds(start: Start, steps: int, *, free_too: bool) -> list[Fold]:
    """The folds that save multiplications over `steps` steps."""
    wiring, clamps = start.state.wiring, start.clamps
    folds = []
    for term in wiring.terms:
        group = term.group
        moving = [link for link in term.links if link.edge.source not in clamps.whole]
        if term.loss is not SQUARED or len(moving) != 1 or type(link := moving[0]) is not Dense:
            continue
        leaf = free_too and wiring.can_follow(group) and not wiring.outgoing[group]
        if not (group in clamps.whole or (leaf and group not in clamps.partial - clamps.alike)):
            continue
        targets, sources = link.shape
        parts = 2 if group in clamps.partial else 1
        direct = 2 * steps * targets
        folded = parts * (targets * sources / clamps.batch + steps * sources) + 2 * targets
        if folded < 0.9 * direct:
            folds.append(Fold(start, term, link))
    return folds
