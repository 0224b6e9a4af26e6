"""Settling: set each group to its prediction, in order, again and again until nothing changes.

At rest, no free neuron with one error has any error left. An edge that closes a cycle reads its
source as the sweep before left it. An unknown sensory neuron sends only a part of its guess,

    fill + guess_weight * (prediction - fill),

so a guess counts for less than data, and the loop through the guesses contracts.
"""

from dataclasses import dataclass
from typing import Any

from pcgraph.model.energy import readout
from pcgraph.model.predictors import Predictor
from pcgraph.model.products import Operands, Products, Rewrite
from pcgraph.model.state import State
from pcgraph.plan.nodes import Value, if_less, maximum, minimum, sum_neurons, where
from pcgraph.plan.program import Carry
from pcgraph.solvers.solver import Solver, SolverSettings
from pcgraph.solvers.starts import Start
from pcgraph.solvers.step_sizes import StepSizes
from pcgraph.topology.order import settling_order


@dataclass
class Delayed(Rewrite):
    """Some edges read `operands` from the sweep before, and are multiplied as they were then."""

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


class Sweeps(Solver):
    """The carry is what the groups send through the delayed edges. The answer is one more sweep."""

    unrolls = True

    def __init__(self, start: Start, settings: SolverSettings) -> None:
        self._start, self._tolerance = start, settings.tolerance
        self.step_sizes, graph = StepSizes(0.0), start.state.graph
        self._groups, train = graph.topology.groups, settings.train or graph.topology.train
        self._guess_weight = train.get("guess_weight", 1.0)
        latent = dict.fromkeys([*train.get("order", ()), *settling_order(graph.topology)])
        sensory = [name for name, group in self._groups.items() if group.sensory]
        self.order = [name for name in latent if name not in sensory]
        place = {name: index for index, name in enumerate(self.order)}
        self.delayed = [
            p
            for p in graph.circuit.predictors.values()
            if any(
                place.get(g.name, len(place)) >= place.get(p.target.name, len(place))
                for g in p.sources
            )
        ]
        self._swept = [
            n for n in (*self.order, *sensory) if n in start.movable and graph.terms_of[n]
        ]

        self._fills = {name: graph.fill(name) for name in sensory}
        self._fills |= {name: start.state.x[name] for name in start.clamps.started}
        self._first = start.state.x | {
            name: start.hold(name, start.state.x[name], self._fills[name]) for name in sensory
        }
        senders = {group.name for p in self.delayed for group in p.sources}
        self.carry: Carry = {name: self._first[name] for name in self._swept if name in senders}
        self.at_rest = not self.carry
        self._answers: dict[Any, State] = {}

    def answer(self, carry: Carry) -> State:
        key = tuple(carry.values())
        if key not in self._answers:
            first, hold = self._start.state, self._start.hold
            before = first.at(self._first | carry)
            operands = {p: before.operands(p) for p in self.delayed}
            state = first.at(
                self._first, products=Delayed(first.products, operands, first.products)
            )
            for name in self._swept:
                state.x[name] = hold(name, first.x[name], readout(state, name))
            self._answers[key] = state
        return self._answers[key]

    def sweep(self, carry: Carry) -> Carry:
        x = self.answer(carry).x
        return {name: self._sent(name, x[name]) for name in carry}

    def _sent(self, name: str, x: Value) -> Value:
        if not self._groups[name].sensory:
            return x
        (low, high), fill = self._groups[name].range, self._fills[name]
        guess = fill + (minimum(maximum(x, low), high) - fill) * self._guess_weight
        return self._start.hold(name, self._start.state.x[name], guess)

    def change(self, carry: Carry, groups: list[str]) -> tuple[Value, Value]:
        """Over `groups`: the squares of what one more sweep changes, and of what they then send."""
        following = self.sweep(carry)

        def squares(x: Carry) -> Value:
            return sum((sum_neurons(x[n] * x[n], self._groups[n].size) for n in groups), 0.0)

        return squares({name: following[name] - carry[name] for name in groups}), squares(following)

    def converged(self, carry: Carry) -> Value:
        change, total = self.change(carry, list(carry))
        return if_less(total * self._tolerance**2, change, 0.0, 1.0)

    def step(self, carry: Carry) -> Carry:
        """A sample that has settled stays, so that its answer does not depend on its batch."""
        settled = self.converged(carry)
        return {name: where(settled, carry[name], x) for name, x in self.sweep(carry).items()}

    def stop(self, carry: Carry) -> Value:
        return self.converged(carry)
