"""An edge stored as compressed rows. Its weights and gradients are vectors of its connections."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pcgraph.model.predictors.matrix import Matrix
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.products import Rows, sparse_outer, sparse_product, take
from pcgraph.topology import Pattern

# A matrix for the kernels, and where each of its entries is in `weight`; None if in that order.
Indices = tuple[Rows, Tensor | None]


class Sparse(Matrix):
    _positions: np.ndarray | None = None  # of a block's entries in `weight`

    def connect(self, pattern: Pattern) -> None:
        super().connect(pattern)
        self._starts, self._columns = (part.astype(np.int32) for part in pattern.csr())
        self._on_device: dict[tuple[bool, torch.device], Indices] = {}

    def _layout(self, pattern: Pattern) -> tuple[int, ...]:
        return (pattern.count,)

    def _numbered(self) -> Any:
        """A SciPy matrix whose entries are their own positions in `weight`."""
        import scipy.sparse  # slow to import, and needed only for a transpose or a block

        whole = self._positions is None
        positions = np.arange(self.count, dtype=np.int32) if whole else self._positions
        return scipy.sparse.csr_array((positions, self._columns, self._starts), shape=self.shape)

    def _indices(self, *, transposed: bool = False) -> Indices:
        key = transposed, self.weight.device
        if key not in self._on_device:
            shape, parts = self.shape, [self._starts, self._columns, self._positions]
            if transposed:
                matrix = self._numbered().tocsc()
                shape, parts = (shape[1], shape[0]), [matrix.indptr, matrix.indices, matrix.data]
            starts, columns, *order = (
                torch.from_numpy(part).to(key[1], torch.int32) for part in parts if part is not None
            )
            self._on_device[key] = Rows(shape, starts, columns), next(iter(order), None)
        return self._on_device[key]

    def multiply(self, weight: Node, x: Node, *, transposed: bool) -> Value:
        if self.empty:
            return 0.0
        rows, order = self._indices(transposed=transposed)
        return self._product(weight if order is None else take(weight, order), rows, x)

    def _product(self, values: Node, rows: Rows, x: Node) -> Value:
        return sparse_product(values, rows, x)

    def outer(self, left: Node, right: Node) -> Value:
        return sparse_outer(self._indices()[0], left, right)

    def block(self, rows: range, columns: range) -> Self:
        part = self._numbered()[rows.start : rows.stop, columns.start : columns.stop]
        return self._variant(
            _starts=np.pad(part.indptr, (rows.start, self.shape[0] - rows.stop), "edge"),
            _columns=part.indices + columns.start,
            _positions=part.data,
            _count=part.nnz,
            _on_device={},
        )

    def ends(self) -> tuple[Tensor, Tensor]:
        targets, sources = np.divmod(self.keys(), self.shape[1])
        return torch.from_numpy(targets), torch.from_numpy(sources)

    def pattern(self) -> Pattern:
        rows = np.repeat(np.arange(self.shape[0]), np.diff(self._starts))
        return Pattern(self.shape, rows * self.shape[1] + self._columns)

    def values(self) -> Tensor:
        return self.weight.data
