"""Edges that are modules: which options they take, and what the built-in ones do to shapes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from inspect import Parameter, signature
from itertools import product
from math import prod
from typing import Any, NamedTuple

from pcgraph.errors import TopologyError, unknown
from pcgraph.topology.deferred import Deferred
from pcgraph.topology.mistakes import Mistakes, Option
from pcgraph.topology.options import MODULES, OPTIONS, PLUGINS, plain_value
from pcgraph.topology.parts import OF_CONNECT, Edge
from pcgraph.topology.regions import Shape

_OF_MATRICES = (*OF_CONNECT, "transpose", "offset")  # names that a module is free to use


class BuiltIn(NamedTuple):
    """Each function takes the shapes of the source and of the target."""

    rule: str
    fits: Callable[[Shape, Shape], bool]
    weights: Callable[[Shape, Shape], int]
    fans: Callable[[Shape, Shape], tuple[int, int]] = lambda a, b: (a[-1], b[-1])


def _same_positions(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) == 2 and a[0] == b[0]


BUILT_IN = {
    "embedding": BuiltIn(
        "[positions, vocabulary] to [positions, width]",
        _same_positions,
        lambda a, b: (a[1] + b[0]) * b[1],
    ),
    "pointwise": BuiltIn(
        "[..., n] to [..., m]", lambda a, b: a[:-1] == b[:-1], lambda a, b: a[-1] * b[-1]
    ),
    "attention": BuiltIn(
        "[positions, n] to [positions, m]", _same_positions, lambda a, b: (3 * a[1] + b[1]) * b[1]
    ),
    "average": BuiltIn(
        "[..., n] to [n]", lambda a, b: a[-1:] == b, lambda a, b: 0, lambda a, b: (prod(a[:-1]), 1)
    ),
}


def goes_to_module(key: str) -> bool:
    return key not in OPTIONS["edge"] or key in _OF_MATRICES


def checked_options(
    modules: Sequence[str], options: Sequence[Option], named: object, mistakes: Mistakes
) -> dict[str, Any]:
    """What goes to each of the `modules`. `named` is the place of a connect= that names one."""
    values, faultless = {}, True
    mistakes.check_once(options)
    for module, (key, value, where) in product(modules, options):
        with mistakes.at(key):
            _check_name(module, key)
            with mistakes.at(where):
                values[str(key)] = MODULES.get(module, {}).get(key, plain_value)(value, key)
        faultless &= key in values
    if named and faultless:
        with mistakes.at(named):
            check_complete(modules[0], values)
    return values


def check_complete(module: str, given: Collection[str]) -> None:
    for key, parameter in _keywords(module)[0].items():
        if parameter and parameter.default is Parameter.empty and key not in given:
            raise TopologyError(f"connect={module} needs {key}=, which has no default")


def _check_name(module: str, key: str) -> None:
    taken, takes_any = _keywords(module)
    if key in taken or (takes_any and key.isidentifier()):
        return
    cause = unknown("option", key, [*taken, *_shared_options()])
    if not cause.endswith("?"):
        cause = f"unknown option '{key}'; the module takes {', '.join(taken) or 'none of its own'}"
    raise TopologyError(f"{cause} (connect={module})")


def near_misses(edges: Iterable[Edge]) -> Iterator[str]:
    """Notes on what a factory with `**options` takes, but looks like a slip of the keyboard."""
    for module, key in dict.fromkeys((e.connect, key) for e in edges for key, _ in e.options):
        taken = _keywords(module)[0]
        if key not in taken:
            for meant in get_close_matches(key, [*taken, *_shared_options()], n=1, cutoff=0.8):
                yield f"'{key}' goes to the module {module} as it is; did you mean '{meant}'?"


def _shared_options() -> list[str]:
    return [key for key in OPTIONS["edge"] if not goes_to_module(key)]


def count_sources(module: str) -> int:
    """As many as its `forward` needs. What a function makes is unknown, and is given one."""
    forward = getattr(PLUGINS["module"].get(module), "forward", None)
    taken = list(signature(forward).parameters.values())[1:] if forward else []
    return max(1, sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in taken))


def _keywords(module: str) -> tuple[Mapping[str, Parameter | None], bool]:
    """What a factory takes after `sources` and `target`, and whether it has `**options`."""
    if module in MODULES:
        return dict.fromkeys(MODULES[module]), False
    accepted = signature(PLUGINS["module"][module])
    shapes = accepted.bind_partial(None, None).arguments
    rest = [each for name, each in accepted.parameters.items() if name not in shapes]
    named = {p.name: p for p in rest if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return named, any(each.kind == each.VAR_KEYWORD for each in rest)


def check_shapes(edge: Edge, source: Shape, target: Shape) -> None:
    """Of a built-in module. What a user's module gives is known only once it has run."""
    module, heads = BUILT_IN[edge.connect], dict(edge.options).get("heads", 1)
    ends = f"'{edge.source}' is {list(source)} and '{edge.target}' is {list(target)}"
    if not module.fits(source, target):
        raise TopologyError(f"connect={edge.connect} maps {module.rule}, but {ends}")
    if not isinstance(heads, Deferred) and target[-1] % heads:
        raise TopologyError(f"heads={heads} must divide the target's width, {target[-1]}: {ends}")
