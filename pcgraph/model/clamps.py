"""Checks what a caller clamps. A plan depends on the `Clamps`, and each run on the `Inputs`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcgraph.errors import DataError, UsageError
from pcgraph.model.circuit import Circuit
from pcgraph.topology import Group

Inputs = dict[tuple[str, str], Tensor]  # ("value" | "known" | "shown" | "start" | past_role, group)
_NONE = frozenset[str]()


def past_role(delay: int) -> str:
    return f"past {delay}"


class Clamps(NamedTuple):
    """All that a plan may know of a batch. Groups that it does not name are free."""

    batch: int
    whole: frozenset[str]  # the groups in which every neuron is clamped
    partial: frozenset[str]  # those with a `known` mask
    alike: frozenset[str]  # the partial groups in which all samples have the same mask
    started: frozenset[str]  # the groups with given first values
    # For some `alike` groups, a range of neurons that holds all of the unknown ones.
    stretches: frozenset[tuple[str, range]] = frozenset()
    hidden: frozenset[str] = frozenset()  # in training, the groups with a `shown` mask


def read_clamps(
    circuit: Circuit, given: Any, known: Any, start: Any, batch: int = 0
) -> tuple[Clamps, Inputs]:
    """`batch` is the number of samples if nothing is given."""
    values = _rows(circuit, given, "the clamped values")
    if known is None and start is None and len(values) == 1:  # the usual query
        [(name, rows)] = values.items()
        if count := rows.shape[0]:
            return Clamps(count, frozenset(values), _NONE, _NONE, _NONE), {("value", name): rows}
    starts = {} if start is None else _rows(circuit, start, "start")
    counts = {rows.shape[0] for rows in (*values.values(), *starts.values())}
    if len(counts) > 1:
        found = ", ".join(
            f"{len(rows)} for '{n}'" for n, rows in (*values.items(), *starts.items())
        )
        raise DataError(f"the groups have different numbers of samples: {found}")
    if not (batch := max(counts, default=batch)):
        raise DataError("there are no samples: clamp a group, or give one first values by start=")

    inputs: Inputs = {("value", name): rows for name, rows in values.items()}
    inputs.update({("start", name): rows for name, rows in starts.items()})
    partial, alike = set(), set()
    for group, mask in () if known is None else _by_group(circuit, known, "known"):
        if group.name not in values:
            raise UsageError(f"known= has a mask for '{group.name}', which is given no values")
        rows = _mask_rows(mask, group, batch).to(circuit.device)
        partial.add(group.name)
        if len(rows) == 1 or torch.equal(rows[1:], rows[:-1]):
            alike.add(group.name)
        inputs["known", group.name] = rows.expand(batch, -1).to(circuit.dtype).contiguous()
    whole = frozenset(values.keys() - partial)
    return Clamps(batch, whole, frozenset(partial), frozenset(alike), frozenset(starts)), inputs


def refuse_non_finite(inputs: Inputs) -> None:
    """Called once a run has failed, to tell bad data from a divergence."""
    for (role, name), rows in inputs.items():
        bad = ~rows.isfinite()
        if ("known", name) in inputs:
            bad &= inputs["known", name] == (1 if role == "value" else 0)
        if bad.any():
            sample, neuron = bad.nonzero()[0].tolist()
            raise DataError(
                f"'{name}' is given {rows[sample, neuron].item()} at sample {sample}, neuron "
                f"{neuron}; values must be finite, unless known= marks them as unknown"
            )


def _by_group(circuit: Circuit, values: Any, what: str) -> list[tuple[Group, Any]]:
    if not isinstance(values, (dict, Mapping)):  # the first is much quicker to test
        raise UsageError(f"{what} must map group names to arrays, not be a {type(values).__name__}")
    return [(circuit.topology.group(name), value) for name, value in values.items()]


def _rows(circuit: Circuit, values: Any, what: str) -> dict[str, Tensor]:
    rows = {}
    for group, value in _by_group(circuit, values, what):
        tensor = circuit.as_tensor(value, f"'{group.name}'")
        shape = tuple(tensor.shape)[1:]
        if shape != group.shape and shape != (group.size,):
            wanted = ", ".join(map(str, ("batch", *(group.shape or ()))))
            raise DataError(f"'{group.name}' must have shape [{wanted}], not {list(tensor.shape)}")
        rows[group.name] = (tensor if len(shape) == 1 else tensor.flatten(1)).contiguous()
    return rows


def _mask_rows(mask: Any, group: Group, batch: int) -> Tensor:
    flags = mask if isinstance(mask, Tensor) else np.array(mask)
    if flags.dtype not in (torch.bool, np.dtype(bool)):
        raise DataError(f"the known mask of '{group.name}' must be boolean, not {flags.dtype}")
    shapes = (group.shape or (), (group.size,))
    if flags.shape not in [(*rows, *shape) for rows in ((), (1,), (batch,)) for shape in shapes]:
        raise DataError(
            f"the known mask of '{group.name}' must have shape {list(shapes[0])} or "
            f"{[batch, *shapes[0]]}, not {list(flags.shape)}"
        )
    return torch.as_tensor(flags).reshape(-1, group.size)
