"""Write a Topology as .pct text that a person can read and that parses back to the same."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import groupby, product
from typing import Any

from pcgraph.topology.lookup import stack_of
from pcgraph.topology.masks import OMITTED, Mask
from pcgraph.topology.names import escaped
from pcgraph.topology.options import OPTIONS
from pcgraph.topology.packing import pack
from pcgraph.topology.parts import (
    BACKWARD,
    FORWARD,
    Decision,
    Edge,
    EdgeKey,
    Error,
    Group,
    ends_text,
)
from pcgraph.topology.regions import WHOLE, Block, region_text
from pcgraph.topology.structure import Structure

_NAMED_OWNERS, _OPTIONS_A_LINE = 6, 4
_LISTED_NAMES = 1000  # more are packed: nobody reads them, and they would be slow to parse
_DEFAULTS: dict[type, dict[str, Any]] = {
    Group: {f.name: f.default for f in fields(Group) if f.name in OPTIONS["group"]},
    Edge: {f.name: f.default for f in fields(Edge) if f.name in OPTIONS["edge"]},
}


def to_pct(topology: Structure, masks: bool, reasons: bool = False) -> str:
    if not masks:
        omitted = Mask(OMITTED)
        edges = [
            replace(e, mask=omitted) if e.mask and e.mask.embedded else e for e in topology.edges
        ]
        topology = replace(topology, edges=tuple(edges))
    decisions = topology.decisions if reasons else ()
    settings = [_setting("train", "", topology.train, decisions)] if topology.train else []
    settings += [_setting("mode", name, line, decisions) for name, line in topology.modes.items()]
    wiring = [*_remarks("edge", decisions), *_edge_lines(topology)]
    errors = [*_remarks("error", decisions), *_error_lines(topology)]
    sections = [_group_lines(topology), *([wiring, errors] if reasons else [wiring + errors])]
    return "\n".join("\n".join(lines) + "\n" for lines in [*sections, settings] if lines)


def _remarks(kind: str, decisions: Sequence[Decision]) -> Iterator[str]:
    for decision in (each for each in decisions if each.kind == kind):
        named, more = decision.owners[:_NAMED_OWNERS], len(decision.owners) - _NAMED_OWNERS
        owners = f" of {', '.join(named)}" * bool(named) + f" and {more:,} more" * (more > 0)
        yield f"# {decision.option}{owners}: {decision.reason}"


def _setting(kind: str, name: str, line: Mapping[str, Any], decisions: Sequence[Decision]) -> str:
    """A `train` or `mode` statement. If there are reasons, each has a line with its options."""
    head = f"{kind} {name}".strip()
    own = (each for each in decisions if each.kind == kind and (not name or name in each.owners))
    reasons = {decision.option: decision.reason for decision in own}
    if not reasons:
        return head + _options_text(line)
    by_reason: dict[str, dict[str, Any]] = {}
    for option, value in line.items():
        by_reason.setdefault(reasons.get(option, "as written"), {})[option] = value
    rows = []
    for why, options in by_reason.items():
        items = list(options.items())
        for first in range(0, len(items), _OPTIONS_A_LINE):
            text = _options_text(dict(items[first : first + _OPTIONS_A_LINE]))
            rows.append(f"    {text[2:-1]},  # {why}\n")
    return f"{head} (\n{''.join(rows)})"


@dataclass(frozen=True)
class _Exact:
    """A value for a module, to which 2.0 is not the same as 2."""

    text: str

    @classmethod
    def of(cls, value: Any) -> _Exact:
        if isinstance(value, tuple):
            return cls(value_text([*map(cls.of, value)]))
        return cls(repr(value) if isinstance(value, float) else value_text(value))

    def __repr__(self) -> str:
        return self.text


def value_text(value: Any) -> str:
    if isinstance(value, Mask):
        return _quoted(value.text)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        stack, dot, member = value.partition(".")
        plain = stack.isidentifier() and stack.isascii() and (not dot or member.isdecimal())
        return value if plain and value.lower() not in ("true", "false") else _quoted(value)
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(value_text, value))}]"
    return repr(value).removesuffix(".0") if isinstance(value, float) else repr(value)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _options_text(options: Mapping[str, Any]) -> str:
    items = []
    for key, value in options.items():
        parts = (
            {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        )
        items += [f"{name}={value_text(each)}" for name, each in parts.items()]
    return f" ({', '.join(items)})" if items else ""


def given_options(part: Group | Edge) -> dict[str, Any]:
    """The options of a group or an edge that are not at their defaults."""
    defaults, values = _DEFAULTS[type(part)], vars(part)
    if values.get("sensory"):
        defaults = defaults | {"activation": "identity"}
    if values.get("names"):
        values = values | {"names": tuple(map(escaped, values["names"]))}
    if values.get("residual"):
        defaults = defaults | {"connect": "one_to_one"}
    return {key: values[key] for key, default in defaults.items() if values[key] != default}


def _edge_options(edge: Edge) -> dict[str, Any]:
    return given_options(edge) | {key: _Exact.of(value) for key, value in edge.options}


def _group_lines(topology: Structure) -> list[str]:
    items = []
    for name, group in topology.groups.items():
        stack = stack_of(name)
        if not stack or name == topology.stacks[stack][0]:
            shape = group.shape or group.deferred_shape
            text = (stack or name) + (value_text(shape) if shape else "")
            text += f" * {len(topology.stacks[stack])}" if stack else ""
            kind = "layers" if stack else "sensory" if group.sensory else "neurons"
            options = given_options(group)
            if len(options.get("names", ())) > _LISTED_NAMES:
                options["names"] = "data:" + pack("\n".join(options["names"]).encode())
            items.append((kind, _options_text(options), (stack or name).rpartition(".")[0], text))
    return [
        f"{kind} {', '.join(item[3] for item in run)}{shared}"
        for (kind, shared, _), run in groupby(items, key=lambda item: item[:3])
    ]


def _edge_lines(topology: Structure) -> Iterator[str]:
    left = {edge.key: edge for edge in topology.edges}
    yield from _assembly_lines(topology, left)
    by_style: dict[tuple[str, str, str], list[Edge]] = {}
    loops: dict[str, list[str]] = {}
    apart = []
    # Sorted so that a two-way pair reads in the forward direction, as in hidden <-> label.
    for edge in sorted(
        left.values(), key=lambda e: (e.error != FORWARD, e.source == topology.label)
    ):
        if left.pop(edge.key, None) is None:
            continue
        options = _edge_options(edge)
        if edge.blocks != (WHOLE,) or edge.others or edge.delay:
            apart += [_edge_line("", edge, block, options) for block in edge.blocks]
        elif edge.source == edge.target:
            loops.setdefault(_options_text(options), []).append(edge.source)
        else:
            style = (*_pair_up(edge, options, left), _options_text(options))
            by_style.setdefault(style, []).append(edge)
    for (keyword, arrow, text), edges in by_style.items():
        for groups in _chains(edges):
            names = _with_stacks(groups, topology.stacks)
            ends = names if keyword or len(names) > 1 else groups
            yield f"{keyword}{f' {arrow} '.join(ends)}{text}"
    for text, groups in loops.items():
        yield f"recurrent {', '.join(_with_stacks(groups, topology.stacks))}{text}"
    yield from apart
    for edge in topology.edges:
        selector = {k: v for k, v in given_options(edge).items() if k in ("error", "delay")}
        for block, density in edge.densities:
            yield _edge_line("tune ", edge, block, selector | {"density": density})
        yield from (_edge_line("prune ", edge, block, selector) for block in edge.pruned)


def _chains(edges: list[Edge]) -> Iterator[list[str]]:
    """Cover the edges with paths, starting at the groups that no edge enters."""
    onward: dict[str, list[str]] = {}
    for edge in edges:
        onward.setdefault(edge.source, []).insert(0, edge.target)
    reached = {edge.target for edge in edges}
    for start in sorted(onward, key=reached.__contains__):
        while onward[start]:
            path = [start]
            while onward.get(path[-1]):
                path.append(onward[path[-1]].pop())
            yield path


def _edge_line(action: str, edge: Edge, block: Block, options: Mapping[str, Any]) -> str:
    sources = edge.source + region_text(block.source), *edge.others
    ends = ends_text(sources, edge.target + region_text(block.target))
    return f"{action}{'residual ' * edge.residual}{ends}{_options_text(options)}"


def _pair_up(edge: Edge, options: dict[str, Any], left: dict[EdgeKey, Edge]) -> tuple[str, str]:
    """The keyword and arrow for an edge. Takes its reverse from `left` if they can share a line."""
    if edge.residual:
        return "residual ", "->"
    ways = [
        (edge.error, "", "<->"),
        *[(BACKWARD, "bidirectional ", "->")] * (edge.error == FORWARD),
    ]
    for error, keyword, arrow in reversed(ways):
        back = left.get(replace(edge, source=edge.target, target=edge.source, error=error).key)
        plain = back and back.blocks == (WHOLE,) and edge.mask is None
        if back and plain and _edge_options(back) | {"error": 0} == options | {"error": 0}:
            del left[back.key]
            return keyword, arrow
    return "", "->"


def _with_stacks(groups: Sequence[str], stacks: Mapping[str, list[str]]) -> list[str]:
    """Replace each run of all the members of a stack by the stack's name."""
    names, index = [], 0
    while index < len(groups):
        stack, _, member = groups[index].rpartition(".")
        whole = member == "1" and groups[index : index + len(stacks[stack])] == stacks[stack]
        names.append(stack if whole else groups[index])
        index += len(stacks[stack]) if whole else 1
    return names


