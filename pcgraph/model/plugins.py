"""Users' own activations and losses, with derivatives by autograd."""

from collections.abc import Callable
from functools import partial

import torch

from pcgraph.model.activations import Activation
from pcgraph.model.autograd import Function, derivative, shaped_as
from pcgraph.model.losses import Activated, Comparison
from pcgraph.plan.nodes import Node, Value, broadcast, sum_neurons, where
from pcgraph.plan.products import call
from pcgraph.topology import Group
from pcgraph.topology.options import PLUGINS


def _elementwise(name: str, function: Function) -> Function:
    return lambda *operands: shaped_as(function(*operands), operands[0].shape, name)


def plugin_activation(name: str) -> Activation:
    def on_values(function: Function) -> Callable[[Value], Value]:
        def applied(x: Value) -> Value:
            if isinstance(x, Node):
                return call(function, x, size=x.size, batched=x.batched)
            return float(function(torch.tensor([x], dtype=torch.float64)))

        return applied

    plugin = PLUGINS["activation"][name]
    function = _elementwise(name, plugin.function)
    slope = partial(derivative, function, 0, None)
    return Activation(on_values(function), on_values(slope), plugin.steepest)


class PluginLoss(Activated):
    gaussian = False

    def __init__(self, group: Group, activation: Activation, name: str) -> None:
        super().__init__(group, activation)
        self._energy = _elementwise(name, PLUGINS["loss"][name])
        self._by_x, self._by_prediction = (
            partial(derivative, self._energy, i, None) for i in (0, 1)
        )

    def _at(self, function: Function, at: Comparison) -> Value:
        operands = (broadcast(each, self.size) for each in (at.x, self.prediction(at.mu)))
        return where(at.counted, call(function, *operands, size=self.size, batched=True), 0.0)

    def E(self, at: Comparison) -> Value:
        return sum_neurons(self._at(self._energy, at) * at.precision, self.size)

    def minus_dE_dx(self, at: Comparison) -> Value:
        return self._at(self._by_x, at) * -at.precision

    def dE_dmu(self, at: Comparison) -> Value:
        return self.by_mu(self._at(self._by_prediction, at) * at.precision, at.mu)
