"""Matrix products on PyTorch's kernels. The only file that calls a private operator."""

import warnings
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from pcgraph.plan.products import Rows, Shape

# Below this many multiplications, oneDNN's set-up costs more than it saves.
_SMALLEST_FOR_ONEDNN = 2_000_000


def _onednn_linear(x: Tensor, weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")


@cache
def _onednn_works() -> bool:
    x = torch.arange(6, dtype=torch.float32).view(2, 3)
    try:
        return torch.equal(_onednn_linear(x, x), x @ x.T)
    except (AttributeError, RuntimeError):
        return False


def _is_packed(matrix: Tensor) -> bool:
    return matrix.is_contiguous() or matrix.T.is_contiguous()


def linear(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight.T`. On AMD processors oneDNN is twice as fast as the MKL behind `torch.mm`."""
    if x.dtype == torch.bfloat16:
        return (x @ weight.T).float()
    large = x.numel() * len(weight) >= _SMALLEST_FOR_ONEDNN
    if large and x.is_cpu and x.dtype == torch.float32 and _onednn_works():
        # Given a slice of a matrix, oneDNN falls back on a loop that is hundreds of times slower.
        return _onednn_linear(*(m if _is_packed(m) else m.contiguous() for m in (x, weight)))
    return x @ weight.T


def rounded(how: tuple[Shape | None, int, range | None], operand: Tensor) -> Tensor:
    shape, axis, part = how
    if part is not None and shape is not None:
        return operand.view(shape).narrow(axis, part.start, len(part)).bfloat16().flatten()
    return (operand if part is None else operand[:, part.start : part.stop]).bfloat16()


def product(how: tuple[Shape, bool, range, range], matrix: Tensor, x: Tensor) -> Tensor:
    shape, transposed, outputs, terms = how
    matrix = matrix.view(shape).T if transposed else matrix.view(shape)
    size, width = matrix.shape
    if len(terms) < width:
        x, matrix = x[:, terms.start : terms.stop], matrix[:, terms.start : terms.stop]
    if len(outputs) == size:
        return linear(x, matrix)
    part = linear(x, matrix[outputs.start : outputs.stop])
    return functional.pad(part, (outputs.start, size - outputs.stop))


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
    return sampled.values()
