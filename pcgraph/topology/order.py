"""The order in which a sweep visits the groups, and the edges that run against that order."""

from collections.abc import Collection, Iterable, Sequence

import networkx as nx

from pcgraph.topology.parts import Edge
from pcgraph.topology.structure import Structure


def _graph(topology: Structure, edges: Iterable[Edge]) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_nodes_from(topology.groups)
    graph.add_edges_from((edge.source, edge.target) for edge in edges)
    return graph


def distances(
    topology: Structure, cue: Collection[str], closed: Collection[str] = (), *, back: bool = False
) -> dict[str, int]:
    """The fewest edges from the cue to each group or, with `back`, from each group to the cue.

    `closed` groups pass nothing on.
    """
    graph = _graph(topology, (edge for edge in topology.present_links if edge.source not in closed))
    layers = nx.bfs_layers(nx.reverse_view(graph) if back else graph, list(cue))
    return {name: hops for hops, layer in enumerate(layers) for name in layer}


def sweep_order(
    topology: Structure, cue: Collection[str], closed: Collection[str] = ()
) -> list[str]:
    """What the cue or the past reaches, in topological order of strongly connected components.

    Inside a component: by distance from the cue, then sensory groups last, then as declared. The
    cue's own groups come at the end, when there is something to predict their unknown neurons from.
    """
    hops = distances(topology, [*cue, *(e.target for e in topology.edges if e.delay)], closed)
    declared = {name: index for index, name in enumerate(topology.groups)}

    def rank(name: str) -> tuple[bool, int, bool, int]:
        return name in cue, hops[name], topology.groups[name].sensory, declared[name]

    components = nx.condensation(_graph(topology, topology.present_links))
    order = []
    for component in nx.topological_sort(components):
        order += sorted(hops.keys() & components.nodes[component]["members"], key=rank)
    return order


def settling_order(topology: Structure, written: Sequence[str] = ()) -> list[str]:
    """The latent groups: those that no edge enters, the `written` ones, and then the others.

    Those come as a sweep from the inputs meets them, without passing through the label.
    """
    latent = [name for name, group in topology.groups.items() if not group.sensory]
    inputs = topology.groups.keys() - {*latent, topology.label}
    hops = distances(topology, inputs, [topology.label or ""])
    inner = _graph(topology, topology.present_links).subgraph(latent)
    components, declared = nx.condensation(inner), {name: i for i, name in enumerate(latent)}
    order = [name for name in written if name in declared]
    for component in nx.topological_sort(components):
        members = components.nodes[component]["members"]
        order += sorted(members, key=lambda name: (hops.get(name, len(hops)), declared[name]))
    return sorted(dict.fromkeys(order), key=lambda name: name in topology.predicted)


def closing_edges(topology: Structure, order: Sequence[str]) -> list[Edge]:
    """The edges that close a cycle: a source is predicted, and is not set before their target.

    A sweep sets the latent groups in `order`, and then all sensory groups at once.
    """
    place = {name: index for index, name in enumerate(order)}
    return [
        edge
        for edge in topology.edges
        if not edge.delay
        and any(
            source in topology.predicted
            and place.get(source, len(order)) >= place.get(edge.target, len(order))
            for source in edge.sources
        )
    ]


def shortcuts(topology: Structure) -> set[Edge]:
    """The edges into a latent group's or the label's error that the forward pass does not use.

    They are a group's edge to itself and edges from later groups, into an error that an earlier
    group feeds too. `shortcut_lr_scale` applies to them.
    """
    label, sensory = topology.label, [n for n, group in topology.groups.items() if group.sensory]
    cue = {name for name in sensory if name == topology.input or name not in topology.predicted}
    if label is None or label in cue:
        return set()
    order = [name for name in sweep_order(topology, cue, [label]) if name not in cue]
    place = {name: index for index, name in enumerate(order)}
    early = {**place, **dict.fromkeys(cue, -1), label: len(order)}
    inner = [edge for edge in topology.edges if edge.target in place and not edge.delay]
    used = {
        edge
        for edge in inner
        if all(early.get(source, len(order)) < place[edge.target] for source in edge.sources)
    }
    swept = {(edge.target, edge.error) for edge in used}
    return {edge for edge in inner if edge not in used and (edge.target, edge.error) in swept}


def find_cycle(topology: Structure) -> list[str]:
    """The groups along one cycle, with the first repeated at the end; empty if there is none."""
    graph = _graph(topology, topology.present_links)
    if nx.is_directed_acyclic_graph(graph):
        return []
    cycle = [source for source, _ in nx.find_cycle(graph)]
    return [*cycle, cycle[0]]
