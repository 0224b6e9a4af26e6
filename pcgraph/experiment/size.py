"""How many parameters a topology has."""

from pcgraph import defaults
from pcgraph.topology import Topology


def weights_and_biases(topology: Topology) -> tuple[int, int]:
    weights = sum(choice.parameters for choice in defaults.storage(topology).values())
    return weights, sum(topology.groups[name].size for name, _ in defaults.biased_errors(topology))
