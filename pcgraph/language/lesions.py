"""Reads what a lesion silences. The words are those of `prune`, so the compiler checks them."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from pcgraph.errors import TopologyError
from pcgraph.language.loading import parse
from pcgraph.topology import Edge, Topology
from pcgraph.topology.regions import WHOLE, Region

_NAMES_EDGES = re.compile(r"->|<-|^\s*(assembly|bidirectional|recurrent|residual)\s")


class Silenced(NamedTuple):
    """The connections of an edge from a region of its sources, or of one, to one of its target."""

    source: Region = ()
    target: Region = ()
    group: str | None = None


def cuts_of(topology: Topology, part: str) -> list[tuple[Edge, Silenced]]:
    """`part` is what follows `prune`, or a group, a stack or a slice, which loses all its edges."""
    if not isinstance(part, str) or len(part.strip().splitlines()) != 1:
        raise TopologyError(
            f'a lesion is one line of text, such as "a -> b" or "a[:8]", not {part!r}'
        )
    try:
        return (_of_edges if _NAMES_EDGES.search(part) else _of_neurons)(topology, part.strip())
    except TopologyError as problem:
        cause = str(problem).splitlines()[0].split(": ", 1)[-1]  # without the line's number
        raise TopologyError(f"cannot lesion '{part}': {cause}") from None


def _of_edges(topology: Topology, part: str) -> list[tuple[Edge, Silenced]]:
    """Prune a copy in which every edge is whole and plain, and see what is gone."""
    plain = (
        replace(e, pruned=())
        if e.residual or e.others
        else Edge(*e.key, self_loops=e.source == e.target)
        for e in topology.edges
    )
    gone = {edge.key: edge.pruned for edge in _edges_after(f"prune {part}", topology, plain)}
    return [
        (edge, Silenced(*block)) for edge in topology.edges for block in gone.get(edge.key, [WHOLE])
    ]


def _of_neurons(topology: Topology, part: str) -> list[tuple[Edge, Silenced]]:
    """`recurrent` gives each group or slice that it lists an edge to itself, which marks it."""
    cuts = []
    for mark in _edges_after(f"recurrent {part} (self_loops=true)", topology, ()):
        for region, _ in mark.blocks:
            sent, received = Silenced(region, (), mark.source), Silenced(target=region)
            cuts += [(edge, sent) for edge in topology.edges if mark.source in edge.sources]
            cuts += [(edge, received) for edge in topology.edges if edge.target == mark.source]
    return cuts


def _edges_after(statement: str, topology: Topology, edges: Iterable[Edge]) -> Iterable[Edge]:
    """Compile `statement` below the topology's groups and these `edges`."""
    groups = {name: replace(group, names=None) for name, group in topology.groups.items()}
    return parse(Topology(groups, tuple(edges), {}).to_pct() + statement, limited=False).edges
