"""The relaxations of one batch: one, or with centred nudging two, side by side."""

from collections.abc import Callable, Sequence
from typing import Any

from pcgraph.model.state import State
from pcgraph.plan.program import Carry
from pcgraph.solvers.descent import Descent


class Phases:
    """Each solver's keys in the carry are marked with that solver. The first is reported."""

    def __init__(self, solvers: Sequence[Descent]) -> None:
        self._solvers = solvers
        self.carry = self._joined(lambda solver: solver.carry)

    def _joined(self, part: Callable[[Descent], Carry]) -> Carry:
        return {(s, key): value for s in self._solvers for key, value in part(s).items()}

    def _own(self, solver: Descent, carry: Carry) -> Carry:
        return {key: carry[solver, key] for key in solver.carry}

    def step(self, carry: Carry) -> Carry:
        return self._joined(lambda solver: solver.step(self._own(solver, carry)))

    def move(self, states: Sequence[State], carry: Carry) -> Carry:
        state_of = dict(zip(self._solvers, states, strict=True))
        return self._joined(lambda solver: solver.move(state_of[solver], self._own(solver, carry)))

    def states(self, carry: Carry, **changes: Any) -> list[State]:
        """With `changes`, such as other weights, the solvers must have folded nothing."""
        parts = ((solver, self._own(solver, carry)) for solver in self._solvers)
        return [s.values(own, **changes) if changes else s.state(own) for s, own in parts]
