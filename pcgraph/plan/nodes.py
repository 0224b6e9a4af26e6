"""Symbolic arrays. Running the equations on them records only the work that is needed.

Three rules do the planning. An expression that was built before is the same node, so nothing is
computed twice. `x - x` is zero and zero spreads, so errors that the wave has not reached cost
nothing. What no result depends on is never scheduled, so nothing is sent to a clamped group.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from torch import Tensor

LEAVES = frozenset({"given", "stored", "variable", "share"})
REDUCTIONS = frozenset({"sum_neurons", "max_neurons"})
_serials = itertools.count()


class Node:
    """`size` numbers: a row for each sample if `batched`, else one row that all samples share."""

    __slots__ = (
        "args",
        "batched",
        "derived",
        "destination",
        "detail",
        "op",
        "serial",
        "size",
        "varying",
    )

    def __init__(
        self, op: str, args: tuple[Value, ...], size: int, batched: bool, detail: Any = None
    ) -> None:
        self.op, self.args, self.size, self.batched, self.detail = op, args, size, batched, detail
        self.serial = next(_serials)
        self.varying: bool = op == "variable" or any(node.varying for node in nodes_in(args))
        # The leaf whose memory this value should take over, if the old value is no longer needed.
        self.destination: Node | None = None
        self.derived: dict[Hashable, Node] = {}

    def __add__(self, other: Value) -> Value:
        return self if is_zero(other) else apply("add", self, other)

    def __sub__(self, other: Value) -> Value:
        if other is self:
            return 0.0
        return self if is_zero(other) else apply("subtract", self, other)

    def __rsub__(self, other: float) -> Value:
        return apply("subtract", other, self)

    def __mul__(self, other: Value) -> Value:
        if is_zero(other):
            return 0.0
        return self if other == 1 else apply("multiply", self, other)

    def __truediv__(self, other: Value) -> Value:
        return apply("divide", self, other) if isinstance(other, Node) else self * (1 / other)

    def __rtruediv__(self, other: float) -> Value:
        return 0.0 if is_zero(other) else apply("divide", other, self)

    def __neg__(self) -> Value:
        return self * -1.0

    __radd__ = __add__
    __rmul__ = __mul__


Value = Node | float


def is_zero(value: Value) -> bool:
    return not isinstance(value, Node) and value == 0


def nodes_in(values: Iterable[Value]) -> list[Node]:
    return [value for value in values if isinstance(value, Node)]


def apply(
    op: str, *args: Value, size: int | None = None, batched: bool | None = None, detail: Any = None
) -> Node:
    """The node for `op(*args)`. Unless told otherwise, it has the arguments' broadcast shape."""
    inputs = nodes_in(args)
    derived = max(inputs, key=lambda node: node.serial).derived if inputs else {}
    key = (op, args, size, batched, detail)
    if key not in derived:
        size = max(node.size for node in inputs) if size is None else size
        batched = any(node.batched for node in inputs) if batched is None else batched
        derived[key] = Node(op, args, size, batched, detail)
    return derived[key]


def given(key: Hashable, size: int) -> Node:
    """An input, `[batch, size]`, that each run supplies under `key`."""
    return Node("given", (), size, True, key)


def stored(tensor: Tensor) -> Node:
    """A contiguous tensor that outlives the run, such as a weight. It is read in place."""
    node = Node("stored", (), tensor.numel(), False, tensor)
    node.destination = node
    return node


def sample_weight() -> Node:
    """Each sample's share of a batch mean."""
    return Node("share", (), 1, True)


def broadcast(value: Value, size: int) -> Node:
    """`value` with a full row for each sample."""
    if isinstance(value, Node) and value.batched and value.size == size:
        return value
    return apply("copy", value, size=size, batched=True)


def sum_neurons(value: Value, size: int) -> Value:
    """One number for each sample."""
    return 0.0 if is_zero(value) else apply("sum_neurons", broadcast(value, size), size=1)


def max_neurons(value: Value, size: int) -> Value:
    return (
        apply("max_neurons", broadcast(value, size), size=1) if isinstance(value, Node) else value
    )


def sum_samples(value: Value, size: int) -> Value:
    """One number for each neuron. Multiply by `sample_weight()` first."""
    return 0.0 if is_zero(value) else apply("sum_samples", broadcast(value, size), batched=False)


def if_less(left: Value, right: Value, then: Value, otherwise: Value) -> Value:
    """`then` where `left < right`; `otherwise` elsewhere, and where either is NaN."""
    if then == otherwise:
        return then
    if not isinstance(left, Node) and not isinstance(right, Node):
        return then if left < right else otherwise
    return apply("if_less", left, right, then, otherwise)


def where(flag: Value, then: Value, otherwise: Value) -> Value:
    """Choose by a flag of 0 or 1."""
    return if_less(0.5, flag, then, otherwise)


def _elementwise(op: str, on_numbers: Callable[..., float]) -> Callable[..., Value]:
    return lambda *args: apply(op, *args) if nodes_in(args) else on_numbers(*args)


maximum = _elementwise("maximum", max)
minimum = _elementwise("minimum", min)
absolute = _elementwise("absolute", abs)
sqrt = _elementwise("sqrt", math.sqrt)
exp = _elementwise("exp", math.exp)
log = _elementwise("log", math.log)
tanh = _elementwise("tanh", math.tanh)
erf = _elementwise("erf", math.erf)

share, spread = sample_weight, broadcast
Node.home = Node.destination  # type: ignore[attr-defined, misc]
