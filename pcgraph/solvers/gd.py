"""Gradient descent on the values of the free neurons."""

from pcgraph.model.energy import E, dE_dx
from pcgraph.model.priors import SparsePrior
from pcgraph.model.state import State
from pcgraph.plan.nodes import Value, if_less, is_zero, sum_neurons
from pcgraph.plan.program import Carry
from pcgraph.solvers.cg import search
from pcgraph.solvers.rewrites.gram import Gram
from pcgraph.solvers.rewrites.leaves import Leaves
from pcgraph.solvers.solver import ENERGY_FLOOR, Coordinates, Solver, SolverSettings
from pcgraph.solvers.starts import Start
from pcgraph.solvers.step_sizes import StepSizes, step_sizes


def gd(start: Start, settings: SolverSettings) -> Solver:
    """Exactly `steps` steps; without that number, a line search along the gradient."""
    if settings.steps is None:
        leaves = Leaves(start)
        sizes = step_sizes(start, leaves.moving, settings.step_size, per_neuron=False)
        return search(leaves, sizes, settings.tolerance, conjugate=False)
    sizes = step_sizes(start, start.movable, settings.step_size, per_neuron=False)
    if settings.by_precision:
        sizes = StepSizes(sizes.common, {n: 1 / _stiffness(start, n) for n in start.movable})
    return Descent(Gram(start, settings) if settings.gram else Coordinates(start), sizes, settings)


def _stiffness(start: Start, group: str) -> float:
    """The precision of the group's errors or, if it has none, of those that it feeds."""
    graph = start.state.graph
    own = [term for term in graph.terms_of[group] if not isinstance(term.loss, SparsePrior)]
    terms = own or [term for term, *_ in graph.outgoing[group]]
    return sum(term.precision for term in terms) or 1.0


class Descent(Solver):
    """`x -= step_size * dE/dx` for all free neurons at once; with `momentum`, the heavy ball."""

    unrolls = True

    def __init__(
        self, coordinates: Coordinates, sizes: StepSizes, settings: SolverSettings
    ) -> None:
        self.coordinates, self.step_sizes, self.settings = coordinates, sizes, settings
        self.carry = dict(coordinates.first)
        if settings.momentum:
            self.carry.update({("velocity", name): 0.0 for name in coordinates.moving})

    def step(self, carry: Carry) -> Carry:
        following = dict(carry)
        # All gradients come first, so that no value is needed after it is replaced.
        for name, gradient in self._gradients(carry, following).items():
            direction = self.coordinates.start.hold(name, 0.0, gradient)
            if self.settings.momentum:
                direction = carry["velocity", name] * self.settings.momentum + direction
                following["velocity", name] = direction
            size = self.step_sizes.of(name)
            following[name] = carry[name] - direction * size
            if name in self.coordinates.shrunk:
                following[name] = self.coordinates.start.shrink(name, following[name], size)
                if self.settings.momentum:  # or it would build up against the kink
                    following["velocity", name] = (carry[name] - following[name]) / size
        return following | self.coordinates.advance(carry, following, self.step_sizes.common)

    def _gradients(self, carry: Carry, following: Carry) -> dict[str, Value]:
        coordinates, state = self.coordinates, self.coordinates.state(carry)
        return {name: coordinates.gradient(state, carry, name) for name in coordinates.moving}

    def answer(self, carry: Carry) -> State:
        return self.coordinates.answer(carry)

    def converged(self, carry: Carry) -> Value:
        """One more step would lower the energy by about `step_size * |dE/dx|^2`."""
        start, end = self.coordinates.start, self.answer(carry)
        squares: Value = 0.0
        for name in start.movable:
            gradient = start.hold(name, 0.0, dE_dx(end, name))
            if name in end.graph.kinks:
                x, size = end.x[name], self.step_sizes.of(name)
                gradient = (x - start.shrink(name, x - gradient * size, size)) / size
            squares += sum_neurons(gradient * gradient, end.graph.sizes[name])
        if is_zero(squares) or not self.settings.steps:
            return float(is_zero(squares))
        negligible = (E(end) + E(start.state) * ENERGY_FLOOR) * self.settings.tolerance
        return if_less(negligible, squares * self.step_sizes.common, 0.0, 1.0)
