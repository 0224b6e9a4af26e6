"""An edge whose matrix is the transpose of another's."""

from torch import Tensor

from pcgraph.model.predictors.link import Link
from pcgraph.plan.nodes import Node, Value
from pcgraph.topology import Edge, Pattern


class Tied(Link):
    """Its `weight` is the lender's, and so are the order of its `values` and its gradient's."""

    def __init__(self, edge: Edge, lender: Link) -> None:
        super().__init__(edge, lender.target, lender.source, Pattern(lender.shape[::-1]))
        self.lender, self.weight = lender, lender.weight
        self.empty, self.rounds = lender.empty, lender.rounds

    def predict(self, weight: Node, activity: Node, rounded: bool) -> Value:
        return self.lender.send_back(weight, activity, activity, rounded)

    def send_back(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        return self.lender.predict(weight, error, rounded)

    def gradient(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        return self.lender.gradient(weight, activity, error, rounded)

    def pattern(self) -> Pattern:
        return self.lender.pattern().transposed()

    def values(self) -> Tensor:
        return self.lender.values()

    def set_values(self, values: Tensor) -> None:
        self.lender.set_values(values)

    def matrix(self) -> Tensor:
        return self.lender.matrix().T.contiguous()

    def set_matrix(self, matrix: Tensor) -> None:
        self.lender.set_matrix(matrix.T)
