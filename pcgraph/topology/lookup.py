"""Find groups and edges by the names that a user writes."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from pcgraph.errors import TopologyError, unknown
from pcgraph.topology.parts import FORWARD, Edge, ends_text

OUTPUT = "out"  # the group of a block that the name of its use stands for


def stack_of(name: str) -> str | None:
    """`h` for `h.2`, and None for a group that is no member of a stack."""
    stack, _, member = name.rpartition(".")
    return stack if stack and member.isdecimal() else None


def paths(name: str) -> list[str]:
    """`a`, `a.1` and `a.1.b` for `a.1.b`."""
    return [*accumulate(name.split("."), "{}.{}".format)]


class Stacks(dict[str, list[str]]):
    """The members of each stack, in order. `after` has what follows each start of a dotted name."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.after: dict[str, dict[str, None]] = {"": {}}
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        if stack := stack_of(name):
            self.setdefault(stack, []).append(name)
        for path, part in zip(["", *paths(name)], name.split("."), strict=False):
            self.after.setdefault(path, {})[part] = None


def members(name: str, groups: Mapping[str, object], stacks: Stacks) -> list[str]:
    """The groups that a name stands for: one, all of a stack, or the output of a block's use."""
    name = unicodedata.normalize("NFC", str(name))
    if name in groups:
        return [name]
    path, *parts = name.split(".")
    if path not in stacks.after[""]:
        rest = name.removeprefix(path)
        heads = (head for head in stacks.after[""] if not (rest and head in groups))
        raise TopologyError(unknown("group", name, (head + rest for head in heads)))
    for part in parts:
        path = _step(path, part, stacks, name)
    if path in stacks:
        return stacks[path]
    while path not in groups:
        path = _step(path, None, stacks, name)
    return [path]


def _step(path: str, part: str | None, stacks: Stacks, name: str) -> str:
    """One level down from `path`: to `part`, or without one towards the output."""
    if path not in stacks.after:
        raise TopologyError(f"there is no '{name}': '{path}' is one group, not a stack of layers")
    known = stacks.after[path]
    last = next(reversed(known))
    if last.isdecimal() and (part is None or part.lower() == "last"):
        return f"{path}.{last}"
    if (part := OUTPUT if part is None else part) in known:
        return f"{path}.{part}"
    if not last.isdecimal():
        raise TopologyError(unknown("group", f"{path}.{part}", (f"{path}.{k}" for k in known)))
    raise TopologyError(
        f"there is no '{name}': the {'stack runs' if path in stacks else 'copies run'} from "
        f"{path}.1 to {path}.{last}, also called {path}.last"
    )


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
