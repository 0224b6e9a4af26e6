"""What `precision=auto` means."""

from pcgraph.topology import Topology

SMALL = 1e-4


def predicts_input_and_label(topology: Topology) -> bool:
    predicted = {edge.target for edge in topology.edges}
    return topology.input in predicted and topology.label in predicted


def precisions(topology: Topology) -> dict[tuple[str, str], float]:
    """1, except that a label's few errors are kept from drowning among an input's many."""
    both = predicts_input_and_label(topology)
    resolved = {}
    for (group, name), error in topology.errors.items():
        small = both and (group == topology.input or name == "backward")
        resolved[group, name] = error.precision or (SMALL if small else 1.0)
    return resolved
