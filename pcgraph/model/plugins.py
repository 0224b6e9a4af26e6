"""Users' own functions behind the engine's interfaces, with derivatives by autograd."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod

import torch
from torch import Tensor

from pcgraph.errors import UsageError
from pcgraph.model.activations import Activation
from pcgraph.model.losses import Activated, Comparison
from pcgraph.model.predictors import Link
from pcgraph.plan.nodes import Node, Value, spread, sum_neurons
from pcgraph.plan.products import call
from pcgraph.topology import Edge, Group, Pattern
from pcgraph.topology.options import PLUGINS

Function = Callable[..., Tensor]


def _shaped_as(result: object, shape: tuple[int, ...], name: str) -> Tensor:
    if not isinstance(result, Tensor) or result.numel() != prod(shape):
        found = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise UsageError(f"the plug-in '{name}' must give a tensor of {list(shape)}, not {found}")
    return result.reshape(shape)


def _each_number(name: str, function: Function) -> Function:
    return lambda *operands: _shaped_as(function(*operands), operands[0].shape, name)


def _derivative(function: Function, by: int, signal: Tensor | None, *operands: Tensor) -> Tensor:
    """Of the sum of `signal * function(*operands)`, by one of the operands."""
    with torch.inference_mode(False), torch.enable_grad():
        copies = [operand.clone().requires_grad_(i == by) for i, operand in enumerate(operands)]
        result = function(*copies)
        if not result.requires_grad:
            return torch.zeros_like(operands[by])
        signal = torch.ones_like(result) if signal is None else signal
        return torch.autograd.grad(result, copies[by], signal, materialize_grads=True)[0]


def own_activation(name: str) -> Activation:
    def on_values(function: Function) -> Callable[[Value], Value]:
        def applied(x: Value) -> Value:
            if isinstance(x, Node):
                return call(function, x, size=x.size, batched=x.batched)
            return float(function(torch.tensor([x], dtype=torch.float64)))

        return applied

    plugin = PLUGINS["activation"][name]
    function = _each_number(name, plugin.function)
    slope = partial(_derivative, function, 0, None)
    return Activation(on_values(function), on_values(slope), plugin.steepest)


@dataclass
class OwnLoss(Activated):
    name: str
    gaussian = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._energy = _each_number(self.name, PLUGINS["loss"][self.name])
        self._by_x, self._by_mu = (partial(_derivative, self._energy, i, None) for i in (0, 1))

    def _weighted(self, function: Function, at: Comparison) -> Value:
        operands = (spread(each, at.size) for each in (at.x, self.prediction(at.drive, at.size)))
        return call(function, *operands, size=at.size, batched=True) * at.precision

    def energy(self, at: Comparison) -> Value:
        return sum_neurons(self._weighted(self._energy, at), at.size)

    def push(self, at: Comparison) -> Value:
        return self._weighted(self._by_x, at)

    def pull(self, at: Comparison) -> Value:
        return self.through(-self._weighted(self._by_mu, at), at.drive, at.size)


class OwnLink(Link):
    linear = False

    def __init__(self, edge: Edge, source: Group, target: Group, shape: tuple[int, ...]) -> None:
        super().__init__(edge, source, target, Pattern((target.size, source.size)))
        self._allocate(*shape)
        self.count = self.weight.numel()

    def _predict(self, weight: Tensor, activity: Tensor) -> Tensor:
        name, images = self.edge.connect, activity.reshape(-1, *self.source.known_shape)
        result = PLUGINS["connect"][name].predict(weight.view(self.weight.shape), images)
        return _shaped_as(result, (len(images), self.shape[0]), name)

    def _by_weight(self, error: Tensor, weight: Tensor, activity: Tensor) -> Tensor:
        return _derivative(self._predict, 0, error, weight, activity)

    def _by_activity(self, error: Tensor, weight: Tensor, activity: Tensor) -> Tensor:
        return _derivative(self._predict, 1, error, weight, activity)

    def predict(self, weight: Node, activity: Node, rounded: bool) -> Value:
        return call(self._predict, weight, activity, size=self.shape[0], batched=True)

    def send_back(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        return call(self._by_activity, error, weight, activity, size=self.shape[1], batched=True)

    def gradient(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        return call(self._by_weight, error, weight, activity, size=self.count, batched=False)

    @property
    def matrix_shape(self) -> tuple[int, ...]:
        return tuple(self.weight.shape)

    def matrix(self) -> Tensor:
        return self.weight.detach().clone()

    def set_matrix(self, matrix: Tensor) -> None:
        self.weight.copy_(matrix)
