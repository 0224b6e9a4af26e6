"""An edge that a user registered with `register_edge`. Autograd gives its derivatives."""

from torch import Tensor

from pcgraph.model.autograd import derivative, shaped_as
from pcgraph.model.predictors.predictor import Nodes, Predictor
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.products import call
from pcgraph.topology import Edge, Topology
from pcgraph.topology.options import PLUGINS


class Plugin(Predictor):
    linear = False

    def __init__(self, edge: Edge, topology: Topology, lender: None = None) -> None:
        super().__init__(edge, topology)
        self.add_weight(topology.weight_shape(edge))

    def _function(self, weight: Tensor, activity: Tensor) -> Tensor:
        name, images = self.edge.connect, activity.reshape(-1, *self.sources[0].known_shape)
        result = PLUGINS["connect"][name].predict(weight.view(self.weight.shape), images)
        return shaped_as(result, (len(images), self.target.size), name)

    def _by_weight(self, dE_dmu: Tensor, *operands: Tensor) -> Tensor:
        return derivative(self._function, 0, dE_dmu, *operands)

    def _by_activity(self, dE_dmu: Tensor, *operands: Tensor) -> Tensor:
        return derivative(self._function, 1, dE_dmu, *operands)

    def predict(self, weights: Nodes, activities: Nodes) -> Value:
        return call(self._function, *weights, *activities, size=self.target.size, batched=True)

    def by_activity(self, weights: Nodes, activities: Nodes, dE_dmu: Node, source: int) -> Value:
        size = activities[0].size
        return call(self._by_activity, dE_dmu, *weights, *activities, size=size, batched=True)

    def by_weight(self, weights: Nodes, activities: Nodes, dE_dmu: Node, weight: int) -> Value:
        return call(self._by_weight, dE_dmu, *weights, *activities, size=self.count, batched=False)
