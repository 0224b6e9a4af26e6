"""A residual edge between whole groups."""

import numpy as np
from torch import Tensor

from pcgraph.model.predictors.link import Link
from pcgraph.plan.nodes import Node, Value
from pcgraph.topology import Edge, Group, Pattern


class Identity(Link):
    def __init__(self, edge: Edge, source: Group, target: Group, pattern: Pattern) -> None:
        super().__init__(edge, source, target, pattern)
        self._allocate(0)

    def predict(self, weight: Node, activity: Node, rounded: bool) -> Value:
        return activity

    def send_back(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        return error

    def gradient(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        return 0.0

    def pattern(self) -> Pattern:
        return Pattern(self.shape, np.arange(self.shape[0]) * (self.shape[0] + 1))

    def values(self) -> Tensor:
        return self.weight.new_ones(self.shape[0])

    def set_values(self, values: Tensor) -> None:
        pass
