"""Which edge lends its weights, transposed, to each `tied` edge."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pcgraph.errors import TopologyError
from pcgraph.topology.options import PLUGINS
from pcgraph.topology.parts import Edge
from pcgraph.topology.regions import Block

_MAY_DIFFER = ("error", "scale", "tied", "norm", "dropout", "where", "delay", "constraint")
_AS_WRITTEN = {"blocks": "slices", "pruned": "prunes", "densities": "density"}


def partner(edge: Edge, reverse: Iterable[Edge]) -> Edge:
    """Of the `reverse` edges, the one that the tied `edge` shares its weights with."""
    what = f"{edge.ends} is tied"
    if edge.source == edge.target:
        raise TopologyError(f"{what}, but an edge from a group to itself has no reverse edge")
    if edge.is_module or edge.connect in PLUGINS["connect"]:
        raise TopologyError(f"{what}, but connect={edge.connect} has no transpose")
    weighted = [other for other in reverse if not other.residual]
    weighted = [other for other in weighted if other.delay == edge.delay] or weighted
    found = [other for other in weighted if other.tied] or weighted
    if len(found) != 1:
        count = "are several edges" if found else "is no edge"
        raise TopologyError(f"{what}, but there {count} {edge.target} -> {edge.source}")
    for option, value in vars(_mirrored(found[0])).items():
        if option not in _MAY_DIFFER and getattr(edge, option) != value:
            name = _AS_WRITTEN.get(option, option)
            raise TopologyError(f"{what}, so its {name} must mirror that of the reverse edge")
    return found[0]


def ties(edges: Sequence[Edge], between: dict[tuple[str, ...], list[Edge]]) -> dict[Edge, Edge]:
    """Maps a tied edge to the edge that holds its weights. If both are tied, the first does."""
    lenders: dict[Edge, Edge] = {}
    for edge in reversed(edges):
        if edge.tied:
            other = partner(edge, between.get((edge.target, edge.source), ()))
            if other not in lenders:
                lenders[edge] = other
    return lenders


def _mirrored(edge: Edge) -> Edge:
    def turned(block: Block) -> Block:
        return Block(block.target, block.source)

    return replace(
        edge,
        source=edge.target,
        target=edge.source,
        transpose=edge.mask is not None and not edge.transpose,
        blocks=tuple(map(turned, edge.blocks)),
        pruned=tuple(map(turned, edge.pruned)),
        densities=tuple((turned(block), density) for block, density in edge.densities),
    )
