"""Seeded noise for the solvers that sample."""

import math
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from pcgraph.model.circuit import Circuit
from pcgraph.model.initial import generator
from pcgraph.plan.nodes import Value
from pcgraph.plan.products import call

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
