"""Learns many frames of a series in one call. For a small net, Python would take most of a frame.

A leap runs the very plan of a single frame, so it ends with the same weights, bit for bit.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from pcgraph.learning.lanes import Lanes
from pcgraph.learning.tally import Tally
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import Clamps, Inputs
from pcgraph.model.torch_modes import in_plain_torch
from pcgraph.solvers.result import Result

_SHORTEST = 4  # frames
# These bound a leap's memory, and its time, since Ctrl-C is not heard within one.
_MOST_VALUES, _MOST_PRODUCTS = 1 << 20, 1 << 30


class Leaps:
    """For one epoch. `learn` is the learner's `_learn_many`."""

    def __init__(self, net: Circuit, lanes: Lanes, steps: int, learn: Callable[..., int]) -> None:
        self._net, self._lanes, self._learn = net, lanes, learn
        groups, batch = net.topology.groups, lanes.size
        values = batch * sum(group.size for group in groups.values())
        products = batch * (steps + 1) * sum(map(Tensor.numel, net.checked_parameters()))
        self._longest = min(_MOST_VALUES // values, _MOST_PRODUCTS // max(products, 1))
        self._sensory = frozenset(name for name, group in groups.items() if group.sensory)

    @in_plain_torch
    def take(self, most: int, tally: Tally, first: int, stride: int) -> int:
        """Learn up to `most` frames, and say how many. Tally from `first` on, a `stride` apart."""
        net, past, frames = self._net, self._lanes.past, self._lanes.ahead()
        count = min(most, self._longest, *map(len, frames.values()))
        if count < _SHORTEST or frames.keys() != self._sensory:
            return 0
        inputs: Inputs = {
            ("value", name): net.as_tensor(x[:count], name).reshape(count, past.batch, -1)
            for name, x in frames.items()
        }
        lines = past.line_up(count, inputs)
        outputs: dict[Any, Tensor] = {
            ("value", name): line[-count:] for name, line in lines.items() if name not in frames
        }
        for key, size in tally.reads().items():
            outputs[key] = net.like.new_empty(count, past.batch, size)
        clamps = Clamps(past.batch, self._sensory, frozenset(), frozenset(), frozenset())
        if not (done := self._learn(clamps, inputs, outputs, past.groups)):
            self._longest = 0  # it would fail again
        past.add_lines(lines, done)
        for number in range(first, done, stride):
            reports = {key: outputs[key][number] for key in tally.reads()}
            values = {name: x[number] for name, x in frames.items()}
            tally.add(Result(net.topology, {}, reports, 0), values, {}, {})
        return done
