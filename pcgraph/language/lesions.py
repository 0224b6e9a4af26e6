"""Reads what a lesion silences. The words are those of `prune`, so the compiler checks them."""

from dataclasses import replace

from pcgraph.errors import TopologyError
from pcgraph.language.loading import parse
from pcgraph.topology import Edge, Topology
from pcgraph.topology.regions import WHOLE, Block

_PROBE = "lesion_"


def cuts_of(topology: Topology, part: str) -> list[tuple[Edge, Block]]:
    """`part` is what follows `prune`, or a group, a stack or a slice, which loses all its edges."""
    if not isinstance(part, str) or len(part.splitlines()) != 1:
        raise TopologyError(
            f'a lesion is one line of text, such as "a -> b" or "a[:8]", not {part!r}'
        )
    # With every edge whole and plain, all that `prune` removes can be read off afterwards.
    edges = {
        edge.key: replace(edge, pruned=()) if edge.residual else Edge(*edge.key, self_loops=True)
        for edge in topology.edges
    }
    groups = {name: replace(group, names=None) for name, group in topology.groups.items()}
    text = Topology(groups, tuple(edges.values()), {}).to_pct()
    names_edges = (
        "->" in part
        or "<-" in part
        or part.split()[:1] in (["recurrent"], ["residual"], ["assembly"])
    )
    statement = f"prune {part}" if names_edges else f"neurons {_PROBE}[1]\n{part} -> {_PROBE}"
    try:
        left = {edge.key: edge for edge in parse(text + statement, limited=False).edges}
    except TopologyError as problem:
        cause = str(problem).splitlines()[0].split(": ", 1)[-1]
        raise TopologyError(f"cannot lesion '{part}': {cause}") from None
    if names_edges:
        return [
            (edge, block)
            for edge in topology.edges
            for block in (left[edge.key].pruned if edge.key in left else [WHOLE])
        ]
    stack = topology.stacks.get(part.strip(), ())
    regions = {e.source: e.blocks[0].source for e in left.values() if e.target == _PROBE}
    regions |= dict.fromkeys(stack, ())
    leaving = [(e, Block(source=regions[e.source])) for e in topology.edges if e.source in regions]
    return leaving + [
        (e, Block(target=regions[e.target])) for e in topology.edges if e.target in regions
    ]
