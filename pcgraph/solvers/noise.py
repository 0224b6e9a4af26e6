"""Seeded noise for the solvers that sample."""

import math
from functools import partial

import torch
from torch import Tensor

from pcgraph.model.circuit import Circuit
from pcgraph.model.initial import generator
from pcgraph.plan.nodes import Value
from pcgraph.plan.products import call

_ALMOST_ONE = 1 - 2.0**-24
# SplitMix64's constants (Steele, Lea and Flood 2014), as signed numbers.
_STRIDE, _FIRST, _SECOND = (
    n - 2**64 for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


class Noise:
    """Standard normal numbers. Call `seek` before each run of a plan.

    A sample's numbers depend on its place in the stream, and not on the batch that it came in.
    A GPU draws other numbers than a CPU, by itself, so that no step has to wait for the host.
    """

    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._position = circuit, 0
        self._stream: tuple[str | int, ...] = ()
        self._places: dict[torch.device, Tensor] = {}  # the stream's key, and the position

    def seek(self, *stream: str | int, position: int = 0) -> None:
        """`position` is that of the batch's first sample."""
        self._stream, self._position = stream, position
        for place in self._places.values():
            place[0].fill_(self._key(*stream))
            place[1].fill_(position)

    def _key(self, *names: str | int) -> int:
        return int(generator(self._circuit.seed, "noise", *names).integers(2**63))

    def normal(self, group: str, batch: int, step: Value) -> Value:
        size, like = self._circuit.topology.groups[group].size, self._circuit.like
        uniform = partial(self._by_numpy, group, batch, size)
        if not like.is_cpu:
            place = self._places.setdefault(like.device, like.new_zeros(2, dtype=torch.int64))
            uniform = partial(_by_hashing, place, self._key(group), batch, size)
        return call(
            lambda step: uniform(step).erfinv_().mul_(math.sqrt(2)), step, size=size, batched=True
        )

    def _by_numpy(self, group: str, batch: int, size: int, step: Tensor) -> Tensor:
        random = generator(self._circuit.seed, "noise", *self._stream, group, int(step))
        # A uniform number takes exactly one draw, unlike a normal one, so samples can be skipped.
        random.bit_generator.advance(self._position * size)  # type: ignore[attr-defined]
        uniform = random.uniform(-_ALMOST_ONE, _ALMOST_ONE, (batch, size))
        return self._circuit.as_tensor(uniform, "noise")


def _by_hashing(place: Tensor, group: int, batch: int, size: int, step: Tensor) -> Tensor:
    """Uniform between -1 and 1, as a function of the stream, the step and each number's place."""
    first = _mixed((place[:1] ^ group) + step.long() * _STRIDE)
    counts = torch.arange(batch * size, device=place.device) + place[1:] * size
    odd = (_mixed(first + counts * _STRIDE) >> 39) | 1  # as many bits as float32 holds exactly
    return (odd.to(step.dtype) * 2.0**-24).view(batch, size)


def _mixed(x: Tensor) -> Tensor:
    for shift, factor in ((30, _FIRST), (27, _SECOND)):
        x = (x ^ ((x >> shift) & (2 ** (64 - shift) - 1))) * factor
    return x ^ ((x >> 31) & (2**33 - 1))
