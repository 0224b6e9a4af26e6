"""Optimizers, as expressions that the plan fuses into one pass over each weight."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from pcgraph.errors import UsageError
from pcgraph.learning import gradients
from pcgraph.learning.muon import orthogonalised
from pcgraph.learning.settings import TrainSettings
from pcgraph.model.constraints import Constraint
from pcgraph.model.graph import EnergyGraph
from pcgraph.model.predictors import Predictor
from pcgraph.model.state import State
from pcgraph.plan.nodes import Node, Value, absolute, if_less, sqrt, stored, where
from pcgraph.plan.program import Carry
from pcgraph.topology.order import shortcuts

_SQUARE_DECAY = 0.999
_LARGEST_WEIGHT = 1e30
# An error that is always zero, as at a blank pixel, would raise its precision for ever.
_LARGEST_LOG_PRECISION = 14.0


def buffer(buffers: dict[str, Tensor], name: str, size: int, like: Tensor) -> Node:
    """The node of a named tensor that lasts from batch to batch, and begins as zeros."""
    buffers[name] = buffers[name].to(like) if name in buffers else like.new_zeros(size)
    if buffers[name].shape != (size,):
        raise UsageError(
            f"the optimizer's '{name}' belongs to another network, backend or set of connections; "
            "make a new Trainer"
        )
    return stored(buffers[name])


@dataclass
class Trained:
    name: str
    gradients: list[Callable[[State], Value]]  # tied weights have several, which add up
    lr_scale: float = 1.0
    decay: float = 0.0
    owner: Predictor | None = None
    by_muon: bool = False
    limit: float = _LARGEST_WEIGHT
    uses: Value = 1.0  # 0 where a lesion has cut it, so that not even decay or momentum moves it
    constraint: Constraint | None = None

    def gradient(self, states: Sequence[State]) -> Value:
        """The mean over `states`."""
        parts = (gradient(state) for gradient in self.gradients for state in states)
        return sum(parts, 0.0) / len(states)

    def permitted(self, old: Value, new: Value) -> Value:
        """What becomes of an optimizer's `new` values."""
        new = if_less(0.0, self.uses, new, old)
        new = if_less(absolute(new), self.limit, new, old)
        return self.constraint.in_plan(new) if self.constraint else new


def _suits_muon(owner: Predictor | None, weight: Tensor) -> bool:
    """A matrix or a kernel into a latent group. Muon would fill in a pruned connection."""
    if owner is None or owner.target.sensory or weight.ndim < 2:
        return False
    return owner.count == sum(each.numel() for each in owner.weights)


def trained_parameters(graph: EnergyGraph, settings: TrainSettings) -> dict[Tensor, Trained]:
    slowed = shortcuts(graph.topology) if settings.shortcut_lr_scale != 1 else ()
    trained: dict[Tensor, Trained] = {}
    for term in graph.terms:
        for p in term.predictors:
            for number, weight in enumerate(() if p.edge.residual or p.empty else p.weights):
                name = f"{p.edge.name}/{number}" if number else p.edge.name
                owner = (p.core.lender or p.core) if number < len(p.core.weights) else None
                decay = settings.weight_decay * p.decays(number)
                by_muon = settings.optimizer == "muon" and _suits_muon(owner, weight)
                first = Trained(name, [], 0.0, decay, owner, by_muon, uses=0.0)
                entry = trained.setdefault(weight, first)
                entry.gradients.append(partial(gradients.by_weight, term, p, number))
                entry.constraint = graph.circuit.constraints.get(weight)
                entry.uses += graph.uses(p, number)
                usual = settings.shortcut_lr_scale if p.edge in slowed else 1.0
                own = usual if p.edge.lr_scale is None else p.edge.lr_scale
                entry.lr_scale = max(entry.lr_scale, own)
        if term.bias is not None:
            trained[term.bias] = Trained(term.label, [partial(gradients.by_bias, term)])
        if term.log_precision is not None:
            name, gradient = f"precision/{term.label}", partial(gradients.by_log_precision, term)
            trained[term.log_precision] = Trained(name, [gradient], limit=_LARGEST_LOG_PRECISION)
    return {tensor: entry for tensor, entry in trained.items() if entry.lr_scale}


