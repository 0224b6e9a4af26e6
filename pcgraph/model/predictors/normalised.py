"""Another edge, with `norm=` or `dropout=`. That edge keeps its own kernels.

activities -> layer norm -> dropout -> the edge itself -> batch norm
"""

from dataclasses import replace
from typing import Self

from torch import Tensor

from pcgraph.model.module_calls import ModuleCalls
from pcgraph.model.modules import BatchNorm
from pcgraph.model.predictors.predictor import Draws, Nodes, Predictor
from pcgraph.plan import ops
from pcgraph.plan.nodes import Node, Value, broadcast, if_less, is_zero, node_for, sample_weight
from pcgraph.topology import Topology


class Normalised(Predictor):
    """Its weights are those of the `core`, and then a batch norm's gain and shift."""

    linear = False
    _used: Predictor
    _anchor: tuple[Value, ...] | None = None
    _rounded = False

    def __init__(self, core: Predictor, topology: Topology) -> None:
        super().__init__(edge := core.edge, topology)
        self.inner, self.draws = core, core.draws or edge.dropout > 0
        vars(self)["_used"] = core  # or in a plan, a variant of it, which is no submodule
        self._masks: tuple[Value, ...] = (1.0,) * len(self.sources)
        # The length of each source's rows, if they are normalised.
        self._rows = [g.known_shape[-1] for g in self.sources if edge.norm == "layer"]
        self._after: ModuleCalls | None = None
        if edge.norm == "batch":
            self._after = ModuleCalls.build(BatchNorm, edge, [self.target.known_shape] * 2, 0)
            self.norm = self._after.module
            self.shapes = {f"norm.{n}": tuple(w.shape) for n, w in self.norm.named_parameters()}

    @property
    def core(self) -> Predictor:
        return self.inner

    def _split(self, weights: Nodes) -> tuple[Nodes, Nodes]:
        count = len(weights) - len(self.shapes)
        return weights[:count], weights[count:]

    def _read(self, activities: tuple[Value, ...]) -> Nodes:
        """What the core is given."""
        rows = [broadcast(f, group.size) for f, group in zip(activities, self.sources, strict=True)]
        for number, length in enumerate(self._rows):
            rows[number] = node_for(ops.NORMALISE, rows[number], detail=length)
        return tuple(broadcast(f * m, f.size) for f, m in zip(rows, self._masks, strict=True))

    def _around(self) -> Predictor:
        return self._used if self._anchor is None else self._used.around(self._read(self._anchor))

    def _given(self, weights: Nodes, activities: Nodes) -> Node:
        """What the core gives. A rounded one multiplies the change from the anchor apart."""
        core, own, read = self._around(), self._split(weights)[0], self._read(activities)
        if self._anchor is None or not core.linear or read == self._read(self._anchor):
            return broadcast(core.predict(own, read), self.target.size)
        first = self._read(self._anchor)
        change = tuple(broadcast(f - f0, f.size) for f, f0 in zip(read, first, strict=True))
        return broadcast(core.predict(own, first) + core.predict(own, change), self.target.size)

    def predict(self, weights: Nodes, activities: Nodes) -> Value:
        given = self._given(weights, activities)
        return self._after.predict(self._split(weights)[1], (given,)) if self._after else given

    def _through_batch_norm(
        self, weights: Nodes, activities: Nodes, dE_dmu: Node, by: slice
    ) -> list[Node]:
        if self._after is None:
            return [dE_dmu]
        given = self._given(weights, activities)
        return self._after.gradients(self._split(weights)[1], (given,), dE_dmu, by)

    def by_activity(self, weights: Nodes, activities: Nodes, dE_dmu: Node, source: int) -> Value:
        (error,) = self._through_batch_norm(weights, activities, dE_dmu, slice(-1, None))
        own, read = self._split(weights)[0], self._read(activities)
        by_read = self._around().by_activity(own, read, error, source) * self._masks[source]
        if not self._rows:
            return by_read
        f = activities[source]
        return node_for(
            ops.NORMALISE_BACK, f, broadcast(by_read, f.size), detail=self._rows[source]
        )

    def by_weight(self, weights: Nodes, activities: Nodes, dE_dmu: Node, weight: int) -> Value:
        *by_norm, error = self._through_batch_norm(weights, activities, dE_dmu, slice(None))
        own = self._split(weights)[0]
        if weight >= len(own):
            return by_norm[weight - len(own)]
        if self._after:  # through the batch's statistics, an error reaches the padding too
            error = broadcast(if_less(0.0, sample_weight(), error, 0.0), error.size)
        return self._around().by_weight(own, self._read(activities), error, weight)

    def in_training(self, draws: Draws) -> Self:
        return self._variant(
            _used=self._used.in_training(draws),
            _masks=tuple(draws.mask(self.edge, group) for group in self.sources),
            _after=self._after and replace(self._after, training=True),
        )

    def move_buffers(self, weights: Nodes, activities: Nodes, allowed: Value) -> Value:
        own, norm = self._split(weights)
        moved = self._used.move_buffers(own, self._read(activities), allowed)
        if self._after is None:
            return moved
        return moved + self._after.move_buffers(norm, (self._given(weights, activities),), allowed)

    def in_bfloat16(self) -> Self | None:
        core = self._used.in_bfloat16()
        return None if core is None else self._variant(_used=core, _rounded=True)

    def around(self, activities: tuple[Value, ...]) -> Self:
        at_zero = all(map(is_zero, activities)) and self._used.linear
        return self._variant(_anchor=activities) if self._rounded and not at_zero else self

    @property
    def weights(self) -> tuple[Tensor, ...]:  # type: ignore[override]
        return *self.core.weights, *super().weights

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        return self.core.weight

    @property
    def empty(self) -> bool:
        return self.core.empty

    def module_tensors(self) -> dict[str, Tensor]:
        norm = self.norm.state_dict() if self._after else {}
        return self.core.module_tensors() | {f"#norm.{name}": each for name, each in norm.items()}

    def decays(self, weight: int) -> bool:
        return weight < len(self.core.weights) and self.core.decays(weight)
