"""What `precision=auto` means."""

from collections.abc import Mapping

from pcgraph.errors import UsageError, unknown
from pcgraph.topology import Topology

SMALL = 1e-4


def predicts_input_and_label(topology: Topology) -> bool:
    predicted = {edge.target for edge in topology.edges}
    return topology.input in predicted and topology.label in predicted


def precisions(
    topology: Topology, overrides: Mapping[str, float] | None = None
) -> dict[tuple[str, str], float]:
    """1, except that a label's few errors are kept from drowning among an input's many.

    A query's `overrides` name an error, or with `ERROR.GROUP` that error in one group or stack.
    """
    both = predicts_input_and_label(topology)
    resolved = {}
    for (group, name), error in topology.errors.items():
        small = both and (group == topology.input or name == "backward")
        resolved[group, name] = error.precision or (SMALL if small else 1.0)
    for key, value in sorted((overrides or {}).items(), key=lambda item: len(item[0])):
        resolved.update(dict.fromkeys(_selected(topology, key), value))
    return resolved


def _selected(topology: Topology, key: str) -> list[tuple[str, str]]:
    error, _, owner = key.partition(".")
    groups = (
        (topology.stacks.get(owner) or [topology.group(owner).name]) if owner else topology.groups
    )
    if selected := [(group, error) for group in groups if (group, error) in topology.errors]:
        return selected
    present = (name for group, name in topology.errors if group in groups)
    raise UsageError(unknown(f"error of '{owner}'," if owner else "error", error, present))
