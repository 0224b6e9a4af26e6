"""Operations on a row of channels at each position, and their PyTorch forms."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pcgraph.plan import matrices

EPSILON = 1e-5
"""What a layer norm adds to the variance."""


class Rowwise(NamedTuple):
    """One matrix, `[target, source]`, for the row at each of the `positions`."""

    positions: int
    shape: matrices.Shape
    transposed: bool = False

    @property
    def sizes(self) -> tuple[int, int]:
        """Of the result and of the operand."""
        return self.positions * self.shape[self.transposed], self.positions * self.shape[
            not self.transposed
        ]


class Heads(NamedTuple):
    """Attention reads `[position, 3, head, depth]`, its queries, keys and values."""

    positions: int
    heads: int
    depth: int
    causal: bool

    @property
    def size(self) -> int:
        return self.positions * self.heads * self.depth


def _linear(x: Tensor, weight: Tensor) -> Tensor:
    large = len(x) * weight.numel() >= matrices.SMALLEST_FOR_ONEDNN
    if large and x.is_cpu and x.dtype == torch.float32 and matrices.has_onednn():
        return matrices.by_onednn(x, weight)
    return functional.linear(x, weight)


def row_product(how: Rowwise, weight: Tensor, x: Tensor) -> Tensor:
    matrix = weight.view(how.shape).T if how.transposed else weight.view(how.shape)
    return _linear(x.reshape(-1, matrix.shape[1]), matrix).view(len(x), -1)


def row_outer(how: Rowwise, left: Tensor, right: Tensor) -> Tensor:
    return (left.reshape(-1, how.shape[0]).T @ right.reshape(-1, how.shape[1])).view(-1)


def normalise(channels: int, x: Tensor) -> Tensor:
    return functional.layer_norm(x.reshape(-1, channels), [channels], eps=EPSILON).view(x.shape)


def normalise_back(channels: int, x: Tensor, by_result: Tensor) -> Tensor:
    rows, by_rows = x.reshape(-1, channels), by_result.reshape(-1, channels)
    y, _, scale = torch.native_layer_norm(rows, [channels], None, None, EPSILON)
    along_y = (by_rows * y).mean(1, keepdim=True)
    across = (by_rows - by_rows.mean(1, keepdim=True)).addcmul_(y, along_y, value=-1)
    return across.mul_(scale).view(x.shape)


def attend(how: Heads, x: Tensor) -> Tensor:
    parts = x.reshape(len(x), how.positions, 3, how.heads, how.depth).permute(2, 0, 3, 1, 4)
    queries, keys, values = parts.unbind()
    read = functional.scaled_dot_product_attention(queries, keys, values, is_causal=how.causal)
    return read.transpose(1, 2).reshape(len(x), -1)


def attend_back(how: Heads, x: Tensor, by_result: Tensor) -> Tensor:
    with torch.enable_grad():
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(attend(how, leaf), leaf, by_result)[0].contiguous()
