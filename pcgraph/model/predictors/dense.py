"""An edge stored as a whole matrix, with zeros where it is pruned."""

import numpy as np
import torch
from torch import Tensor

from pcgraph.model.predictors.link import Link
from pcgraph.plan.nodes import Node, Value, stored
from pcgraph.plan.products import outer, product
from pcgraph.topology import Edge, Group, Pattern


class Dense(Link):
    mask: Tensor | None
    rounds = True

    def __init__(self, edge: Edge, source: Group, target: Group, pattern: Pattern) -> None:
        super().__init__(edge, source, target, pattern)
        self._allocate(*self.shape)
        mask = None if pattern.complete else torch.from_numpy(pattern.dense()).float()
        self.register_buffer("mask", mask)
        self._regular = pattern if pattern.keys is None else None

    def predict(self, weight: Node, activity: Node, rounded: bool) -> Value:
        return product(weight, self.shape, activity, rounded=rounded)

    def predict_from(self, neurons: range, weight: Node, activity: Node) -> Value:
        """The share of some source `neurons` in the prediction."""
        return product(weight, self.shape, activity, columns=neurons) if neurons else 0.0

    def send_back_to(self, neurons: range, weight: Node, error: Node) -> Value:
        """`W' error` at some source `neurons`, and 0 at the others."""
        return product(weight, self.shape, error, transposed=True, columns=neurons)

    def send_back(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        return product(weight, self.shape, error, transposed=True, rounded=rounded)

    def gradient(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        gradient = outer(error, activity, rounded=rounded)
        return gradient if self.mask is None else gradient * stored(self.mask)

    def pattern(self) -> Pattern:
        if self._regular or self.mask is None:
            return self._regular or Pattern(self.shape)
        return Pattern(self.shape, np.flatnonzero(self.mask.cpu().numpy()))

    def values(self) -> Tensor:
        if self.mask is None:
            return super().values()
        # NumPy selects by a mask several times as fast as torch, and builds no index.
        return torch.from_numpy(self.weight.cpu().numpy()[self.mask.cpu().numpy() > 0]).to(
            self.weight
        )

    def set_values(self, values: Tensor) -> None:
        if self.mask is None:
            super().set_values(values)
        else:
            self.weight.masked_scatter_(self.mask > 0, values.to(self.weight))
