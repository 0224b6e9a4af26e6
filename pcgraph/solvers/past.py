"""What the edges with a delay read: the values at which their sources settled in earlier frames.

To a plan they are inputs, like clamped values, so no solver or rule knows of time.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pcgraph.errors import DataError, ModelFileError
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import Clamps, Inputs, past_role
from pcgraph.model.torch_modes import in_plain_torch
from pcgraph.solvers.result import Result

_SAVED = "past/"


class Past:
    """The last frames of sequences that run side by side. The first frame decides how many.

    Each group has a ring, `[longest delay, batch, size]`, in which a frame replaces the oldest.
    """

    def __init__(self, circuit: Circuit) -> None:
        self._circuit, topology = circuit, circuit.topology
        self.frames, self.batch = 0, 1
        sensory = (name for name, group in topology.groups.items() if group.sensory)
        # Nothing predicts these, so where they are unknown they start from their last values.
        self._lasting = [name for name in sensory if name not in topology.predicted]
        self._depths = dict.fromkeys(self._lasting, 1) | {
            name: max(delays) for name, delays in topology.delays.items()
        }
        self._reads = [
            ((past_role(delay), name), name, delay)
            for name, delays in topology.delays.items()
            for delay in delays
        ]
        self._rings: dict[str, Tensor] = {}
        self._slots: dict[tuple[str, int], Tensor] = {}  # views, which take long to make
        self._beginning: list[int] | slice = slice(None)

    @property
    def groups(self) -> tuple[str, ...]:
        """Those whose values `add` needs."""
        return tuple(self._depths)

    def begin(self, rows: list[int]) -> None:
        """In these rows, the next frame is the first of another sequence."""
        if self.frames:
            self._beginning = rows

    def supply(self, clamps: Clamps, inputs: Inputs) -> Clamps:
        """Add the past to the `inputs` of the next frame."""
        if not self.frames:
            self._allocate(clamps.batch)
        elif clamps.batch != self.batch:
            raise DataError(
                f"this stream carries {self.batch:,} sequences, but the frame has "
                f"{clamps.batch:,}; start another stream for another number"
            )
        for name, ring in self._rings.items() if self._beginning else ():
            ring[:, self._beginning] = self._before_the_first(name, inputs)
        for key, name, delay in self._reads:
            inputs[key] = self._ago(name, delay)
        unknown = [n for n in self._lasting if n not in clamps.whole and n not in clamps.started]
        for name in unknown:
            inputs["start", name] = self._ago(name, 1).clone()  # a result may read it later
        return clamps._replace(started=clamps.started.union(unknown)) if unknown else clamps

    def add(self, result: Result) -> None:
        """Keep the frame that was supplied last, as it settled."""
        for name in self._rings:
            self._ago(name, 0).copy_(result.rows(name))
        self.frames, self._beginning = self.frames + 1, []

    def line_up(self, count: int, inputs: Inputs) -> dict[str, Tensor]:
        """`supply`, for `inputs` of several frames, `[count, batch, size]`, that begin no sequence.

        Returns a line for each group: its past, the oldest first, and then room for these frames.
        """
        lines = {}
        for name, ring in self._rings.items():
            lines[name] = line = ring.new_empty(len(ring) + count, *ring.shape[1:])
            line[:-count] = ring.roll(-self.frames, 0)
            if ("value", name) in inputs:
                line[-count:] = inputs["value", name]
        inputs.update({key: lines[n][-count - delay : -delay] for key, n, delay in self._reads})
        return lines

    def add_lines(self, lines: Mapping[str, Tensor], count: int) -> None:
        """`add`, for the first `count` frames that were lined up."""
        self.frames += count
        for name, ring in self._rings.items():
            ring.copy_(lines[name][count : count + len(ring)].roll(self.frames, 0))

    def _allocate(self, batch: int) -> None:
        like, groups = self._circuit.like, self._circuit.topology.groups
        self.batch, self._slots = batch, {}
        self._rings = {
            name: like.new_zeros(depth, batch, groups[name].size)
            for name, depth in self._depths.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_slots": {}}  # a copy needs views of its own rings

    def _ago(self, name: str, delay: int) -> Tensor:
        key = name, (self.frames - delay) % self._depths[name]
        if key not in self._slots:
            self._slots[key] = self._rings[name][key[1]]
        return self._slots[key]

    def _before_the_first(self, name: str, inputs: Inputs) -> Tensor | float:
        if self._circuit.topology.groups[name].before != "first":
            return 0.0
        first = fill = self._circuit.fills()[name]
        if ("value", name) in inputs:
            first = inputs["value", name][self._beginning]
        if ("known", name) in inputs:
            first = first.where(inputs["known", name][self._beginning] > 0, fill)
        return first

    @in_plain_torch
    def branch(self, rows: np.ndarray | None = None) -> Self:
        """A copy of some sequences, or of all, that goes on by itself."""
        chosen = torch.as_tensor(np.arange(self.batch) if rows is None else rows)
        return self._with({name: ring[:, chosen] for name, ring in self._rings.items()})

    @in_plain_torch
    def joined(self, others: Sequence[Past]) -> Self:
        """With the sequences of `others` beside its own, whatever frame each has reached."""
        parts: list[Past] = [self, *others]
        turned = {
            name: [each._rings[name].roll(self.frames - each.frames, 0) for each in parts]
            for name in self._rings
        }
        return self._with({name: torch.cat(rings, 1) for name, rings in turned.items()})

    def _with(self, rings: dict[str, Tensor]) -> Self:
        other = copy(self)
        other._rings = rings
        other.batch = next((ring.shape[1] for ring in rings.values()), self.batch)
        return other

    def state(self) -> dict[str, Tensor]:
        rings = {_SAVED + name: ring.to("cpu", copy=True) for name, ring in self._rings.items()}
        return rings | {_SAVED: torch.tensor([self.frames, self.batch], device="cpu")}

    @in_plain_torch
    def load_state(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Take back what `state()` gave, and return the other entries."""
        self.frames, batch = state[_SAVED].tolist()
        self._allocate(batch)
        for name, ring in self._rings.items() if self.frames else ():
            if state[_SAVED + name].shape != ring.shape:
                raise ModelFileError(f"the saved past of '{name}' does not fit the network")
            ring.copy_(state[_SAVED + name])
            self._beginning = []
        return {name: tensor for name, tensor in state.items() if not name.startswith(_SAVED)}
