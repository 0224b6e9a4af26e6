"""A Topology as a NetworkX graph, as GraphML and as DOT."""

import json
from typing import TYPE_CHECKING, Any

from pcgraph.topology.parts import FORWARD, Group
from pcgraph.topology.printing import given_options
from pcgraph.topology.structure import Structure

if TYPE_CHECKING:
    from networkx import DiGraph, MultiDiGraph


def group_graph(topology: Structure) -> MultiDiGraph:
    import networkx

    graph = networkx.MultiDiGraph()
    for name, group in topology.groups.items():
        sizes = {"shape": group.shape, "size": group.size} if group.shape else {}
        graph.add_node(
            name,
            sensory=group.sensory,
            **{"activation": group.activation} | sizes | given_options(group),
        )
    for edge in topology.edges:
        data = {"error": edge.error, "residual": edge.residual} | given_options(edge)
        data |= {"mask": edge.mask.text} if edge.mask else {}
        data |= {"options": edge.options} if edge.options else {}
        data |= {"sources": edge.sources} if edge.others else {}
        key = (
            edge.name if edge.others or edge.delay else f"{'residual ' * edge.residual}{edge.error}"
        )
        for link in edge.per_source:
            graph.add_edge(link.source, edge.target, key, **data, sliced=edge.sliced)
    return graph


def neuron_graph(topology: Structure, seed: int) -> DiGraph:
    import networkx

    graph = networkx.DiGraph()
    for name, span in topology.spans.items():
        group = topology.groups[name]
        graph.add_nodes_from(span, group=name, sensory=group.sensory)
        networkx.set_node_attributes(
            graph, dict(zip(span, group.names or (), strict=False)), "name"
        )
    sources, targets = topology.mask(seed).nonzero()
    graph.add_edges_from(zip(sources.tolist(), targets.tolist(), strict=True))
    return graph


def graphml(graph: DiGraph) -> str:
    """Changes `graph` in place, as GraphML holds no lists and needs a unique id for each edge."""
    import networkx

    for *_, data in (*graph.nodes(data=True), *graph.edges(data=True)):
        data.update({k: json.dumps(v) for k, v in data.items() if isinstance(v, tuple)})
    if graph.is_multigraph():
        edges = [(*ends, index, data) for index, (*ends, data) in enumerate(graph.edges(data=True))]
        graph.clear_edges()
        graph.add_edges_from(edges)
    return "\n".join(networkx.generate_graphml(graph)) + "\n"


def dot(topology: Structure) -> str:
    """Names of groups and errors are identifiers, so they need no escaping."""
    lines = ["digraph {", "    rankdir=LR"]
    for name, group in topology.groups.items():
        shape = "box" if group.sensory else "ellipse"
        lines.append(f'    "{name}" [label="{name}\\n{shape_text(group)}", shape={shape}]')
    for edge in topology.links:
        notes: list[Any] = [edge.error] * (edge.error != FORWARD) + [edge.density] * (
            edge.density != 1
        )
        notes += [edge.connect] * edge.is_module + [f"delay {edge.delay}"] * bool(edge.delay)
        style = "dotted" if edge.residual else "solid" if edge.error == FORWARD else "dashed"
        label = " ".join(map(str, notes))
        lines.append(f'    "{edge.source}" -> "{edge.target}" [label="{label}", style={style}]')
    return "\n".join([*lines, "}\n"])


def shape_text(group: Group) -> str:
    return " x ".join(f"{length:,}" for length in group.shape) if group.shape else "from data"
