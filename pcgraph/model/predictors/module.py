"""An edge whose prediction comes from a `torch.nn.Module`, a user's own or a built-in one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pcgraph.errors import UsageError
from pcgraph.model.module_calls import ModuleCalls, converted
from pcgraph.model.modules import MODULES
from pcgraph.model.predictors.predictor import Draws, Nodes, Predictor
from pcgraph.plan.nodes import Node, Value
from pcgraph.topology import Edge, Topology
from pcgraph.topology.options import PLUGINS


class Module(Predictor):
    """Its weights are the module's parameters, as they are."""

    linear = False

    def __init__(
        self, edge: Edge, topology: Topology, seed: int, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__(edge, topology)
        factory = MODULES.get(edge.connect) or PLUGINS["module"][edge.connect]
        shapes = [group.known_shape for group in (*self.sources, self.target)]
        self._calls = ModuleCalls.build(factory, edge, shapes, seed, dtype, **dict(edge.options))
        self.module, self.draws = self._calls.module, self._calls.draws
        self.shapes = {name: tuple(weight.shape) for name, weight in self.named_parameters()}

    def predict(self, weights: Nodes, activities: Nodes) -> Value:
        return self._calls.predict(weights, activities)

    def by_activity(self, weights: Nodes, activities: Nodes, dE_dmu: Node, source: int) -> Value:
        return self._calls.gradients(weights, activities, dE_dmu, slice(len(weights), None))[source]

    def by_weight(self, weights: Nodes, activities: Nodes, dE_dmu: Node, weight: int) -> Value:
        return self._calls.gradients(weights, activities, dE_dmu, slice(len(weights)))[weight]

    def in_training(self, draws: Draws) -> Self:
        seed = draws.seed(self.edge) if self.draws else 0.0
        return self._variant(_calls=replace(self._calls, training=True, seed=seed))

    def move_buffers(self, weights: Nodes, activities: Nodes, allowed: Value) -> Value:
        return self._calls.move_buffers(weights, activities, allowed)

    def module_tensors(self) -> dict[str, Tensor]:
        saved = {k: v for k, v in self.module.state_dict().items() if isinstance(v, Tensor)}
        return {k: torch.view_as_real(v) if v.is_complex() else v for k, v in saved.items()}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        return super()._apply(partial(converted, fn), recurse)

    def decays(self, weight: int) -> bool:
        """Gains and biases do not."""
        return self.weights[weight].ndim > 1

    def initialise(self, draw: Callable[[int], np.ndarray]) -> None:
        """The module keeps its own first weights, unless `init` is given for its matrices."""
        if self.edge.init is not None:
            matrices = [weight.detach() for weight in self.weights if weight.ndim > 1]
            sizes = [matrix.numel() for matrix in matrices]
            parts = torch.from_numpy(draw(sum(sizes))).split(sizes)
            for matrix, part in zip(matrices, parts, strict=True):
                matrix.copy_(part.view(matrix.shape))

    def get_weight(self) -> Tensor:
        if len(self.weights) != 1:
            raise UsageError(
                f"{self.edge.name} has {len(self.weights)} weights, not one; reach them through "
                "net.get_module(source, target)"
            )
        return self.weights[0].data.clone()
