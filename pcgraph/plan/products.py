"""The matrix products that edges are made of, and calls of Python functions, as nodes."""

from collections.abc import Callable

from torch import Tensor

from pcgraph.errors import UsageError
from pcgraph.plan import ops
from pcgraph.plan.matrices import Product, Rounding, Shape
from pcgraph.plan.matrices import Rows as Rows
from pcgraph.plan.nodes import Node, Value, node_for


def _rounded(operand: Node, shape: Shape | None, axis: int, terms: range | None = None) -> Node:
    return node_for(ops.BFLOAT16, operand, detail=Rounding(shape, axis, terms))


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
    """`matrix @ x` for each sample, or `matrix.T @ x`. With `rounded`, both go in as bfloat16.

    Entries of the matrix outside `rows` and `columns` count as zeros, and cost nothing.
    """
    if matrix.op is ops.STORED and matrix.detail.ndim == 2 and matrix.detail.shape != shape:
        raise UsageError(f"a weight must have shape {list(shape)}, not {list(matrix.detail.shape)}")
    rows, columns = _within(rows, shape[0]), _within(columns, shape[1])
    outputs, terms = (columns, rows) if transposed else (rows, columns)
    if not (outputs and terms):
        return 0.0
    how = Product(shape, transposed, outputs, terms)
    whole = node_for(ops.PRODUCT, matrix, x, detail=how)  # checks the operands' sizes
    if not rounded:
        return whole
    matrix, x = _rounded(matrix, shape, int(not transposed), terms), _rounded(x, None, 0, terms)
    shape = (len(terms), shape[1]) if transposed else (shape[0], len(terms))
    return node_for(ops.PRODUCT, matrix, x, detail=how._replace(shape=shape, terms=range(x.size)))


def _within(part: range | None, size: int) -> range:
    return range(size) if part is None else range(size)[part.start : part.stop]


def outer(left: Node, right: Node, *, rounded: bool = False) -> Node:
    """The sum over samples of `left[:, None] * right[None, :]`."""
    right = node_for(ops.STACK, right)
    if rounded:
        left, right = _rounded(left, None, 1), _rounded(right, None, 0)
    return node_for(ops.OUTER, left, right, detail=(left.size, right.size))


def gram(left: Node, right: Node, rows: int, *, rounded: bool = False) -> Node:
    """`left.T @ right`, of two matrices that both have `rows` rows. Its `detail` is its shape."""
    shape = (left.size // rows, right.size // rows)
    if rounded:
        left, right = _rounded(left, (rows, shape[0]), 0), _rounded(right, (rows, shape[1]), 0)
    return node_for(ops.GRAM, left, right, detail=shape)


def sparse_product(values: Node, rows: Rows, x: Node) -> Node:
    return node_for(ops.SPARSE_PRODUCT, values, x, detail=rows)


def sparse_outer(rows: Rows, left: Node, right: Node) -> Node:
    """The entries of `outer(left, right)` that `rows` has."""
    return node_for(ops.SPARSE_OUTER, left, right, detail=rows)


def take(values: Node, order: Tensor) -> Node:
    """`values[order]`"""
    return node_for(ops.TAKE, values, detail=order)


def call(function: Callable[..., Tensor], *args: Value, size: int, batched: bool) -> Node:
    """Any function of tensors, which are `[batch, size]` if batched, and flat otherwise.

    It must neither change its operands nor keep them.
    """
    return node_for(ops.CALL, *args, detail=ops.Call(function, ops.Extent(size, batched)))


def call_for_object(function: Callable[..., object], *args: Value) -> Node:
    """As `call`, for a result that is no array. Only calls can read it."""
    return node_for(ops.OBJECT, *args, detail=function)
