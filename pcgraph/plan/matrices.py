"""How matrices are described, and their products in PyTorch. A matrix is `[target, source]`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

Shape = tuple[int, int]

# Below this many multiplications, oneDNN's set-up costs more than it saves.
SMALLEST_FOR_ONEDNN = 1_000_000
# For an outer product it first transposes a copy of the left operand, which must also pay.
NARROWEST_OUTER_FOR_ONEDNN = 192


class Product(NamedTuple):
    """The results at `outputs` are sums over `terms`. The other results are 0."""

    shape: Shape
    transposed: bool
    outputs: range
    terms: range


class Rounding(NamedTuple):
    """For a product that sums along `axis`, over `terms` or else over everything."""

    shape: Shape | None  # of a matrix; None for a batch
    axis: int
    terms: range | None = None

    def size(self, whole: int) -> int:
        across = self.shape[1 - self.axis] if self.shape else 1
        return whole if self.terms is None else len(self.terms) * across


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


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


@cache
def has_onednn() -> bool:
    x = torch.arange(6, dtype=torch.float32, device="cpu").view(2, 3)
    try:
        return torch.equal(_onednn_linear(x, x), x @ x.T)
    except AttributeError, RuntimeError:
        return False


def packed(matrix: Tensor) -> Tensor:
    """Given a slice of a matrix, oneDNN falls back on a loop that is hundreds of times slower."""
    return matrix if matrix.is_contiguous() or matrix.t().is_contiguous() else matrix.contiguous()


def by_onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """On AMD processors oneDNN is twice as fast as the MKL behind `functional.linear`."""
    return _onednn_linear(x.contiguous(), weight, bias)


def in_bfloat16(x: Tensor, weight: Tensor) -> Tensor:
    return functional.linear(x, weight).float()


def rounded(how: Rounding, operand: Tensor) -> Tensor:
    if how.terms is None:
        return operand.bfloat16()
    if how.shape is None:
        return operand[:, how.terms.start : how.terms.stop].bfloat16()
    part = operand.view(how.shape).narrow(how.axis, how.terms.start, len(how.terms))
    return part.bfloat16().flatten()


def outer(linear: Callable[..., Tensor], left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`, flat, by one of the forms of `x @ weight.T`."""
    if linear is functional.linear:
        return torch.mm(left.t(), right).view(-1)
    return linear(left.t(), packed(right).t()).view(-1)


def sparse_product(rows: Rows, values: Tensor, x: Tensor) -> Tensor:
    # A weighted bag of rows is the same product as CSR's, and about three times as fast.
    return functional.embedding_bag(
        rows.columns,
        x.T.contiguous(),
        rows.starts,
        mode="sum",
        per_sample_weights=values,
        include_last_offset=True,
    ).T


def sparse_outer(rows: Rows, left: Tensor, right: Tensor) -> Tensor:
    zeros = left.new_zeros(len(rows.columns))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR is in beta"
        pattern = torch.sparse_csr_tensor(
            rows.starts, rows.columns, zeros, rows.shape, check_invariants=False
        )
    sampled = torch.sparse.sampled_addmm(pattern, left.T.contiguous(), right.T.contiguous().T)
    return sampled.values().clone()  # Inductor cannot take a view of a sparse tensor
