"""A property such as `classify.accuracy >= 0.93 and parameters < 1e5`: parsed, and never run."""

import ast
import operator
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NoReturn

from pcgraph.errors import UsageError, unknown
from pcgraph.experiment.size import weights_and_biases
from pcgraph.topology import Topology
from pcgraph.topology.options import MODES

Facts = Mapping[str, float]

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
    ast.Div: operator.truediv,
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
    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        self.metrics: list[str] = []
        if len(self.text) > _LONGEST:
            raise UsageError(f"a property has at most {_LONGEST} characters")
        try:
            self._tree = ast.parse(self.text, mode="eval").body
        except SyntaxError as error:
            self._refuse((error.offset or len(self.text) + 1) - 1, _GRAMMAR)
        except ValueError:
            self._refuse(0, _GRAMMAR)
        self._check_condition(self._tree)

    def verdict(self, facts: Facts) -> bool | None:
        """None if it depends on a fact that is missing."""
        return next((side for side in (True, False) if self.distance(facts, side) == 0), None)

    def distance(self, facts: Facts, wanted: bool) -> float:
        """0 if the verdict is `wanted`; otherwise the larger, the more the facts must change."""
        return _distance(self._tree, facts, wanted)

    def _check_condition(self, node: ast.expr) -> None:
        match node:
            case ast.BoolOp(values=parts):
                for part in parts:
                    self._check_condition(part)
            case ast.UnaryOp(op=ast.Not(), operand=part):
                self._check_condition(part)
            case ast.Compare() if all(type(op) in _COMPARISONS for op in node.ops):
                for part in (node.left, *node.comparators):
                    self._check_number(part)
            case ast.Name(id="diverged"):
                pass
            case _:
                self._refuse(node.col_offset, _GRAMMAR)

    def _check_number(self, node: ast.expr) -> None:
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                pass
            case ast.UnaryOp(op=ast.USub(), operand=part):
                self._check_number(part)
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                self._check_number(node.left)
                self._check_number(node.right)
            case ast.Name(id=name) if name not in _SIZES:
                hint = "; a metric has its mode before it, as in classify.accuracy"
                self._refuse(node.col_offset, unknown("name", name, _SIZES) + hint)
            case ast.Name():
                pass
            case ast.Attribute(value=ast.Name(id=mode), attr=metric):
                if mode not in MODES:
                    self._refuse(node.col_offset, unknown("mode", mode, MODES))
                self.metrics = list(dict.fromkeys([*self.metrics, f"{mode}.{metric}"]))
            case _:
                self._refuse(node.col_offset, _GRAMMAR)

    def _refuse(self, column: int, cause: str) -> NoReturn:
        raise UsageError(f"{cause}\n    {self.text}\n    {' ' * column}^") from None


def _distance(node: Any, facts: Facts, wanted: bool) -> float:
    if isinstance(node, ast.UnaryOp):
        return _distance(node.operand, facts, not wanted)
    if isinstance(node, ast.Name):
        return float(facts.get(node.id) != wanted)
    if isinstance(node, ast.BoolOp):
        parts = [_distance(part, facts, wanted) for part in node.values]
        return sum(parts) if isinstance(node.op, ast.And) == wanted else min(parts)
    sides = pairwise(_number(part, facts) for part in (node.left, *node.comparators))
    parts = [_gap(op, *pair, wanted) for op, pair in zip(node.ops, sides, strict=True)]
    return sum(parts) if wanted else min(parts)


def _gap(op: ast.cmpop, left: float | None, right: float | None, wanted: bool) -> float:
    if left is None or right is None:
        return 1.0
    if _COMPARISONS[type(op)](left, right) == wanted:
        return 0.0
    return 1e-9 + abs(left - right) / (abs(left) + abs(right) or 1)


def _number(node: Any, facts: Facts) -> float | None:
    if isinstance(node, ast.Constant):
        return float(node.value)  # type: ignore[arg-type]
    if isinstance(node, ast.UnaryOp):
        operand = _number(node.operand, facts)
        return operand and -operand
    if not isinstance(node, ast.BinOp):
        return facts.get(ast.unparse(node))
    left, right = _number(node.left, facts), _number(node.right, facts)
    if left is None or right is None or (isinstance(node.op, ast.Div) and not right):
        return None
    return _ARITHMETIC[type(node.op)](left, right)
