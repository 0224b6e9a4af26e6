"""Work out a value: a number, a word, a string, a list or arithmetic on params. No code runs."""

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from lark import Token, Tree

from pcgraph.errors import TopologyError, unknown
from pcgraph.language.scopes import full_name
from pcgraph.language.syntax import first_token
from pcgraph.topology import limits
from pcgraph.topology.deferred import FAULTY, Deferred
from pcgraph.topology.draft import Draft
from pcgraph.topology.lookup import members
from pcgraph.topology.options import shown

Node = Tree[Token] | Token


_OPERATORS: Mapping[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "**": math.pow,  # in floats, so 9**9**9 overflows at once
}
_FUNCTIONS = {
    "sqrt": "takes one number",
    "size": "takes the name of a group, and perhaps one of its axes",
    "shape": "takes the name of a group",
    "each": "is a whole argument of a block, as in `body = unit(x, width=each(32, 64))`",
}


class Word(str):
    """A bare name that is no param."""


class _Fault(Exception):
    def __init__(self, where: Node, cause: str) -> None:
        self.where, self.cause = first_token(where), cause


class Evaluator:
    """Of the file, or of one copy of a block, whose params hide those of the file."""

    def __init__(self, draft: Draft, statements: Sequence[Tree[Any]]) -> None:
        self.params: ChainMap[str, Any] = ChainMap()
        self.declared = [str(s.children[0]) for s in statements if s.data == "param"]
        self._outer: list[str] = []
        self._draft = draft

    def within(self, statements: Sequence[Tree[Any]], given: dict[str, Any]) -> Evaluator:
        inner = Evaluator(self._draft, statements)
        inner.params, inner._outer = self.params.new_child(given), self.declared
        return inner

    @property
    def known(self) -> list[str]:
        """The params that are declared, or that will be."""
        return [*self.params, *self.declared, *self._outer]

    def value(self, node: Node, *, names: bool = False, where: object = None) -> Any:
        """With `names`, a param that holds a number does not hide a group of the same name."""
        return self._guarded(lambda: self._any(node, 0, names), where)

    def number(self, node: Node) -> Any:
        return self._guarded(lambda: self._number(node, 0), None)

    def sizes(self, nodes: Sequence[Node]) -> list[Any]:
        """Of a shape, in which a list such as `shape(x)` gives several axes."""
        values = [self._guarded(partial(self._number, node, 0, lists=True), None) for node in nodes]
        return [size for each in values for size in (each if isinstance(each, list) else [each])]

    def each(self, node: Node) -> list[Any] | None:
        """The values of `each(a, b)` or of `each(a_list)`; None if `node` is anything else."""
        if not isinstance(node, Tree) or node.data != "call" or first_token(node).strip() != "each":
            return None
        items = [self.value(item) for item in node.children[1:]]
        return list(items[0]) if len(items) == 1 and isinstance(items[0], list | tuple) else items

    def unknown_param(self, name: str) -> str:
        if name in self.known:
            return f"the param '{name}' is used before it is declared"
        return unknown("param", name, self.known)

    def _guarded(self, work: Callable[[], Any], where: object) -> Any:
        try:
            return work()
        except _Fault as fault:
            self._draft.mistakes.add(where or fault.where, fault.cause)
            return FAULTY

    def _any(self, node: Node, depth: int, names: bool = False) -> Any:
        if depth > limits.NESTING:
            raise _Fault(node, f"a value has at most {limits.NESTING} nested operations")
        if isinstance(node, Token):
            return self._token(node, names)
        first, *rest = node.children
        if node.data == "list":
            items = [self._any(item, depth + 1, names) for item in rest]
            if any(isinstance(item, list) for item in items):
                raise _Fault(node, "a list cannot hold a list")
            return FAULTY if any(item is FAULTY for item in items) else items
        if node.data == "call":
            return self._call(first_token(first), rest, depth + 1)
        if node.data == "unary":
            return _applied(first_token(first), 0, self._number(rest[0], depth + 1))
        left, right = self._number(first, depth + 1), self._number(rest[1], depth + 1)
        return _applied(first_token(rest[0]), left, right)

    def _token(self, token: Token, names: bool) -> Any:
        text = token.value
        if token.type == "STRING":
            return text[1:-1].replace(text[0] * 2, text[0])
        if token.type == "NUMBER":
            number = _bounded(token, float(text))
            return int(text.lstrip("0_") or 0) if text.replace("_", "").isdigit() else number
        if text in self.params and not (names and isinstance(self.params[text], int | float)):
            return self.params[text]
        return {"true": True, "false": False}.get(text.lower(), Word(text))

    def _number(self, node: Node, depth: int, lists: bool = False) -> Any:
        value = self._any(node, depth)
        if lists and isinstance(value, list | tuple):
            return list(value)
        if isinstance(value, Word) and node not in self.params:
            if full_name(first_token(node)) in self._draft.groups:
                raise _Fault(node, f"'{value}' is a group, not a number; write size({value})")
            raise _Fault(node, self.unknown_param(value))
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise _Fault(node, f"a number is needed here, not {shown(value)}")
        return value

    def _call(self, function: Token, arguments: list[Node], depth: int) -> Any:
        name = function.strip()
        if name not in _FUNCTIONS:
            raise _Fault(function, unknown("function", name, _FUNCTIONS))
        if name == "each" or len(arguments) > 1 + (name == "size"):
            raise _Fault(function, f"{name}() {_FUNCTIONS[name]}")
        if name != "sqrt":
            return self._measure(name, depth, *arguments)
        value = self._number(arguments[0], depth)
        if isinstance(value, Deferred):
            return _waiting(function, f"sqrt({value!r})", value)
        if value < 0:
            raise _Fault(function, f"{value} has no square root")
        return math.sqrt(value)

    def _measure(self, function: str, depth: int, named: Node, axis: Node | None = None) -> Any:
        """`size(group)`, `size(group, axis)` or `shape(group)`."""
        if not isinstance(named, Token) or named.type != "NAME":
            raise _Fault(named, f"{function}() {_FUNCTIONS[function]}")
        try:
            name = members(full_name(named), self._draft.groups, self._draft.stacks)[0]
        except TopologyError as error:
            raise _Fault(
                named, f"{error} ({function}() knows the groups declared so far)"
            ) from None
        group, index = self._draft.groups[name], [self._number(axis, depth)] if axis else []
        if any(each is FAULTY for each in (*(group.deferred_shape or ()), *index)):
            return FAULTY
        if group.shape is None or any(isinstance(each, Deferred) for each in index):
            return Deferred(f"{function}({', '.join([name, *map(repr, index)])})")
        if not axis:
            return group.size if function == "size" else list(group.shape)
        if index[0] not in range(-len(group.shape), len(group.shape)):
            cause = f"'{name}' is {list(group.shape)}, so it has no axis {index[0]}; the first is 0"
            raise _Fault(axis, cause)
        return group.shape[int(index[0])]


