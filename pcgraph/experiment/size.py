"""How many parameters a topology has."""

from pcgraph import recipes
from pcgraph.topology import Topology


def weights_and_biases(topology: Topology) -> tuple[int, int]:
    weights = sum(choice.parameters for choice in recipes.storage(topology).values())
    return weights, sum(topology.groups[name].size for name, _ in recipes.biased_errors(topology))