def _assembly_lines(topology: Structure, left: dict[EdgeKey, Edge]) -> Iterator[str]:
    """Write each set of groups that are all joined both ways, and take its edges from `left`."""
    plain = {
        key[:2]: edge
        for key, edge in left.items()
        if key == Edge(edge.source, edge.target).key
        and (edge.blocks, edge.connect, edge.mask) == ((WHOLE,), "dense", None)
    }
    partners: dict[str, list[str]] = {name: [] for name in topology.groups}
    for source, target in plain:
        if source != target and (target, source) in plain:
            partners[source].append(target)
    taken: set[str] = set()
    for first in topology.groups:
        clique = [first]
        for other in partners[first] if first not in taken else ():
            if other not in taken and all(
                (other, g) in plain and (g, other) in plain for g in clique
            ):
                clique.append(other)
        # `assembly` gives a group of one neuron no edge to itself.
        looped = [name for name in clique if not _is_lone(topology.groups[name])]
        loops = {name for name in clique if Edge(name, name).key in left}
        regular = all(name in looped and (name, name) in plain for name in loops)
        if regular and len(clique) >= (2 if loops else 3):
            taken.update(clique)
            pairs = [pair for pair in product(clique, repeat=2) if pair in plain]
            yield from _assembly(topology, clique, [left.pop(plain[pair].key) for pair in pairs])
            yield from (f"prune {name} -> {name}" for name in looped if name not in loops)


