"""Activation functions, with their slopes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pcgraph.plan.nodes import Value, absolute, broadcast, erf, exp, if_less, maximum, minimum, tanh
from pcgraph.plan.products import call

_LEAK = 0.01


@dataclass(frozen=True)
class Activation:
    function: Callable[[Value], Value]
    slope: Callable[[Value], Value]
    steepest: float = 1.0


def top_k(base: Activation, fraction: float, size: int) -> Activation:
    """Only the `fraction` of neurons with the largest `x` fire, and any that tie with them."""
    count = max(1, round(fraction * size))
    if count == size:
        return base

    def threshold(x: Tensor) -> Tensor:
        if x.is_cpu:  # NumPy selects four times as fast
            return torch.from_numpy(np.partition(x.numpy(), -count)[:, [-count]])
        return x.kthvalue(size - count + 1, keepdim=True).values

    def firing(x: Value) -> Value:
        return if_less(x, call(threshold, broadcast(x, size), size=1, batched=True), 0.0, 1.0)

    return Activation(
        lambda x: firing(x) * base.function(x), lambda x: firing(x) * base.slope(x), base.steepest
    )


def _sigmoid(x: Value) -> Value:
    return 1.0 / (exp(-x) + 1.0)


def _normal_cdf(x: Value) -> Value:
    return erf(x * math.sqrt(0.5)) * 0.5 + 0.5


def _gelu_slope(x: Value) -> Value:
    return _normal_cdf(x) + x * exp(x * x * -0.5) / math.sqrt(2 * math.pi)


ACTIVATIONS = {
    "identity": Activation(lambda x: x, lambda x: 1.0),
    "relu": Activation(lambda x: maximum(x, 0.0), lambda x: if_less(0.0, x, 1.0, 0.0)),
    "leaky_relu": Activation(
        lambda x: maximum(x, x * _LEAK), lambda x: if_less(0.0, x, 1.0, _LEAK)
    ),
    "tanh": Activation(tanh, lambda x: 1.0 - tanh(x) * tanh(x)),
    "sigmoid": Activation(_sigmoid, lambda x: _sigmoid(x) * (1.0 - _sigmoid(x)), steepest=0.25),
    "gelu": Activation(lambda x: x * _normal_cdf(x), _gelu_slope, steepest=1.13),
    "hardtanh": Activation(
        lambda x: minimum(maximum(x, -1.0), 1.0), lambda x: if_less(absolute(x), 1.0, 1.0, 0.0)
    ),
}
