"""Stand-ins for the calls that PyTorch does not vectorise well on a processor."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pcgraph.plan import ops

# For smaller arrays, their further calls cost more than they save.
SMALLEST = 4096
_MOST_THREADS_FOR_NUMPY = 4  # it has only one
_INTEGERS = {torch.float32: torch.int32, torch.float64: torch.int64}


def stand_in(op: ops.Op) -> Callable[..., Tensor] | None:
    if op is ops.TANH and torch.get_num_threads() <= _MOST_THREADS_FOR_NUMPY:
        return tanh
    return sqrt if op is ops.SQRT else None


def sqrt(x: Tensor, out: Tensor | None = None) -> Tensor:
    """MKL's is many times slower at 0 and near it, where much of Adam's mean square lies."""
    return torch.rsqrt(x, out=out).reciprocal_()


def tanh(x: Tensor, out: Tensor | None = None) -> Tensor:
    """On AMD processors, NumPy is ten times as fast as a thread of the MKL behind `torch.tanh`."""
    out = torch.empty_like(x) if out is None else out
    np.tanh(x.numpy(), out=out.numpy())
    return out


def is_less(left: Tensor, right: Tensor) -> bool:
    return left.item() < right.item()


def as_integers(flags: Tensor) -> Tensor:
    return flags.to(_INTEGERS[flags.dtype])


def where(flags: Tensor, then: Tensor, otherwise: Tensor, out: Tensor | None = None) -> Tensor:
    """`torch.where` takes a branch for each number. Arithmetic on the bits is as exact."""
    bits, base = flags.dtype, otherwise.view(flags.dtype)
    target = None if out is None else out.view(bits)
    return torch.addcmul(base, flags, then.view(bits) - base, out=target).view(then.dtype)


def if_within(x: Tensor, limit: float, otherwise: Tensor, out: Tensor | None = None) -> Tensor:
    """`x` where `|x| < limit`. One sum of squares usually shows that this is everywhere."""
    if x.dot(x).item() ** 0.5 < limit:
        return x.clone() if out is None else out.copy_(x)
    return torch.where(x.abs() < limit, x, otherwise, out=out)