def _is_lone(group: Group) -> bool:
    return group.shape is not None and group.size == 1


def _assembly(topology: Structure, groups: list[str], edges: list[Edge]) -> Iterator[str]:
    given = [given_options(edge) for edge in edges]
    shared = {k: v for k, v in given[0].items() if all(other.get(k) == v for other in given)}
    sensory = {name for name in groups if topology.groups[name].sensory}
    inner = [edge.source not in sensory and edge.target not in sensory for edge in edges]
    densities = {edge.density for edge, free in zip(edges, inner, strict=True) if free}
    stated = shared | ({"keep_sensory": False} if sensory and "density" in shared else {})
    thinned = {"density": densities.pop()} if len(densities) == 1 and densities != {1} else {}
    names = ", ".join(_with_stacks(groups, topology.stacks))
    yield f"assembly {names}{_options_text(thinned | stated)}"
    for edge, options, free in zip(edges, given, inner, strict=True):
        own = {k: v for k, v in options.items() if k not in shared and not (free and k in thinned)}
        if own:
            yield _edge_line("tune ", edge, WHOLE, own)


def _error_lines(topology: Structure) -> Iterator[str]:
    by_name: dict[str, dict[str, dict[str, Any]]] = {}
    for error in topology.errors.values():
        by_name.setdefault(error.name, {})[error.group] = _error_options(error)
    for name, groups in by_name.items():
        usual = _error_options(Error("", name))
        common = {}
        for key, default in usual.items():
            ((value, times),) = Counter(own[key] for own in groups.values()).most_common(1)
            # A narrower line cannot unset an option, so a wide one must not set it for them.
            all_have_it = all(own[key] is not None for own in groups.values())
            if value != default and 2 * times > len(groups) and all_have_it:
                common[key] = value
        if common:
            yield f"error {name}{_options_text(common)}"
        for group, options in groups.items():
            if own := {k: v for k, v in options.items() if v != (usual | common)[k]}:
                if "precision" in own and options["learned"]:  # or that number would fix it
                    own["learned"] = True
                yield f"error {name} of {group}{_options_text(own)}"


def _error_options(error: Error) -> dict[str, Any]:
    return {key: getattr(error, key) for key in OPTIONS["error"]}
