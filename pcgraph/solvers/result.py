"""What a query or a training step returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

from torch import Tensor, contiguous_format

from pcgraph.errors import UsageError
from pcgraph.model.clamps import Inputs
from pcgraph.solvers.recording import shape_of
from pcgraph.topology import Topology


@dataclass(eq=False, repr=False)
class Result:
    """The network after a relaxation. Tensors are `[batch, *shape]`, or `[batch]`."""

    _topology: Topology
    _inputs: Inputs
    _reports: Mapping[Any, Tensor]
    steps: int
    trace: dict[str, Tensor] = field(default_factory=dict)
    """With `trace=True`: each error's batch-mean energy, at the start and after each step."""
    recording: dict[str, Tensor] = field(default_factory=dict)
    """With `record=`: values and errors at the start and after each step, `[steps + 1, ...]`."""
    update_sizes: dict[str, float] = field(default_factory=dict)
    """With `trace=True`, in training: how far each edge's weights moved."""

    @cached_property
    def values(self) -> dict[str, Tensor]:
        rows = {**self._inputs, **{key: self._reports[key] for key in self._reports}}
        names = (name for name in self._topology.groups if ("value", name) in rows)
        return {name: self._shaped(name, rows["value", name]) for name in names}

    def rows(self, group: str) -> Tensor:
        """The values of one group as they lie in memory, `[batch, size]`."""
        key = "value", group
        return self._reports[key] if key in self._reports else self._inputs[key]

    @cached_property
    def errors(self) -> dict[str, Tensor]:
        """`x - mu` under `"group:error"`, for each error of the groups that were read."""
        batch, errors = len(self._diagnostic("energy", asked="errors")), {}
        for name in (error.label for error in self._topology.errors.values()):
            if ("error", name) in self._reports:
                shape = shape_of(self._topology, name)
                rows = self._reports["error", name].expand(batch, prod(shape))
                # A copy, since a group's value can serve as the error of its prior.
                errors[name] = rows.clone(memory_format=contiguous_format).view(batch, *shape)
        return errors

    @property
    def names(self) -> dict[str, tuple[str, ...]]:
        """For each group with named neurons, their names, in the order of its flattened values."""
        return {name: group.names for name, group in self._topology.groups.items() if group.names}

    @property
    def energy(self) -> Tensor:
        return self._diagnostic("energy").contiguous()

    @property
    def converged(self) -> Tensor:
        """Whether each sample's energy had stalled. A training step does not check."""
        return self._diagnostic("converged") > 0

    def _diagnostic(self, name: str, asked: str = "") -> Tensor:
        if name not in self._reports:
            raise UsageError(
                f"'{asked or name}' was not kept, since the query had diagnostics=False"
            )
        return self._reports[name][:, 0]

    def prediction(self, group: str) -> Tensor:
        """`mu`; with several errors, their precision-weighted mean; with none, the value."""
        name = self._topology.group(group).name
        if ("prediction", name) in self._reports:
            return self._shaped(name, self._reports["prediction", name])
        if name in self.values and not any(owner == name for owner, _ in self._topology.errors):
            return self.values[name]
        raise UsageError(
            f"the prediction of '{name}' was not kept: a query keeps the groups that it reads, "
            "and a training step the sensory ones"
        )

    def first_guess(self, group: str) -> Tensor:
        """In training: what the sweep predicted for a clamped group before it saw it."""
        name = self._topology.group(group).name
        if ("guess", name) in self._reports:
            return self._shaped(name, self._reports["guess", name])
        return self.prediction(name)

    def _shaped(self, name: str, rows: Tensor) -> Tensor:
        rows, shape = rows.contiguous(), self._topology.groups[name].shape or ()
        return rows if len(shape) == 1 else rows.view(-1, *shape)

    def __repr__(self) -> str:
        if "energy" not in self._reports:
            return f"Result(steps={self.steps})"
        energy = self.energy
        return f"Result(samples={len(energy)}, steps={self.steps}, mean energy={energy.mean():.6g})"
