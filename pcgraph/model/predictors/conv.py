"""A convolution, pooled or not, or its transpose. Images and kernels keep their channels last."""

from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from pcgraph.model.predictors.predictor import Nodes, Predictor
from pcgraph.plan import ops
from pcgraph.plan.images import Pooling, Sliding, as_images, as_rows
from pcgraph.plan.nodes import Node, Value, broadcast, is_zero, node_for
from pcgraph.topology import Edge, Topology
from pcgraph.topology.convolution import Convolution

# With 1 or 3 channels, converting the images costs what bfloat16 saves. With 16 it pays.
_FEWEST_CHANNELS_TO_ROUND = 8


class Conv(Predictor):
    """A transposed edge has no maxima to go back to, so it is the transpose of average pooling.

    With a `lender`, it runs that convolution's kernel the other way.
    """

    _rounded = False
    _anchor: Value | None = None

    def __init__(self, edge: Edge, topology: Topology, lender: Conv | None = None) -> None:
        super().__init__(edge, topology, lender)
        self.geometry: Convolution
        if lender is None:
            shapes = self.sources[0].known_shape, self.target.known_shape
            self.geometry = Convolution.of(edge, *shapes)
            self.add_weight(self.geometry.weight_shape)
        else:
            self.geometry = replace(lender.geometry, transposed=not lender.geometry.transposed)
        way = self.geometry
        self.linear = edge.pool != "max" or way.transposed
        self._pooling = Pooling((*way.convolved, way.coarse[2]), way.pool_size)
        coarse, mean = (way.coarse, way.pool_size) if self.linear else (self._pooling.fine, (1, 1))
        self._sliding = Sliding(way.fine, coarse, way.kernel, way.stride, way.padding, mean)

    def predict(self, weights: Nodes, activities: Nodes) -> Value:
        if self.linear:
            transposed = self.geometry.transposed
            return self._convolve(weights[0], activities[0], transposed, self._rounded)
        return node_for(ops.PICK, *self._contest(*weights, *activities), detail=self._pooling)

    def by_activity(self, weights: Nodes, activities: Nodes, dE_dmu: Node, source: int) -> Value:
        errors = self._unpooled(dE_dmu, *weights, *activities)
        return self._convolve(weights[0], errors, not self.geometry.transposed, self._rounded)

    def by_weight(self, weights: Nodes, activities: Nodes, dE_dmu: Node, weight: int) -> Value:
        pair = self._unpooled(dE_dmu, *weights, *activities), activities[0]
        coarse, fine = reversed(pair) if self.geometry.transposed else pair
        how = self._sliding._replace(rounded=self._rounded)
        return node_for(ops.CORRELATE, coarse, fine, detail=how)

    def _convolve(self, weight: Node, x: Node, transposed: bool, rounded: bool) -> Node:
        how = self._sliding._replace(transposed=transposed, rounded=rounded)
        filters = node_for(ops.FILTERS, weight, detail=how)
        return node_for(ops.CONVOLVE, filters, x, weight, detail=how)

    def _contest(self, weight: Node, f: Node) -> tuple[Value, Node]:
        """What max pooling is given, and where its maxima are.

        Only the change from the anchor is rounded, or rounding would choose other maxima.
        """
        first = f if self._anchor is None else broadcast(self._anchor, f.size)
        images: Value = self._convolve(weight, first, transposed=False, rounded=False)
        if not is_zero(change := f - first):
            images += self._convolve(weight, broadcast(change, f.size), False, self._rounded)
        return images, node_for(ops.WINNERS, images, detail=self._pooling)

    def _unpooled(self, dE_dmu: Node, weight: Node, f: Node) -> Node:
        if self.linear:
            return dE_dmu
        return node_for(ops.SPREAD, dE_dmu, self._contest(weight, f)[1], detail=self._pooling)

    def in_bfloat16(self) -> Self | None:
        few = self.geometry.fine[2] < _FEWEST_CHANNELS_TO_ROUND
        return None if few else self._variant(_rounded=True)

    def around(self, activities: tuple[Value, ...]) -> Self:
        return self._variant(_anchor=activities[0]) if self._rounded else self

    def ends(self) -> tuple[Tensor, Tensor]:
        """The target and the source channel of each entry, which broadcast to the weight."""
        way = self.geometry
        coarse = torch.arange(way.coarse[2]).view(-1, 1, 1, 1)
        fine = torch.arange(way.fine[2]).view(1, 1, 1, -1)
        return (fine, coarse) if way.transposed else (coarse, fine)

    def get_weight(self) -> Tensor:
        """The kernel, as torch's `conv2d` and `conv_transpose2d` take it."""
        return as_images(self.weight.data, self.geometry.weight_shape[1:]).clone()

    def set_weight(self, weight: Tensor) -> None:
        self.set_values(as_rows(weight).flatten())