def _applied(symbol: Token, left: Any, right: Any) -> Any:
    if isinstance(left, Deferred) or isinstance(right, Deferred):
        texts = (
            repr(v) if repr(v)[0] != "-" and " " not in repr(v) else f"({v!r})"
            for v in (left, right)
        )
        return _waiting(symbol, f" {symbol} ".join(texts), left, right)
    try:
        result = _bounded(symbol, _OPERATORS[symbol](left, right))
    except ZeroDivisionError:
        raise _Fault(symbol, "this divides by zero") from None
    except OverflowError:
        return _bounded(symbol, math.inf)
    except ValueError:
        raise _Fault(symbol, f"({left}) ** ({right}) is not a real number") from None
    whole = symbol == "**" and isinstance(left, int) and isinstance(right, int) and right >= 0
    return left**right if whole else result


def _waiting(where: Token, text: str, *operands: Any) -> Deferred:
    if any(operand is FAULTY for operand in operands):
        return FAULTY
    if text.count(" ") > limits.NESTING:
        raise _Fault(where, "this arithmetic on size() is too long")
    return Deferred(text)


def _bounded(where: Token, number: Any) -> Any:
    if abs(number) > limits.MAGNITUDE:
        raise _Fault(where, f"this number is too large: the limit is {limits.MAGNITUDE:g}")
    return number
