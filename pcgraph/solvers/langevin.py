"""Monte Carlo predictive coding: descent with noise, which samples from `exp(-E / temperature)`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from pcgraph.model.circuit import Circuit
from pcgraph.model.initial import generator
from pcgraph.model.state import State
from pcgraph.model.wiring import Term
from pcgraph.plan.nodes import Value, sqrt
from pcgraph.plan.products import call
from pcgraph.plan.program import Carry
from pcgraph.solvers.coordinates import Coordinates
from pcgraph.solvers.descent import Descent
from pcgraph.solvers.followers import Followers

_ALMOST_ONE = 1 - 2.0**-24


@dataclass
class Noise:
    """Standard normal numbers. Set `stream` and `position` before each run of a plan.

    A sample's numbers depend on its place in the stream, and not on the batch that it came in.
    """

    circuit: Circuit
    stream: tuple[str | int, ...] = ()
    position: int = 0  # of the batch's first sample

    def normal(self, group: str, batch: int, step: Value) -> Value:
        size = self.circuit.topology.groups[group].size
        return call(partial(self._draw, group, batch, size), step, size=size, batched=True)

    def _draw(self, group: str, batch: int, size: int, step: Tensor) -> Tensor:
        random = generator(self.circuit.seed, "noise", *self.stream, group, int(step))
        # A uniform number takes exactly one draw, unlike a normal one, so samples can be skipped.
        random.bit_generator.advance(self.position * size)  # type: ignore[attr-defined]
        uniform = random.uniform(-_ALMOST_ONE, _ALMOST_ONE, (batch, size))
        return self.circuit.as_tensor(uniform, "noise").erfinv_().mul_(math.sqrt(2))


class Langevin(Descent):
    """Each step adds noise of variance `2 * step_size * temperature`.

    It is the mean of this step's draw and the last one's (Leimkuhler and Matthews), which gives a
    Gaussian its exact covariance at any stable step size. Followers are drawn once, at the end.
    """

    def __init__(
        self,
        coordinates: Coordinates,
        step_sizes: Mapping[str, Value],
        noise: Noise,
        temperature: float,
        momentum: float = 0.0,
    ) -> None:
        super().__init__(coordinates, 0.0, momentum)
        self._step_sizes, self._noise, self._temperature = dict(step_sizes), noise, temperature
        self.carry.update({("noise", name): self._normal(name, 0.0) for name in step_sizes})
        self.carry["noise", None] = 0.0  # the number of the last draw

    def _normal(self, group: str, step: Value) -> Value:
        return self._noise.normal(group, self._coordinates.start.clamps.batch, step)

    def _gradients(self, state: State, following: Carry) -> dict[str, Value]:
        gradients = super()._gradients(state, following)
        following["noise", None] += 1.0
        heat = self._temperature * (1 - self._momentum) / 2
        for name, step_size in self._step_sizes.items():
            last, new = following["noise", name], self._normal(name, following["noise", None])
            gradients[name] -= (last + new) * sqrt(heat / step_size)
            following["noise", name] = new
        return gradients

    def state(self, carry: Carry) -> State:
        state = self.values(carry)

        def error(term: Term) -> Value:
            return self._normal(term.group, 0.0) * sqrt(self._temperature / state.precision(term))

        coordinates = self._coordinates
        return coordinates.settle(state, error) if isinstance(coordinates, Followers) else state
