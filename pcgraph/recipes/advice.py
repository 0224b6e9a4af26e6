"""Why a file cannot learn, and the line that mends it."""

from collections import Counter

import networkx as nx

from pcgraph.errors import TopologyError
from pcgraph.topology import Topology


def refuse_for_zil(topology: Topology) -> None:
    for group, count in Counter(group for group, _ in topology.errors).items():
        if count > 1:
            names = " and ".join(name for owner, name in topology.errors if owner == group)
            raise TopologyError(
                f"rule zil needs one error a group, but '{group}' has {names}; use il or cpc"
            )
    if not nx.is_directed_acyclic_graph(topology.graph):
        cycle = [source for source, *_ in nx.find_cycle(topology.graph)]
        path = " -> ".join([*cycle, cycle[0]])
        raise TopologyError(
            f"rule zil needs a graph with no cycle, but {path} is one; use il or cpc"
        )


def advice(topology: Topology) -> list[str]:
    return []
