"""The order in which a sweep sets the groups, and where it begins in training."""

from collections.abc import Collection

import networkx as nx

from pcgraph.errors import UsageError
from pcgraph.topology import Edge, Topology


def training_cue(
    topology: Topology, clamped: Collection[str], asked: Collection[str] | None = None
) -> set[str]:
    """The input and the clamped groups that no edge enters: seeing the label is cheating."""
    if asked is None:
        entered = {edge.target for edge in topology.edges}
        return {name for name in clamped if name == topology.input or name not in entered}
    cue = {topology.group(name).name for name in asked}
    if missing := sorted(cue.difference(clamped)):
        raise UsageError(f"'{missing[0]}' is in the cue, but this batch does not clamp it")
    return cue


def distances(
    topology: Topology, cue: Collection[str], closed: Collection[str] = ()
) -> dict[str, int]:
    """The fewest edges from the cue to each group. `closed` groups pass nothing on."""
    graph = nx.DiGraph()
    graph.add_nodes_from(topology.groups)
    graph.add_edges_from((e.source, e.target) for e in topology.edges if e.source not in closed)
    return {
        name: hops for hops, layer in enumerate(nx.bfs_layers(graph, list(cue))) for name in layer
    }


def sweep_order(
    topology: Topology, cue: Collection[str], closed: Collection[str] = ()
) -> list[str]:
    """The groups that the cue reaches, in topological order of strongly connected components.

    Inside a component: by distance from the cue, then sensory groups last, then as declared. The
    cue's own groups come at the end, when there is something to predict their unknown neurons from.
    """
    hops = distances(topology, cue, closed)
    declared = {name: index for index, name in enumerate(topology.groups)}

    def rank(name: str) -> tuple[bool, int, bool, int]:
        return name in cue, hops[name], topology.groups[name].sensory, declared[name]

    components = nx.condensation(topology.graph)
    order = []
    for component in nx.topological_sort(components):
        order += sorted(hops.keys() & components.nodes[component]["members"], key=rank)
    return order


def shortcuts(topology: Topology) -> set[Edge]:
    """The edges that add to an error which the sweep from input to label makes zero without them.

    They are a group's edge to itself, and edges from later groups. Through them a label can predict
    itself, and what they add drowns the small errors that carry the lesson to the earlier edges.
    """
    label = topology.label
    if label is None:
        return set()
    cue = training_cue(topology, [n for n, group in topology.groups.items() if group.sensory])
    if label in cue:
        return set()
    order = [name for name in sweep_order(topology, cue, [label]) if name not in cue]
    place = {name: index for index, name in enumerate(order)}
    early = {**place, **dict.fromkeys(cue, -1), label: len(order)}
    inner = [edge for edge in topology.edges if edge.target in place]
    used = {edge for edge in inner if early.get(edge.source, len(order)) < place[edge.target]}
    swept = {(edge.target, edge.error) for edge in used}
    return {edge for edge in inner if edge not in used and (edge.target, edge.error) in swept}


def hops_to_errors(topology: Topology) -> dict[str, int]:
    """For each group, the steps that an error of a clamped group needs to reach it after a sweep.

    The errors that teach are the label's or, if the sweep begins there, those of the other data.
    """
    predicted = {edge.target for edge in topology.edges}
    data = [name for name, group in topology.groups.items() if group.sensory and name in predicted]
    taught = [topology.label] if topology.label in data else data
    layers = nx.bfs_layers(nx.reverse_view(topology.graph), taught)
    return {name: hops for hops, layer in enumerate(layers) for name in layer}
