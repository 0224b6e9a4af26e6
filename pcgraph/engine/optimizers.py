"""Optimizers, as expressions that the plan fuses into one pass over each weight."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor

from pcgraph.engine.circuit import Circuit
from pcgraph.engine.edges import Link
from pcgraph.engine.state import State
from pcgraph.engine.wiring import Term, Wiring
from pcgraph.errors import UsageError
from pcgraph.plan.nodes import Node, Value, absolute, if_less, sqrt, stored, where
from pcgraph.plan.program import Carry
from pcgraph.recipes import TrainSettings, lr_scales

_SQUARE_DECAY = 0.999
_LARGEST_WEIGHT = 1e30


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


class Optimizer:
    """`sgd` and `adam` add the decay to the gradient, unlike `adamw`. Biases never decay."""

    def __init__(self, settings: TrainSettings, wiring: Wiring, memory: Memory, lr: Value) -> None:
        self._settings, self._wiring, self._lr = settings, wiring, lr
        self._lr_scales = lr_scales(wiring.topology, settings)
        self._adaptive = settings.optimizer != "sgd"
        moments = ["mean", "square"] if self._adaptive else ["mean"] if settings.momentum else []
        self._leaves: dict[Any, Node] = {}
        for weight, term, link in self._trained():
            self._leaves[weight] = wiring.weights[weight]
            name = term.label if link is None else link.edge.name
            for moment in moments:
                self._leaves[moment, weight] = memory.leaf(f"{moment}/{name}", weight.numel())
        if self._adaptive:
            self._leaves.update({(m, None): memory.leaf(f"{m}/filled", 1) for m in moments})
        self.carry: Carry = dict(self._leaves)

    def _trained(self) -> Iterator[tuple[Tensor, Term, Link | None]]:
        for term in self._wiring.terms:
            for link in term.links:
                if self._lr_scales[link.edge] and not (link.edge.residual or link.empty):
                    yield link.weight, term, link
            if term.bias is not None:
                yield term.bias, term, None

    def step(self, carry: Carry, state: State, allowed: Value) -> Carry:
        """Follow the weight gradients of `state` if `allowed` is 1; else change nothing."""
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
        for weight, term, link in self._trained():
            old, lr = carry[weight], self._lr * (self._lr_scales[link.edge] if link else 1.0)
            decay = self._settings.weight_decay if link else 0.0
            decoupled = decay if self._settings.optimizer == "adamw" else 0.0
            rate, kept = lr * mean_scale if self._adaptive else lr, 1.0 - lr * decoupled
            direction = state.weight_gradient(term, link) + old * (decay - decoupled)
            if self._adaptive:
                mean = average("mean", weight, direction)
                square = average("square", weight, direction * direction)
                direction = mean / (sqrt(square * square_scale) + self._settings.eps)
            elif self._settings.momentum:
                direction = average("mean", weight, direction)
            new = old * kept - direction * rate
            keep(weight, if_less(absolute(new), _LARGEST_WEIGHT, new, old))
        return following

    def updates(self, carry: Mapping[Any, Value]) -> dict[Node, Value]:
        return {leaf: carry[key] for key, leaf in self._leaves.items()}
