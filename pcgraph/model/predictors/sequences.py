"""The built-in modules of a transformer, as operations of the plan, which needs no autograd.

The module holds the weights, and its `forward` is what these nodes compute.
"""

from math import prod
from typing import cast

from pcgraph.model import modules
from pcgraph.model.predictors.module import Module
from pcgraph.model.predictors.predictor import Nodes
from pcgraph.plan import ops
from pcgraph.plan.nodes import Node, Value, node_for, sum_samples
from pcgraph.plan.sequences import Heads, Rowwise


class Pointwise(Module):
    def predict(self, weights: Nodes, activities: Nodes) -> Value:
        return self._product(weights, 0, activities[0])

    def by_activity(self, weights: Nodes, activities: Nodes, dE_dmu: Node, source: int) -> Value:
        return self._product(weights, 0, dE_dmu, transposed=True)

    def by_weight(self, weights: Nodes, activities: Nodes, dE_dmu: Node, weight: int) -> Value:
        return node_for(ops.ROW_OUTER, dE_dmu, activities[0], detail=self._matrix(0))

    def _matrix(self, weight: int, *, transposed: bool = False) -> Rowwise:
        rows, columns = list(self.shapes.values())[weight]
        return Rowwise(prod(self.target.known_shape[:-1]), (rows, columns), transposed)

    def _product(self, weights: Nodes, weight: int, x: Node, *, transposed: bool = False) -> Node:
        how = self._matrix(weight, transposed=transposed)
        return node_for(ops.ROW_PRODUCT, weights[weight], x, detail=how)


class Embedding(Pointwise):
    """The second weight has the vector of each position."""

    def predict(self, weights: Nodes, activities: Nodes) -> Value:
        return super().predict(weights, activities) + weights[1]

    def by_weight(self, weights: Nodes, activities: Nodes, dE_dmu: Node, weight: int) -> Value:
        if weight:
            return sum_samples(dE_dmu, dE_dmu.size)
        return super().by_weight(weights, activities, dE_dmu, weight)


class Attention(Pointwise):
    """The first weight makes the queries, keys and values, and the second mixes what was read."""

    def predict(self, weights: Nodes, activities: Nodes) -> Value:
        return self._product(weights, 1, self._attend(ops.ATTEND, weights, activities))

    def by_activity(self, weights: Nodes, activities: Nodes, dE_dmu: Node, source: int) -> Value:
        return super().by_activity(weights, activities, self._back(weights, activities, dE_dmu), 0)

    def by_weight(self, weights: Nodes, activities: Nodes, dE_dmu: Node, weight: int) -> Value:
        if weight:
            read = self._attend(ops.ATTEND, weights, activities)
            return node_for(ops.ROW_OUTER, dE_dmu, read, detail=self._matrix(1))
        return super().by_weight(weights, activities, self._back(weights, activities, dE_dmu), 0)

    def _back(self, weights: Nodes, activities: Nodes, dE_dmu: Node) -> Node:
        """The derivative by the queries, keys and values."""
        by_read = self._product(weights, 1, dE_dmu, transposed=True)
        return self._attend(ops.ATTEND_BACK, weights, activities, by_read)

    def _attend(self, op: ops.Op, weights: Nodes, activities: Nodes, *more: Node) -> Node:
        (positions, width), module = self.target.known_shape, cast(modules.Attention, self.module)
        how = Heads(positions, module.heads, width // module.heads, module.causal)
        return node_for(op, self._product(weights, 0, activities[0]), *more, detail=how)


IN_THE_PLAN = {"pointwise": Pointwise, "embedding": Embedding, "attention": Attention}