class Optimizer:
    """`sgd` and `adam` add the decay to the gradient, unlike the others. Only edges decay."""

    def __init__(
        self,
        settings: TrainSettings,
        graph: EnergyGraph,
        frozen: Collection[Tensor],
        buffers: dict[str, Tensor],
        lr: Value,
    ) -> None:
        self._settings, self._lr, trained = settings, lr, trained_parameters(graph, settings)
        self._trained = {weight: entry for weight, entry in trained.items() if weight not in frozen}
        self._adaptive, like = settings.optimizer != "sgd", graph.circuit.like
        moments = ["mean", "square"] if self._adaptive else ["mean"] if settings.momentum else []
        self._leaves: dict[Any, Node] = {}
        for weight, entry in self._trained.items():
            self._leaves[weight] = graph.weights[weight]
            for moment in moments[:1] if entry.by_muon else moments:
                name = f"{moment}/{entry.name}"
                self._leaves[moment, weight] = buffer(buffers, name, weight.numel(), like)
                if entry.owner:  # a moment of earlier connections could revive a pruned weight
                    entry.owner.zero_pruned(buffers[name])
        # Adam's averages begin at zero, so it divides them by an average of ones. A weight that
        # has sat out some steps needs its own.
        self._filled: dict[Tensor, str] = {}
        for weight, entry in trained.items() if self._adaptive else ():
            for moment in moments:
                shared = buffer(buffers, f"{moment}/filled", 1, like).detail
                if weight in frozen:
                    buffers.setdefault(f"{moment}/filled/{entry.name}", shared.clone())
                    continue
                own = f"{moment}/filled/{entry.name}" in buffers
                filled = self._filled[weight] = f"filled/{entry.name}" if own else "filled"
                self._leaves[moment, filled] = buffer(buffers, f"{moment}/{filled}", 1, like)
        self.carry: Carry = dict(self._leaves)

    def step(self, carry: Carry, states: Sequence[State], allowed: Value) -> Carry:
        """Follow the mean gradients of `states` if `allowed` is 1; else change nothing."""
        following: Carry = {}

        def keep(key: Any, value: Value) -> None:
            following[key] = chosen = where(allowed, value, carry[key])
            if isinstance(chosen, Node) and chosen is not carry[key]:
                chosen.destination = self._leaves[key]

        def average(moment: str, weight: Tensor | str, latest: Value) -> Value:
            decay = self._settings.momentum if moment == "mean" else _SQUARE_DECAY
            rate = 1 - decay if self._adaptive else 1.0
            value = carry[moment, weight] * decay + latest * rate
            keep((moment, weight), value)
            return following[moment, weight]

        scales = {
            filled: [1.0 / average(moment, filled, 1.0) for moment in ("mean", "square")]
            for filled in dict.fromkeys(self._filled.values())
        }
        for weight, entry in self._trained.items():
            old, lr, decay = carry[weight], self._lr * entry.lr_scale, entry.decay
            decoupled = decay if self._settings.optimizer in ("adamw", "muon") else 0.0
            mean_scale, square_scale = scales[self._filled[weight]] if scales else (1.0, 1.0)
            rate, kept = lr * mean_scale, 1.0 - lr * decoupled
            direction = entry.gradient(states) + old * (decay - decoupled)
            if entry.by_muon:
                mean = average("mean", weight, direction)
                ahead = direction + (mean - direction) * self._settings.momentum  # as Nesterov's
                direction, rate = orthogonalised(ahead, weight), lr
            elif self._adaptive:
                mean = average("mean", weight, direction)
                square = average("square", weight, direction * direction)
                direction = mean / (sqrt(square * square_scale) + self._settings.eps)
            elif self._settings.momentum:
                direction = average("mean", weight, direction)
            keep(weight, entry.permitted(old, old * kept - direction * rate))
        return following

    def updates(self, carry: Mapping[Any, Value]) -> dict[Node, Value]:
        return {leaf: carry[key] for key, leaf in self._leaves.items()}
