"""An edge stored as compressed rows. Its weights and gradients are vectors of its connections."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pcgraph.model.predictors.link import Link
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.products import Rows, sparse_outer, sparse_product, take
from pcgraph.topology import Edge, Group, Pattern


class Sparse(Link):
    starts: Tensor
    columns: Tensor

    def __init__(self, edge: Edge, source: Group, target: Group, pattern: Pattern) -> None:
        super().__init__(edge, source, target, pattern)
        self._allocate(pattern.count)
        starts, columns = (torch.from_numpy(part.astype(np.int32)) for part in pattern.csr())
        # Not in `state_dict`: the kernels trust these indices, so nothing may load over them.
        self.register_buffer("starts", starts, persistent=False)
        self.register_buffer("columns", columns, persistent=False)

    @cached_property
    def _transposed(self) -> tuple[Tensor, Tensor, Tensor]:
        """Starts, columns, and where each entry is in `weight`. Only free sources need it."""
        import scipy.sparse  # slow to import, and dense networks never need it

        positions = np.arange(len(self.columns), dtype=np.int32)
        indices = self.columns.cpu().numpy(), self.starts.cpu().numpy()
        matrix = scipy.sparse.csr_array((positions, *indices), shape=self.shape).tocsc()
        starts, columns = (
            part.astype(np.int32, copy=False) for part in (matrix.indptr, matrix.indices)
        )
        return torch.from_numpy(starts), torch.from_numpy(columns), torch.from_numpy(matrix.data)

    def _multiply(self, values: Node, rows: Rows, x: Node) -> Value:
        return sparse_product(values, rows, x)

    def predict(self, weight: Node, activity: Node, rounded: bool) -> Value:
        return self._multiply(weight, Rows(self.shape, self.starts, self.columns), activity)

    def send_back(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        if self._transposed[0].device != self.starts.device:
            self.__dict__["_transposed"] = tuple(t.to(self.starts.device) for t in self._transposed)
        starts, columns, order = self._transposed
        return self._multiply(take(weight, order), Rows(self.shape[::-1], starts, columns), error)

    def gradient(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        return sparse_outer(Rows(self.shape, self.starts, self.columns), error, activity)

    def pattern(self) -> Pattern:
        rows = np.repeat(np.arange(self.shape[0]), np.diff(self.starts.cpu().numpy()))
        return Pattern(self.shape, rows * self.shape[1] + self.columns.cpu().numpy())
