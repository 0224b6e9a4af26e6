"""What `precision=auto` means."""

from collections.abc import Mapping

from pcgraph.defaults.order import hops_to_errors
from pcgraph.errors import UsageError, unknown
from pcgraph.topology import Topology

# Measured on MNIST and Fashion-MNIST, for groups up to two hops from the label.
_OF_THE_INPUT, _OF_BACKWARD = 2e-4, 5e-5
# The label's error fades by about this much at each further hop, so its rivals must too.
_FADING, _MOST_FADING_HOPS = 0.05, 3


def predicts_input_and_label(topology: Topology) -> bool:
    predicted = {edge.target for edge in topology.edges}
    return topology.input in predicted and topology.label in predicted


def automatic(topology: Topology) -> dict[tuple[str, str], float]:
    """The errors whose `auto` is not 1: those that would drown a label's few errors."""
    if not predicts_input_and_label(topology):
        return {}
    hops = hops_to_errors(topology)
    depth = max((hops[name] for name in hops if not topology.groups[name].sensory), default=0)
    small = {}
    for group, name in topology.errors:
        if group == topology.input or name == "backward":
            further = min(max(min(hops.get(group, 0), depth) - 2, 0), _MOST_FADING_HOPS)
            base = _OF_THE_INPUT if group == topology.input else _OF_BACKWARD
            small[group, name] = float(f"{base * _FADING**further:.2g}")
    return small


def precisions(
    topology: Topology, overrides: Mapping[str, float] | None = None
) -> dict[tuple[str, str], float]:
    """A query's `overrides` name an error, or as `ERROR.GROUP` one of a group or a stack."""
    small = automatic(topology)
    resolved = {key: e.precision or small.get(key, 1.0) for key, e in topology.errors.items()}
    for key, value in sorted((overrides or {}).items(), key=lambda item: "." in item[0]):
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
