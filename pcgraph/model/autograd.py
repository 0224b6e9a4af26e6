"""Derivatives of users' own functions."""

from collections.abc import Callable
from math import prod

import torch
from torch import Tensor

from pcgraph.errors import UsageError

Function = Callable[..., Tensor]


def shaped_as(result: object, shape: tuple[int, ...], plugin: str) -> Tensor:
    if not isinstance(result, Tensor) or result.numel() != prod(shape):
        found = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise UsageError(f"the plug-in '{plugin}' must give a tensor of {list(shape)}, not {found}")
    return result.reshape(shape)


def derivative(function: Function, by: int, signal: Tensor | None, *operands: Tensor) -> Tensor:
    """Of the sum of `signal * function(*operands)`, by one of the operands."""
    with torch.enable_grad():
        copies = [operand.clone().requires_grad_(i == by) for i, operand in enumerate(operands)]
        result = function(*copies)
        if not result.requires_grad:
            return torch.zeros_like(operands[by])
        signal = torch.ones_like(result) if signal is None else signal
        return torch.autograd.grad(result, copies[by], signal, materialize_grads=True)[0]
