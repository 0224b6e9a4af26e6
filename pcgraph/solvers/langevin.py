"""Monte Carlo predictive coding: descent with noise, which samples from `exp(-E / temperature)`."""

from pcgraph.model.graph import Term
from pcgraph.model.state import State
from pcgraph.plan.nodes import Value, if_less, sqrt
from pcgraph.plan.program import Carry
from pcgraph.solvers.gd import Descent
from pcgraph.solvers.rewrites.leaves import Leaves
from pcgraph.solvers.solver import Coordinates, SolverSettings
from pcgraph.solvers.starts import Start
from pcgraph.solvers.step_sizes import step_sizes


class Langevin(Descent):
    """Each step adds noise of variance `2 * step_size * temperature`.

    It is the mean of this step's draw and the last one's (Leimkuhler and Matthews), which gives a
    Gaussian its exact covariance at any stable step size. Leaves are drawn once, at the end.
    A sample has no exact zeros: a Laplace prior acts by its slope, and a bound reflects.
    """

    unrolls = False

    def __init__(self, start: Start, settings: SolverSettings) -> None:
        self._leaves = Leaves(start, gaussian=True) if settings.leaves else None
        coordinates = self._leaves or Coordinates(start)
        self._kinks = {name: start.state.graph.kinks[name] for name in sorted(coordinates.shrunk)}
        coordinates.shrunk.clear()
        moving, temperature = coordinates.moving, settings.temperature
        sizes = step_sizes(
            start, moving, settings.step_size, per_neuron=True, temperature=temperature
        )
        super().__init__(coordinates, sizes, settings)
        self.at_rest = not coordinates.moving
        self.carry.update({("noise", name): self._normal(name, 0.0) for name in coordinates.moving})
        self.carry["noise", None] = 0.0  # the number of the last draw

    def _normal(self, group: str, step: Value) -> Value:
        return self.settings.noise.normal(group, self.coordinates.start.clamps.batch, step)

    def step(self, carry: Carry) -> Carry:
        following, hold = super().step(carry), self.coordinates.start.hold
        for name in (name for name, kink in self._kinks.items() if kink.bounded):
            side = hold(name, 1.0, if_less(following[name], 0.0, -1.0, 1.0))
            for key in (name, ("noise", name), ("velocity", name)):
                if key in following:
                    following[key] *= side
        return following

    def _gradients(self, carry: Carry, following: Carry) -> dict[str, Value]:
        gradients = super()._gradients(carry, following)
        for name, kink in self._kinks.items():
            gradients[name] += if_less(carry[name], 0.0, -kink.slope, kink.slope)
        following["noise", None] += 1.0
        variance = self.settings.temperature * (1 - self.settings.momentum) / 2
        for name in gradients:
            last, new = carry["noise", name], self._normal(name, following["noise", None])
            gradients[name] -= (last + new) * sqrt(variance / self.step_sizes.of(name))
            following["noise", name] = new
        return gradients

    def answer(self, carry: Carry) -> State:
        state = super().answer(carry)

        def error(term: Term) -> Value:
            variance = self.settings.temperature / state.precision(term)
            return self._normal(term.group, 0.0) * sqrt(variance)

        return self._leaves.placed(state, error) if self._leaves else state

    def converged(self, carry: Carry) -> Value:
        return 0.0  # a sample never settles
