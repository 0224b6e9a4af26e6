"""What `explore` seeks: a function of a run, or a text such as `classify.accuracy >= 0.93`.

A text is parsed, and never run as code.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from itertools import pairwise
from math import isnan, nan
from typing import Any

from pcgraph.errors import UsageError, unknown
from pcgraph.topology import Topology
from pcgraph.topology.storage import weights_and_biases

Facts = Mapping[str, Any]
Number = Callable[[Facts], float]
"""Gives NaN if it needs a fact that is missing."""
Distance = Callable[[Facts, bool], float]
"""Gives 0 if the condition has the wanted truth value, and more the more the facts must change."""

_LONGEST = 500
_SIZES = ("parameters", "neurons", "groups", "edges")
_COMPARISONS: dict[type, Callable[[float, float], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: a / b if b else nan,
}
_GRAMMAR = (
    "a property compares metrics and numbers with < <= > >= == !=, and joins comparisons with "
    "and, or, not; as in 'classify.accuracy >= 0.93 and parameters <= 1e5'"
)


def sizes_of(topology: Topology) -> dict[str, float]:
    """The facts that need no training."""
    neurons = sum(group.size for group in topology.groups.values())
    sizes = sum(weights_and_biases(topology)), neurons, len(topology.groups), len(topology.edges)
    return dict(zip(_SIZES, sizes, strict=True))


class Property:
    """A function is called by the trial, and its answer is the fact "holds"."""

    def __init__(self, goal: str | Callable[..., object]) -> None:
        self.function = None if isinstance(goal, str) else goal
        self.text = " ".join(goal.split()) if isinstance(goal, str) else "a property"
        self.metrics: list[str] = []
        if len(self.text) > _LONGEST:
            raise UsageError(f"a property has at most {_LONGEST} characters")
        try:
            tree = None if self.function else ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError) as error:
            column = (getattr(error, "offset", 1) or len(self.text) + 1) - 1
            raise self._mistake(column, _GRAMMAR) from None
        self.distance = self._condition(tree) if tree else _fact("holds")

    def truth(self, facts: Facts) -> bool | None:
        """None if it depends on a fact that is missing."""
        return next((side for side in (True, False) if self.distance(facts, side) == 0), None)

    def _condition(self, node: ast.expr) -> Distance:
        match node:
            case ast.BoolOp(op=op, values=parts):
                return _joined([*map(self._condition, parts)], by_and=isinstance(op, ast.And))
            case ast.UnaryOp(op=ast.Not(), operand=part):
                inner = self._condition(part)
                return lambda facts, wanted: inner(facts, not wanted)
            case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
                sides = pairwise(map(self._number, (node.left, *node.comparators)))
                return _joined([*map(_comparison, ops, sides, strict=False)], by_and=True)
            case ast.Name(id="diverged"):
                return _fact("diverged")
        raise self._mistake(node.col_offset, _GRAMMAR)

    def _number(self, node: ast.expr) -> Number:
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                return lambda facts: float(value)
            case ast.UnaryOp(op=ast.USub(), operand=part):
                inner = self._number(part)
                return lambda facts: -inner(facts)
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                left, right = self._number(node.left), self._number(node.right)
                return lambda facts: _ARITHMETIC[type(op)](left(facts), right(facts))
            case ast.Name(id=name):
                if name not in _SIZES:
                    hint = "; a metric has its mode before it, as in classify.accuracy"
                    raise self._mistake(node.col_offset, unknown("name", name, _SIZES) + hint)
                return lambda facts: facts.get(name, nan)
            case ast.Attribute(value=ast.Name() | ast.Attribute(value=ast.Name())):
                self.metrics.append(metric := ast.unparse(node))
                return lambda facts: facts.get(metric, nan)
        raise self._mistake(node.col_offset, _GRAMMAR)

    def _mistake(self, column: int, cause: str) -> UsageError:
        return UsageError(f"{cause}\n    {self.text}\n    {' ' * column}^")


def _fact(name: str) -> Distance:
    return lambda facts, wanted: float(facts.get(name) != wanted)


def _joined(parts: list[Distance], by_and: bool) -> Distance:
    """To make `and` true or `or` false, every part must change. Otherwise the nearest suffices."""
    return lambda facts, wanted: (sum if by_and == wanted else min)(p(facts, wanted) for p in parts)


def _comparison(op: ast.cmpop, sides: tuple[Number, Number]) -> Distance:
    def distance(facts: Facts, wanted: bool) -> float:
        left, right = (side(facts) for side in sides)
        if isnan(left) or isnan(right):
            return 1.0
        if _COMPARISONS[type(op)](left, right) == wanted:
            return 0.0
        return 1e-9 + abs(left - right) / (abs(left) + abs(right) or 1)

    return distance
