"""Ways to lower the energy by moving the free neurons."""

from typing import Protocol

from pcgraph.model.state import State
from pcgraph.plan.program import Carry


class Solver(Protocol):
    carry: Carry
    """What the first step starts from."""

    def step(self, carry: Carry) -> Carry: ...

    def state(self, carry: Carry) -> State:
        """The answer so far."""
