"""Folds a large target into its smaller sources, so that descent never visits it.

Let free groups drive a squared error through dense edges, and let `f` be their activity. At a
clamped neuron the error is `e0 - W (f - f0)`. A free neuron that feeds nothing closes a fixed
share of its error at each step, which leaves `c e0 - W z`, with `c` and `z` decaying at that rate
and `z` gathering the changes of `f`. Either way `W' e` needs only `W' e0` and `W'W`.
"""

import torch
from torch import Tensor

from pcgraph.model.clamps import Inputs
from pcgraph.model.losses import SQUARED
from pcgraph.model.predictors import Dense, Link
from pcgraph.model.state import State
from pcgraph.model.wiring import Term
from pcgraph.plan.nodes import Node, Value, is_zero, spread, stored, where
from pcgraph.plan.products import gram, product
from pcgraph.plan.program import Carry
from pcgraph.solvers.starts import Start


class Fold:
    def __init__(self, start: Start, term: Term, links: list[Link]) -> None:
        self.term, self.links, self._start, self._first = term, links, start, start.state
        self._error = self._first.values[term.group] - self._first.drive(term)
        self._free = term.group not in start.clamps.whole
        self.carry: Carry = {}
        if self._free:
            self.carry = {(self, "c"): 1.0, **{(self, link): 0.0 for link in links}}

        self._masks: list[Tensor] = []
        self._clamped_rows: dict[Link, Value] = {}
        self._free_rows: dict[Link, Value] = {}
        for link in links:
            weight, known = self._first.weights[link.weight], self._known_rows(link)
            self._clamped_rows[link] = where(known, weight, 0.0)
            self._free_rows[link] = where(known, 0.0, weight)

    def _known_rows(self, link: Link) -> Value:
        if self.term.group not in self._start.known:
            return 0.0 if self._free else 1.0
        self._masks.append(torch.empty_like(link.weight))
        return stored(self._masks[-1])

    def prepare(self, inputs: Inputs) -> None:
        for mask in self._masks:
            mask.copy_(inputs["known", self.term.group][0, :, None])

    def _there_and_back(self, rows: dict[Link, Value], there: Link, back: Link, x: Value) -> Value:
        """`W_back' W_there x`, over some of the rows."""
        left, right, rounded = rows[back], rows[there], self._first.wiring.rounded
        if not isinstance(left, Node) or not isinstance(right, Node) or is_zero(x):
            return 0.0
        matrix = gram(left, right, self.term.size, rounded=rounded)
        result = product(matrix, matrix.detail, spread(x, there.shape[1]), rounded=rounded)
        return result * (there.edge.scale * back.edge.scale)

    def feedback(self, link: Link, state: State, carry: Carry) -> Value:
        """`W' pull`"""
        first, hold, group = self._first, self._start.hold, self.term.group
        back = first.backward(link, hold(group, self._error, 0.0))
        if self._free:
            back += first.backward(link, hold(group, 0.0, self._error)) * carry[self, "c"]
        for other in self.links:
            change = state.activity(other) - first.activity(other)
            back -= self._there_and_back(self._clamped_rows, other, link, change)
            back -= self._there_and_back(
                self._free_rows, other, link, carry.get((self, other), 0.0)
            )
        return back * first.precision(self.term)

    def advance(self, before: State, after: State, carry: Carry, step_size: Value) -> Carry:
        decay = 1.0 - step_size * self._first.precision(self.term)
        following = {key: carry[key] * decay for key in self.carry}
        for link in self.links if self._free else ():
            following[self, link] += after.activity(link) - before.activity(link)
        return following

    def value(self, state: State, carry: Carry) -> Value:
        """The folded group's own values."""
        first = self._first.values[self.term.group]
        if not self._free:
            return first
        moved = sum((state.forward(link, carry[self, link]) for link in self.links), 0.0)
        error = self._error * carry[self, "c"] - moved
        return self._start.hold(self.term.group, first, state.drive(self.term) + error)


def find_folds(start: Start, steps: int, *, free_too: bool) -> list[Fold]:
    """The folds that save multiplications over `steps` steps."""
    wiring, clamps = start.state.wiring, start.clamps
    folds = []
    for term in wiring.terms:
        group = term.group
        moving = [link for link in term.links if link.edge.source not in clamps.whole]
        if term.loss is not SQUARED or {type(link) for link in moving} != {Dense}:
            continue
        leaf = free_too and wiring.can_follow(group) and not wiring.outgoing[group]
        if not (group in clamps.whole or (leaf and group not in clamps.partial - clamps.alike)):
            continue
        targets, sources = term.size, sum(link.shape[1] for link in moving)
        parts = 2 if group in clamps.partial else 1
        direct = 2 * steps * targets
        folded = parts * (targets * sources / clamps.batch + steps * sources) + 2 * targets
        if folded < 0.9 * direct and len(moving) <= 4:  # each pair of edges costs a call
            folds.append(Fold(start, term, moving))
    return folds
