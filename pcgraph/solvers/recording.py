"""Keeps chosen values and errors at every step of a relaxation."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from pcgraph.errors import UsageError, unknown
from pcgraph.model.energy import eps
from pcgraph.model.state import State
from pcgraph.plan.nodes import Value
from pcgraph.system.memory import usable_memory
from pcgraph.topology import Topology
from pcgraph.topology.lookup import members

Record = bool | str | Iterable[str] | None


def recorded_names(topology: Topology, record: Record) -> tuple[str, ...]:
    """The groups and errors that `record=` asks for. A stack stands for its groups."""
    if record is None or record is False:
        return ()
    if record is True:
        return (*topology.groups, *(error.label for error in topology.errors.values()))
    asked = (
        list(record) if isinstance(record, Iterable) and not isinstance(record, str) else [record]
    )
    names: list[str] = []
    for name in asked:
        if not isinstance(name, str):
            raise UsageError(f"record takes True, or names of groups and errors, not {name!r}")
        owner, colon, error = name.partition(":")
        groups = members(owner, topology.groups, topology.stacks)
        found = [f"{g}{colon}{error}" for g in groups if not colon or (g, error) in topology.errors]
        if not found:
            labels = (each.label for each in topology.errors.values())
            raise UsageError(unknown("error", name, labels))
        names += found
    return tuple(dict.fromkeys(names))


def quantities(state: State, names: Iterable[str]) -> dict[str, Value]:
    """`x` for the name of a group, and `x - mu` for that of an error."""
    terms = {term.label: term for term in state.graph.terms}
    return {name: eps(state, terms[name]) if name in terms else state.x[name] for name in names}


def shape_of(topology: Topology, name: str) -> tuple[int, ...]:
    """Of one sample of a group or an error."""
    return topology.groups[name.partition(":")[0]].known_shape


class Recording:
    """Room for `length` states, `[length, batch, *shape]` under each name."""

    def __init__(
        self, topology: Topology, names: Iterable[str], length: int, batch: int, like: Tensor
    ) -> None:
        shapes = {name: torch.Size([length, batch, *shape_of(topology, name)]) for name in names}
        needed = sum(shape.numel() for shape in shapes.values()) * like.itemsize
        if needed and needed > (free := _free_bytes(like.device)):
            raise UsageError(
                f"recording up to {length - 1:,} steps of {batch:,} samples needs "
                f"{needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free; list fewer names in "
                "record=, or give fewer steps or samples"
            )
        self._states = {name: like.new_empty(shape) for name, shape in shapes.items()}
        self._count = 0

    def add(self, reports: Mapping[Any, Tensor], number: int) -> None:
        for name, states in self._states.items():
            states[self._count].flatten(1).copy_(reports["recorded", name, number])
        self._count += 1

    def finished(self) -> dict[str, Tensor]:
        """After an early stop, copies let go of the room that was not used."""
        for name, states in self._states.items():
            used = states[: self._count]
            self._states[name] = used.clone() if 2 * len(used) <= len(states) else used
        return self._states


def _free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return usable_memory().free
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached
