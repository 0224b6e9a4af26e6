"""An edge whose matrix is the transpose of another's."""

from typing import Self

from torch import Tensor

from pcgraph.model.predictors.matrix import Matrix
from pcgraph.model.predictors.predictor import Nodes
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.products import call
from pcgraph.topology import Pattern


class Tied(Matrix):
    """Its `values` and its gradient are in the order of the lender's."""

    lender: Matrix

    def multiply(self, weight: Node, x: Node, *, transposed: bool) -> Value:
        return self.lender.multiply(weight, x, transposed=not transposed)

    def outer(self, left: Node, right: Node) -> Value:
        return self.lender.outer(right, left)

    def in_bfloat16(self) -> Self | None:
        lender = self.lender.in_bfloat16()
        return None if lender is None else self._variant(lender=lender)

    def block(self, rows: range, columns: range) -> Self | None:
        lender = self.lender.block(columns, rows)
        return None if lender is None else self._variant(lender=lender)

    def as_matrix(self, weights: Nodes) -> Node | None:
        matrix = self.lender.as_matrix(weights)
        return matrix and call(self._transposed, matrix, size=matrix.size, batched=False)

    def _transposed(self, matrix: Tensor) -> Tensor:
        return matrix.view(self.lender.shape).T.flatten()

    def ends(self) -> tuple[Tensor, Tensor]:
        return self.lender.ends()[::-1]

    def pattern(self) -> Pattern:
        return self.lender.pattern().transposed()

    def values(self) -> Tensor:
        return self.lender.values()

    def set_values(self, values: Tensor) -> None:
        self.lender.set_values(values)

    def get_weight(self) -> Tensor:
        return self.lender.get_weight().T.contiguous()

    def set_weight(self, weight: Tensor) -> None:
        self.lender.set_weight(weight.T)
