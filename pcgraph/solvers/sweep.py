"""Settling: set each group to its prediction, in order, again and again until nothing changes.

At rest, no free neuron with one error has any error left. An edge that closes a cycle reads its
source as the sweep before left it. An unknown sensory neuron sends only a part of its guess,

    fill + guess_weight * (prediction - fill),

so a guess counts for less than data, and the loop through the guesses contracts. An input of which
nothing is known sends only its fill, since its guesses would only echo the rest of the network.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pcgraph.model.energy import readout
from pcgraph.model.predictors import Predictor
from pcgraph.model.products import Operands, Products, Rewrite
from pcgraph.model.state import State
from pcgraph.plan.nodes import Value, if_less, maximum, minimum, sum_neurons, where
from pcgraph.plan.program import Carry
from pcgraph.solvers.rewrites.stretches import only_at
from pcgraph.solvers.solver import Solver, SolverSettings
from pcgraph.solvers.starts import Start
from pcgraph.solvers.step_sizes import StepSizes
from pcgraph.topology.order import closing_edges, settling_order


@dataclass
class Delayed(Rewrite):
    """Some edges read `operands` from the sweep before, and are multiplied as they were `then`.

    Errors still flow back along such an edge, although its source cannot change what it predicts.
    """

    operands: dict[Predictor, Operands]
    then: Products

    def predict(self, p: Predictor, at: Operands) -> Value:
        if p in self.operands:
            return self.then.predict(p, self.operands[p])
        return self.inner.predict(p, at)

    def by_activity(self, p: Predictor, at: Operands, dE_dmu: Value, source: int) -> Value:
        return self.inner.by_activity(p, self.operands.get(p, at), dE_dmu, source)

    def by_weight(self, p: Predictor, at: Operands, dE_dmu: Value, weight: int) -> Value:
        return self.inner.by_weight(p, self.operands.get(p, at), dE_dmu, weight)

    def move_buffers(self, p: Predictor, at: Operands, allowed: Value) -> Value:
        products = self.then if p in self.operands else self.inner
        return products.move_buffers(p, self.operands.get(p, at), allowed)


def sweep(start: Start, settings: SolverSettings) -> Solver:
    """A query settles as the network did in training."""
    train = start.state.graph.topology.train
    return Sweeps(start, train.get("order", ()), train.get("guess_weight", 1.0), settings.tolerance)


class Sweeps(Solver):
    """The carry is what the groups send through the delayed edges. The answer is one more sweep.

    A sweep sets the latent groups in `order`, and then all sensory groups at once.
    """

    unrolls = True

    def __init__(
        self, start: Start, order: Sequence[str], guess_weight: float, tolerance: float = 0.0
    ) -> None:
        graph, x = start.state.graph, start.state.x
        self._start, self._guess_weight, self._tolerance = start, guess_weight, tolerance
        self._groups, self.step_sizes = graph.topology.groups, StepSizes(0.0)
        self.order = settling_order(graph.topology, order)
        sensory = [name for name, group in self._groups.items() if group.sensory]
        self._swept = [n for n in self.order + sensory if n in start.movable and graph.terms_of[n]]
        closing, edges = set(closing_edges(graph.topology, self.order)), graph.circuit.predictors
        self._delayed = [p for e, p in edges.items() if e in closing or e.source in sensory]

        self._fills = {n: x[n] if n in start.clamps.started else graph.fill(n) for n in sensory}
        self._first = x | {name: start.hold(name, x[name], self._fills[name]) for name in sensory}
        senders = {group.name for p in self._delayed for group in p.sources}
        self.carry: Carry = {name: self._first[name] for name in self._swept if name in senders}
        self.at_rest = not self.carry
        self._answers: dict[tuple[Value, ...], State] = {}

    def delayed(self, carry: Carry) -> Delayed:
        """The products of the sweep that follows `carry`."""
        before = self._start.state.at(self._first | carry)
        operands = {p: before.operands(p) for p in self._delayed}
        return Delayed(before.products, operands, before.products)

    def answer(self, carry: Carry) -> State:
        key = tuple(carry.values())
        if key not in self._answers:  # tracing a sweep is slow, and a step asks for it twice
            self._answers[key] = state = self._start.state.at(
                self._first, products=self.delayed(carry)
            )
            for name in self._swept:
                state.x[name] = self._start.hold(name, self._first[name], readout(state, name))
        return self._answers[key]

    def sweep(self, carry: Carry) -> Carry:
        """The next carry, whether or not the samples have settled."""
        x, stretches = self.answer(carry).x, dict(self._start.clamps.stretches)
        return {name: self._sent(name, only_at(x[name], stretches.get(name))) for name in carry}

    def _sent(self, name: str, x: Value) -> Value:
        if not self._groups[name].sensory:
            return x
        (low, high), fill = self._groups[name].range, self._fills[name]
        weight: Value = self._guess_weight
        if name != self._start.state.graph.topology.label:
            known = sum_neurons(self._start.known.get(name, 0.0), self._groups[name].size)
            weight *= minimum(known, 1.0)
        guess = fill + (minimum(maximum(x, low), high) - fill) * weight
        return self._start.hold(name, self._first[name], guess)

    def converged(self, carry: Carry) -> Value:
        """Whether the next sweep changes what is sent by at most `tolerance` of its length."""
        following = self.sweep(carry)
        change = self._squares({name: following[name] - carry[name] for name in carry})
        return if_less(self._squares(following) * self._tolerance**2, change, 0.0, 1.0)

    def _squares(self, x: Carry) -> Value:
        return sum((sum_neurons(x[name] * x[name], self._groups[name].size) for name in x), 0.0)

    def step(self, carry: Carry) -> Carry:
        """A sample that has settled stays, so that its answer does not depend on its batch."""
        settled = self.converged(carry)
        return {name: where(settled, carry[name], x) for name, x in self.sweep(carry).items()}

    def stop(self, before: Carry, after: Carry) -> Value:
        return self.converged(before)
