"""The matrix products that edges are made of, as nodes. A matrix is `[target, source]`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from pcgraph.plan.nodes import Node, Value, apply

Shape = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Rows:
    """Compressed sparse rows: row `r` has the columns `columns[starts[r]:starts[r + 1]]`."""

    shape: Shape
    starts: Tensor
    columns: Tensor

    def __hash__(self) -> int:
        return id(self.columns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rows) and self.columns is other.columns


def _rounded(operand: Node, shape: Shape | None, axis: int, part: range | None = None) -> Node:
    """`operand` in bfloat16, cut down to `part` along the `axis` that a product sums over."""
    size = operand.size
    if part is not None:
        size = len(part) * (shape[1 - axis] if shape else 1)
    return apply("bfloat16", operand, size=size, detail=(shape, axis, part))


def product(
    matrix: Node,
    shape: Shape,
    x: Node,
    *,
    transposed: bool = False,
    rounded: bool = False,
    rows: range | None = None,
    columns: range | None = None,
) -> Value:
    """`matrix @ x` for each sample, or `matrix.T @ x`.

    Entries of the matrix outside `rows` and `columns` count as zeros, and cost nothing.
    """
    rows = range(shape[0]) if rows is None else rows
    columns = range(shape[1]) if columns is None else columns
    outputs, terms = (columns, rows) if transposed else (rows, columns)
    if not (outputs and terms):
        return 0.0
    if rounded:
        matrix, x = _rounded(matrix, shape, int(not transposed), terms), _rounded(x, None, 0, terms)
        shape = (len(terms), shape[1]) if transposed else (shape[0], len(terms))
        terms = range(len(terms))
    detail = (shape, transposed, outputs, terms)
    return apply("product", matrix, x, size=shape[transposed], detail=detail)


def outer(left: Node, right: Node, *, rounded: bool = False) -> Node:
    """The sum over samples of `left[:, None] * right[None, :]`."""
    shape = (left.size, right.size)
    right = apply("by_sample", right, batched=False)
    if rounded:
        left, right = _rounded(left, None, 1), _rounded(right, None, 0)
    return apply("outer", left, right, size=shape[0] * shape[1], batched=False, detail=shape)


def gram(left: Node, right: Node, rows: int, *, rounded: bool = False) -> Node:
    """`left.T @ right`, of two matrices with as many `rows`."""
    shape = (left.size // rows, right.size // rows)
    if rounded:
        left, right = _rounded(left, (rows, shape[0]), 0), _rounded(right, (rows, shape[1]), 0)
    return apply("gram", left, right, size=shape[0] * shape[1], detail=shape)


def sparse_product(values: Node, rows: Rows, x: Node) -> Node:
    return apply("sparse_product", values, x, size=rows.shape[0], detail=rows)


def sparse_outer(rows: Rows, left: Node, right: Node) -> Node:
    """The entries of `outer(left, right)` that `rows` has."""
    return apply("sparse_outer", left, right, size=len(rows.columns), batched=False, detail=rows)


def take(values: Node, order: Tensor) -> Node:
    return apply("take", values, size=len(order), detail=order)


def call(function: Callable[..., Tensor], *args: Value, size: int, batched: bool) -> Node:
    """Any function of tensors: `[batch, size]` where batched, and flat otherwise.

    It may neither change its operands nor keep them.
    """
    return apply("call", *args, size=size, batched=batched, detail=function)


def call_for_object(function: Callable[..., Any], *args: Value) -> Node:
    """As `call`, but the result may be any object. It stays in Python, for other calls to read."""
    return apply("held", *args, size=1, batched=False, detail=function)


held = call_for_object
