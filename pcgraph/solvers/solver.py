"""What a solver is given, what it moves, and what is asked of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from pcgraph.model.energy import dE_dx
from pcgraph.model.state import State
from pcgraph.plan.nodes import Value
from pcgraph.plan.program import Carry
from pcgraph.solvers.noise import Noise
from pcgraph.solvers.starts import Start
from pcgraph.solvers.step_sizes import StepSizes

# A change of energy is measured against the energy, but at least against this part of the first.
ENERGY_FLOOR = 1e-6


@dataclass(frozen=True)
class SolverSettings:
    steps: int | None  # None: until the energy stalls
    step_size: Value | None  # None: from the curvature of the energy
    noise: Noise
    temperature: float = 1.0
    tolerance: float = 0.0
    momentum: float = 0.0
    by_precision: bool = False  # whether `gd` divides each group's step by its precision
    # The optional rewrites that the caller allows.
    gram: bool = False
    leaves: bool = False


class Coordinates:
    """What a solver moves. A point has an array for each `moving` group: here, its values.

    A subclass moves fewer groups, or other quantities, and derives all values from those.
    """

    def __init__(self, start: Start, moving: list[str] | None = None) -> None:
        self.start, self.moving = start, start.movable if moving is None else moving
        self.first: Carry = {name: start.state.x[name] for name in self.moving}
        # The groups whose steps end with a `shrink`.
        self.shrunk = {name for name in self.moving if name in start.state.graph.kinks}

    def state(self, point: Carry) -> State:
        """The state whose `dE_dx` is the gradient by the point's arrays.

        Under a rule that learns at each step, the point also holds the current weights.
        """
        state = self.start.state
        weights = {weight: point.get(weight, node) for weight, node in state.weights.items()}
        return state.at({name: point[name] for name in self.moving}, weights=weights)

    def gradient(self, state: State, point: Carry, group: str) -> Value:
        return dE_dx(state, group)

    def answer(self, point: Carry) -> State:
        """The state with the values of all groups, even those that a step does not need."""
        return self.state(point)

    def advance(self, before: Carry, after: Carry, step_size: Value) -> Carry:
        """New values for what else the point holds, once a step has moved the groups."""
        return {}


class Solver(ABC):
    """One step, as a function from a `Carry` to the next. The caller makes the loop."""

    carry: Carry  # what the first step starts from
    step_sizes: StepSizes
    at_rest = False  # whether it is known, before any run, that no step is needed
    unrolls = False  # whether its first steps cost less when they are traced one by one

    @abstractmethod
    def step(self, carry: Carry) -> Carry: ...

    @abstractmethod
    def answer(self, carry: Carry) -> State:
        """The best state so far."""

    @abstractmethod
    def converged(self, carry: Carry) -> Value:
        """1 for each sample whose energy has stalled, else 0."""

    def energy(self, carry: Carry) -> Value | None:
        """That of the answer, if the carry holds it already."""
        return None

    def stop(self, before: Carry, after: Carry) -> Value | None:
        """Given the two ends of a step: 1 for each sample whose answer will change no more.

        None means that the loop takes all of its steps.
        """
        return None
