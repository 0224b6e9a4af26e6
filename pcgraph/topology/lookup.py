"""Find groups and edges by the names that a user writes."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from pcgraph.errors import TopologyError, unknown
from pcgraph.topology.parts import FORWARD, Edge, ends_text


def stacks_of(names: Iterable[str]) -> dict[str, list[str]]:
    """The members of each stack, in order."""
    stacks: dict[str, list[str]] = {}
    for name in names:
        stack, dot, _ = name.partition(".")
        if dot:
            stacks.setdefault(stack, []).append(name)
    return stacks


def members(name: str, groups: Mapping[str, object], stacks: Mapping[str, list[str]]) -> list[str]:
    """The groups that a name stands for: one, or all of a stack."""
    name = unicodedata.normalize("NFC", str(name))
    if name in groups:
        return [name]
    stack, dot, member = name.partition(".")
    if stack in stacks:
        if not dot:
            return stacks[stack]
        if member.lower() == "last":
            return stacks[stack][-1:]
        raise TopologyError(
            f"there is no '{name}': the stack runs from {stack}.1 to {stacks[stack][-1]}, "
            f"also called {stack}.last"
        )
    if stack in groups:
        raise TopologyError(f"there is no '{name}': '{stack}' is one group, not a stack of layers")
    if dot:
        raise TopologyError(unknown("group", name, (f"{other}.{member}" for other in stacks)))
    raise TopologyError(unknown("group", name, [*stacks, *(g for g in groups if "." not in g)]))


def select_edge(
    between: Sequence[Edge],
    sources: Sequence[str],
    target: str,
    error: str | None,
    residual: bool,
    delay: int | None,
    everywhere: Iterable[Edge],
) -> Edge:
    """The edge that feeds `error` after `delay`.

    Where either is None, it is the only one there is, or else `forward` and 0.
    """
    name = f"{'residual ' * residual}edge {ends_text(sources, target)}"
    alike = [edge for edge in between if edge.residual == residual]
    delays = sorted({edge.delay for edge in [e for e in alike if e.error == error] or alike})
    if delays and (delay is not None or len(delays) > 1) and (delay or 0) not in delays:
        has = f"has delay={delays if delays[1:] else delays[0]}"
        wanted = "; choose one with delay=" if delay is None else f", not delay={delay!r}"
        raise TopologyError(f"the {name} {has}{wanted}")
    chosen = min(delays, default=0) if delay is None else delay
    edges = {edge.error: edge for edge in alike if edge.delay == chosen}
    if error is None and len(edges) == 1:
        return next(iter(edges.values()))
    if (error or FORWARD) in edges:
        return edges[error or FORWARD]
    if not edges:
        for edge in () if between else everywhere:
            if edge.others and edge.target == target and {*sources} & {*edge.sources}:
                raise TopologyError(f"there is no {name}; did you mean {edge.ends}?")
        other = f", only a {'weighted' if residual else 'residual'} one" if between else ""
        raise TopologyError(f"there is no {name}{other}")
    if error is None:
        raise TopologyError(f"the {name} feeds {' and '.join(edges)}; choose one with error=")
    raise TopologyError(f"there is no {name} into '{error}'; it feeds {' and '.join(edges)}")
