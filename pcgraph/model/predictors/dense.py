"""An edge stored as a whole matrix, with zeros where it is pruned."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pcgraph.model.predictors.matrix import Matrix
from pcgraph.model.predictors.predictor import Nodes
from pcgraph.plan.nodes import Node, Value, stored
from pcgraph.plan.products import outer, product
from pcgraph.topology import Pattern


class Dense(Matrix):
    _mask: Tensor | None = None  # 1 at the connections, unless all exist
    _rounded = False
    _block: Mapping[str, Any] = {}

    def connect(self, pattern: Pattern) -> None:
        super().connect(pattern)
        self._mask = None if pattern.complete else torch.from_numpy(pattern.dense()).to(self.weight)
        self._regular = pattern if pattern.keys is None else None

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Where the weight goes, by `to` or the like, the mask follows."""
        super()._apply(fn, recurse)
        if self._mask is not None and not self.weight.is_meta:
            self._mask = self._mask.to(self.weight)
        return self

    def multiply(self, weight: Node, x: Node, *, transposed: bool) -> Value:
        how = {"transposed": transposed, "rounded": self._rounded, **self._block}
        return product(weight, self.shape, x, **how)

    def outer(self, left: Node, right: Node) -> Value:
        gradient = outer(left, right, rounded=self._rounded)
        return gradient if self._mask is None else gradient * stored(self._mask)

    def in_bfloat16(self) -> Self:
        return self._variant(_rounded=True)

    def block(self, rows: range, columns: range) -> Self:
        return self._variant(_block={"rows": rows, "columns": columns})

    def as_matrix(self, weights: Nodes) -> Node:
        return weights[0]

    def pattern(self) -> Pattern:
        if self._regular or self._mask is None:
            return self._regular or Pattern(self.shape)
        return Pattern(self.shape, np.flatnonzero(self._mask.numpy(force=True)))

    def values(self) -> Tensor:
        if self._mask is None:
            return self.weight.data.flatten()
        # NumPy selects by a mask several times as fast as torch, and builds no index.
        values = self.weight.numpy(force=True)[self._mask.numpy(force=True) > 0]
        return torch.from_numpy(values).to(self.weight.device)

    def set_values(self, values: Tensor) -> None:
        if self._mask is None:
            super().set_values(values)
        else:
            self.weight.data.masked_scatter_(self._mask > 0, values.to(self.weight))

    def zero_pruned(self, tensor: Tensor) -> None:
        if self._mask is not None:
            tensor.view(self.shape).masked_fill_(self._mask == 0, 0)
