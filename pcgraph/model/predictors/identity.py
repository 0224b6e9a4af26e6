"""A residual edge between whole groups."""

from pcgraph.model.predictors.predictor import Nodes, Predictor
from pcgraph.plan.nodes import Node, Value
from pcgraph.topology import Edge, Topology


class Identity(Predictor):
    def __init__(self, edge: Edge, topology: Topology, lender: None = None) -> None:
        super().__init__(edge, topology)
        self.add_weight((0,))  # so that every edge has a `weight`

    def predict(self, weights: Nodes, activities: Nodes) -> Value:
        return activities[0]

    def by_activity(self, weights: Nodes, activities: Nodes, dE_dmu: Node, source: int) -> Value:
        return dE_dmu

    def by_weight(self, weights: Nodes, activities: Nodes, dE_dmu: Node, weight: int) -> Value:
        return 0.0
