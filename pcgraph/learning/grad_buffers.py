"""Takes the optimizer's place in a plan: it keeps a rule's gradients, and moves no weight."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pcgraph.learning.optimizers import buffer, trained_parameters
from pcgraph.learning.settings import TrainSettings
from pcgraph.model.energy import E
from pcgraph.model.graph import EnergyGraph
from pcgraph.model.state import State
from pcgraph.plan import ops
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.program import Carry, assemble
from pcgraph.plan.runners import Runner


class GradBuffers:
    """Whoever moves the weights by these gradients calls `before_update` and `after_update`.

    If `concurrent`, that happens between the steps of the plan's loop.
    """

    def __init__(
        self,
        settings: TrainSettings,
        graph: EnergyGraph,
        frozen: Collection[Tensor],
        buffers: dict[str, Tensor],
        *,
        concurrent: bool,
    ) -> None:
        entries = trained_parameters(graph, settings).items()
        trained = {weight: entry for weight, entry in entries if weight not in frozen}
        self._graph, self._trained, self._buffers = graph, trained, buffers
        self._concurrent = concurrent
        self._leaves: dict[Any, Node] = {weight: graph.weights[weight] for weight in trained}
        self._leaves |= {("grad", w): self._buffer("grad", w) for w in trained}
        like = graph.circuit.like
        self._leaves |= {name: buffer(buffers, name, 1, like) for name in ("allowed", "energy")}
        self.carry: Carry = dict(self._leaves)

    def _buffer(self, role: str, weight: Tensor) -> Node:
        name = f"{role}/{self._trained[weight].name}"
        return buffer(self._buffers, name, weight.numel(), self._graph.circuit.like)

    def step(self, carry: Carry, states: Sequence[State], allowed: Value) -> Carry:
        energy = self._graph.batch_mean(E(states[0]) / states[0].nudge)
        values: Carry = {"allowed": allowed, "energy": energy}
        for weight, entry in self._trained.items():
            values["grad", weight] = entry.gradient(states)
            if self._concurrent:  # as if it changed here, so that each step reads it anew
                values[weight] = carry[weight]
        following = {key: carry[key] for key in self._leaves}
        for key, value in values.items():
            following[key] = copy = Node(ops.COPY, (value,), self._leaves[key].extent)
            copy.destination = self._leaves[key]
        return following

    def updates(self, carry: Mapping[Any, Value]) -> dict[Node, Value]:
        return {leaf: carry[key] for key, leaf in self._leaves.items()}

    @property
    def allowed(self) -> bool:
        """False if the rule rejected the batch."""
        return bool(self._leaves["allowed"].detail)

    @property
    def energy(self) -> Tensor:
        """The batch's mean."""
        return self._leaves["energy"].detail[0].clone()

    def fill_grads(self, *, copy: bool) -> None:
        """Without `copy`, the next run overwrites them. What does not learn gets None."""
        for weight in self._graph.weights:
            weight.grad = None
        for weight in self._trained:
            grad = self._leaves["grad", weight].detail.view(weight.shape)
            weight.grad = grad.clone() if copy else grad

    def before_update(self) -> None:
        for weight, old in self._old.items():
            old.detail.copy_(weight.data.view(-1))

    def undo_update(self) -> None:
        for weight, old in self._old.items():
            weight.data.copy_(old.detail.view(weight.shape))

    def after_update(self) -> None:
        """Hold the new weights to all that the built-in optimizers are held to."""
        for weight, entry in self._trained.items():
            planned = self._leaves[weight].detail
            if not weight.is_set_to(planned):  # as after `p.data = p.data - lr * p.grad`
                weight.data = planned.copy_(weight.data)
            if entry.owner:
                entry.owner.zero_pruned(planned)
        self._mending.run(0, 1, {})
        self._graph.circuit.note_update()

    @cached_property
    def _old(self) -> dict[Tensor, Node]:
        return {weight: self._buffer("old", weight) for weight in self._trained}

    @cached_property
    def _mending(self) -> Runner:
        updates = {}
        for weight, entry in self._trained.items():
            old, new = self._old[weight], self._leaves[weight]
            scaled = new if entry.lr_scale == 1 else old + (new - old) * entry.lr_scale
            updates[new] = entry.permitted(old, scaled)
        with torch.no_grad():
            return Runner(assemble({}, updates), 1, self._graph.circuit.like)
