"""The relaxations of one batch: one, or with centred nudging two, side by side."""

from collections.abc import Sequence

from pcgraph.model.state import State
from pcgraph.plan.program import Carry
from pcgraph.solvers.solver import Solver


class Phases:
    """In the joint carry, each solver's keys are paired with it. All solvers see the other keys."""

    def __init__(self, solvers: Sequence[Solver]) -> None:
        self._solvers = solvers
        self.carry: Carry = {(s, key): value for s in solvers for key, value in s.carry.items()}

    def _own(self, solver: Solver, carry: Carry) -> Carry:
        return carry | {key: carry[solver, key] for key in solver.carry}

    def step(self, carry: Carry) -> Carry:
        moved = {solver: solver.step(self._own(solver, carry)) for solver in self._solvers}
        return {(solver, key): moved[solver][key] for solver, key in self.carry}

    def states(self, carry: Carry) -> list[State]:
        return [solver.answer(self._own(solver, carry)) for solver in self._solvers]
