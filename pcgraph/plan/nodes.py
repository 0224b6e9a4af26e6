"""Symbolic arrays. Running the equations on them records only the work that is needed.

Three rules do the planning:
1. An expression that was built before is the same node, so nothing is computed twice.
2. `x - x` is 0, and so is a product with 0, so an error costs nothing while it is still 0.
3. A node that no result depends on is never run, so nothing is sent back to a clamped group.
"""

import itertools
from collections.abc import Hashable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any

from torch import Tensor

from pcgraph.errors import UsageError
from pcgraph.plan import ops
from pcgraph.plan.ops import Extent, Kind, Op

_serials, _serial = itertools.count(), attrgetter("serial")


class Node:
    """The result of `op(*args)`. Its `extent` is its `size`, and whether it is `batched`."""

    __slots__ = (
        "args", "batched", "derived", "destination", "detail", "extent", "op", "serial", "size",
        "varying",
    )  # fmt: skip
    __match_args__ = ("op", "args")

    def __init__(self, op: Op, args: tuple[Value, ...] = (), detail: Any = None) -> None:
        self.op, self.args, self.detail, self.serial = op, args, detail, next(_serials)
        extents, varying = [], op is ops.VARIABLE
        for arg in args:
            if isinstance(arg, Node):
                extents.append(arg.extent)
                varying |= arg.varying
        self.varying: bool = varying  # whether it changes from one step of a loop to the next
        self.extent: Extent = op.makes(detail, *extents)
        self.size, self.batched = self.extent
        if op.reads or extents.count(self.extent) < len(extents):
            self._check(extents)
        # The leaf whose memory this value takes over, once the leaf's old value is not needed.
        self.destination: Node | None = None
        self.derived: dict[Hashable, Node] = {}  # the nodes whose newest operand this is

    def _check(self, extents: list[Extent]) -> None:
        """Kernels take each operand's size on trust, and a parameter's is the user's to change."""
        needed = self.op.reads(self.detail) if self.op.reads else []
        if self.op.kind is Kind.ELEMENTWISE:
            needed = [Extent(1 if n == 1 else self.size, b and self.batched) for n, b in extents]
        for found, wanted in zip(extents, needed, strict=False):
            if found != wanted:
                raise UsageError(
                    f"'{self.op}' got {found.size} numbers where it needs {wanted.size}; was a "
                    "parameter's .data replaced by a tensor of another shape?"
                )

    def __add__(self, other: Value) -> Value:
        return apply(ops.ADD, self, other)

    def __sub__(self, other: Value) -> Value:
        return apply(ops.SUBTRACT, self, other)

    def __rsub__(self, other: float) -> Value:
        return apply(ops.SUBTRACT, other, self)

    def __mul__(self, other: Value) -> Value:
        return apply(ops.MULTIPLY, self, other)

    def __truediv__(self, other: Value) -> Value:
        return apply(ops.DIVIDE, self, other) if isinstance(other, Node) else self * (1 / other)

    def __rtruediv__(self, other: float) -> Value:
        return apply(ops.DIVIDE, other, self)

    def __neg__(self) -> Value:
        return self * -1.0

    __radd__ = __add__
    __rmul__ = __mul__


Value = Node | float


def is_zero(value: Value) -> bool:
    return not isinstance(value, Node) and value == 0


def nodes_in(values: Iterable[Value]) -> list[Node]:
    return [value for value in values if isinstance(value, Node)]


def node_for(op: Op, *args: Value, detail: Any = None) -> Node:
    """The node for `op(*args)`: the same one each time."""
    operands, key = nodes_in(args), (op, args, detail)
    derived = max(operands, key=_serial).derived if operands else {}
    return derived.get(key) or derived.setdefault(key, Node(op, args, detail))


def apply(op: Op, *args: Value) -> Value:
    """`op(*args)`, simplified where the table knows how."""
    simpler = op.simplify(*args) if op.simplify else None
    return node_for(op, *args) if simpler is None else simpler


def given(key: Hashable, size: int) -> Node:
    """An input, `[batch, size]`, that each run supplies under `key`."""
    return Node(ops.GIVEN, detail=(key, size))


def stored(tensor: Tensor) -> Node:
    """A contiguous tensor that outlives the run, such as a weight. It is read in place."""
    node = Node(ops.STORED, detail=tensor)
    node.destination = node
    return node


def stored_leaf(node: Node) -> Node | None:
    """The stored tensor in which a leaf's value lies, if any."""
    in_place = not node.args and node.destination and node.destination.op is ops.STORED
    return node.destination if in_place else None


def sample_weight() -> Node:
    """`1 / batch` for each sample, and 0 for the samples that a runner pads the batch with."""
    return Node(ops.SAMPLE_WEIGHT)


def broadcast(value: Value, size: int) -> Node:
    """`value` with a full row for each sample."""
    if isinstance(value, Node) and value.extent == (size, True):
        return value
    return node_for(ops.COPY, value, detail=ops.each(size))


def sum_neurons(value: Value, size: int) -> Value:
    """One number for each sample."""
    return 0.0 if is_zero(value) else node_for(ops.SUM_NEURONS, broadcast(value, size))


def max_neurons(value: Value, size: int) -> Value:
    return node_for(ops.MAX_NEURONS, broadcast(value, size)) if isinstance(value, Node) else value


def sum_samples(value: Value, size: int) -> Value:
    """One number for each neuron. Multiply by `sample_weight()` first, to leave out padding."""
    return 0.0 if is_zero(value) else node_for(ops.SUM_SAMPLES, broadcast(value, size))


def if_less(left: Value, right: Value, then: Value, otherwise: Value) -> Value:
    """`then` where `left < right`; `otherwise` elsewhere, and where either is NaN."""
    return apply(ops.IF_LESS, left, right, then, otherwise)


def where(flag: Value, then: Value, otherwise: Value) -> Value:
    """Choose by a flag of 0 or 1."""
    return if_less(0.5, flag, then, otherwise)


maximum = partial(apply, ops.MAXIMUM)
minimum = partial(apply, ops.MINIMUM)
absolute = partial(apply, ops.ABSOLUTE)
sqrt = partial(apply, ops.SQRT)
exp = partial(apply, ops.EXP)
log = partial(apply, ops.LOG)
tanh = partial(apply, ops.TANH)
erf = partial(apply, ops.ERF)
