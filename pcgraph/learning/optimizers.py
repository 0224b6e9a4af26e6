"""Optimizers, as expressions that the plan fuses into one pass over each weight."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from pcgraph.defaults import TrainSettings, lr_scales
from pcgraph.errors import UsageError
from pcgraph.model.circuit import Circuit
from pcgraph.model.state import State
from pcgraph.model.wiring import Wiring
from pcgraph.plan.nodes import Node, Value, absolute, if_less, sqrt, stored, where
from pcgraph.plan.program import Carry

_SQUARE_DECAY = 0.999
_LARGEST_WEIGHT = 1e30
# An error that is always zero, as at a blank pixel, would raise its precision for ever.
_LARGEST_LOG_PRECISION = 14.0


class Memory:
    """What an optimizer keeps between batches: named tensors that begin as zeros."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self.tensors: dict[str, Tensor] = {}

    def leaf(self, name: str, size: int) -> Node:
        like = self._circuit.as_tensor([], name)
        self.tensors[name] = (
            self.tensors[name].to(like) if name in self.tensors else like.new_zeros(size)
        )
        if self.tensors[name].shape != (size,):
            raise UsageError(f"the optimizer's '{name}' was saved for another network or backend")
        return stored(self.tensors[name])


@dataclass
class _Trained:
    name: str
    gradients: list[Callable[[State], Value]]  # tied weights have several, which add up
    lr_scale: float = 1.0
    decay: float = 0.0
    limit: float = _LARGEST_WEIGHT


def _trained(wiring: Wiring, settings: TrainSettings) -> dict[Tensor, _Trained]:
    scales = lr_scales(wiring.topology, settings)
    trained: dict[Tensor, _Trained] = {}
    for term in wiring.terms:
        for link in term.links:
            if not (link.edge.residual or link.empty):
                first = _Trained(link.edge.name, [], 0.0, settings.weight_decay)
                entry = trained.setdefault(link.weight, first)
                entry.gradients.append(partial(State.weight_gradient, term=term, link=link))
                entry.lr_scale = max(entry.lr_scale, scales[link.edge])
        if term.bias is not None:
            gradient = partial(State.weight_gradient, term=term, link=None)
            trained[term.bias] = _Trained(term.label, [gradient])
        if term.log_precision is not None:
            name, gradient = f"precision/{term.label}", partial(State.precision_gradient, term=term)
            trained[term.log_precision] = _Trained(name, [gradient], limit=_LARGEST_LOG_PRECISION)
    return {tensor: entry for tensor, entry in trained.items() if entry.lr_scale}


class Optimizer:
    """`sgd` and `adam` add the decay to the gradient, unlike `adamw`. Only edges decay."""

    def __init__(self, settings: TrainSettings, wiring: Wiring, memory: Memory, lr: Value) -> None:
        self._settings, self._lr, self._trained = settings, lr, _trained(wiring, settings)
        self._adaptive = settings.optimizer != "sgd"
        moments = ["mean", "square"] if self._adaptive else ["mean"] if settings.momentum else []
        self._leaves: dict[Any, Node] = {}
        for weight, entry in self._trained.items():
            self._leaves[weight] = wiring.weights[weight]
            for moment in moments:
                self._leaves[moment, weight] = memory.leaf(f"{moment}/{entry.name}", weight.numel())
        if self._adaptive:
            self._leaves.update({(m, None): memory.leaf(f"{m}/filled", 1) for m in moments})
        self.carry: Carry = dict(self._leaves)

    def step(self, carry: Carry, states: Sequence[State], allowed: Value) -> Carry:
        """Follow the mean gradients of `states` if `allowed` is 1; else change nothing."""
        following: Carry = {}

        def keep(key: Any, value: Value) -> None:
            following[key] = chosen = where(allowed, value, carry[key])
            if isinstance(chosen, Node) and chosen is not carry[key]:
                chosen.home = self._leaves[key]

        def average(moment: str, weight: Tensor | None, news: Value) -> Value:
            decay = self._settings.momentum if moment == "mean" else _SQUARE_DECAY
            share = 1 - decay if self._adaptive else 1.0
            value = carry[moment, weight] * decay + news * share
            keep((moment, weight), value)
            return following[moment, weight]

        if self._adaptive:
            # Adam's averages begin at zero; an average of ones tells how full they are.
            mean_scale = 1.0 / average("mean", None, 1.0)
            square_scale = 1.0 / average("square", None, 1.0)
        for weight, entry in self._trained.items():
            old, lr, decay = carry[weight], self._lr * entry.lr_scale, entry.decay
            decoupled = decay if self._settings.optimizer == "adamw" else 0.0
            rate, kept = lr * mean_scale if self._adaptive else lr, 1.0 - lr * decoupled
            total = sum((gradient(state) for gradient in entry.gradients for state in states), 0.0)
            direction = total / len(states) + old * (decay - decoupled)
            if self._adaptive:
                mean = average("mean", weight, direction)
                square = average("square", weight, direction * direction)
                direction = mean / (sqrt(square * square_scale) + self._settings.eps)
            elif self._settings.momentum:
                direction = average("mean", weight, direction)
            new = old * kept - direction * rate
            keep(weight, if_less(absolute(new), entry.limit, new, old))
        return following

    def updates(self, carry: Mapping[Any, Value]) -> dict[Node, Value]:
        return {leaf: carry[key] for key, leaf in self._leaves.items()}
