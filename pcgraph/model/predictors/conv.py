"""A convolution, pooled or not, or its transpose. Images and kernels keep their channels last."""

from dataclasses import replace
from math import prod
from typing import Self

from torch import Tensor
from torch.nn import functional, grad

from pcgraph.model.predictors.predictor import Nodes, Predictor
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.products import call, call_for_object
from pcgraph.topology import Edge, Topology
from pcgraph.topology.convolution import Convolution

Maxima = tuple[Tensor, Tensor]  # the largest of each window, and where it was
# With 1 or 3 channels, converting the images costs what bfloat16 saves. With 16 it pays.
_FEWEST_CHANNELS_TO_ROUND = 8


def _images(rows: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A view with the axes in torch's order: channels, height, width."""
    return rows.reshape(-1, *shape).permute(0, 3, 1, 2)


def _rows(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).flatten(1)


def _largest(maxima: Maxima) -> Tensor:
    return _rows(maxima[0])


class Conv(Predictor):
    """A transposed edge has no maxima to go back to, so it is the transpose of average pooling.

    With a `lender`, it runs that convolution's kernel the other way.
    """

    _rounded = False

    def __init__(self, edge: Edge, topology: Topology, lender: "Conv | None" = None) -> None:
        super().__init__(edge, topology, lender)
        self.geometry: Convolution
        if lender is None:
            shapes = self.sources[0].known_shape, self.target.known_shape
            self.geometry = Convolution.of(edge, *shapes)
            self.add_weight(self.geometry.weight_shape)
        else:
            self.geometry = replace(lender.geometry, transposed=not lender.geometry.transposed)
        self.linear = edge.pool != "max" or self.geometry.transposed
        self._steps = self.geometry.stride, self.geometry.padding

    def predict(self, weights: Nodes, activities: Nodes) -> Value:
        size = self.target.size
        if self.geometry.transposed:
            unpooled = call_for_object(self._unpooled, *activities)
            return call(self._refined, *weights, unpooled, size=size, batched=True)
        if self.linear:
            return call(self._coarsened, *weights, *activities, size=size, batched=True)
        maxima = call_for_object(self._maxima, *weights, *activities)
        return call(_largest, maxima, size=size, batched=True)

    def by_activity(self, weights: Nodes, activities: Nodes, dE_dmu: Node, source: int) -> Value:
        size = self.sources[0].size
        if self.geometry.transposed:
            return call(self._coarsened, *weights, dE_dmu, size=size, batched=True)
        unpooled = self._before_pooling(weights[0], dE_dmu, activities[0])
        return call(self._refined, *weights, unpooled, size=size, batched=True)

    def by_weight(self, weights: Nodes, activities: Nodes, dE_dmu: Node, weight: int) -> Value:
        coarse, fine = (
            (activities[0], dE_dmu) if self.geometry.transposed else (dE_dmu, activities[0])
        )
        unpooled = self._before_pooling(weights[0], coarse, fine)
        return call(self._correlated, unpooled, fine, size=self.count, batched=False)

    def in_bfloat16(self) -> Self | None:
        if self.geometry.fine[2] < _FEWEST_CHANNELS_TO_ROUND:
            return None
        # The maxima stay exact, and so are the same nodes as in the unrounded prediction.
        return self._variant(_rounded=True, _maxima=self._maxima)

    def _operands(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return (a.bfloat16(), b.bfloat16()) if self._rounded else (a, b)

    def _before_pooling(self, weight: Node, coarse: Node, fine: Node) -> Node:
        maxima = [] if self.linear else [call_for_object(self._maxima, weight, fine)]
        return call_for_object(self._unpooled, coarse, *maxima)

    def _kernel(self, weight: Tensor) -> Tensor:
        return _images(weight, self.geometry.weight_shape[1:])

    def _convolved(self, weight: Tensor, fine: Tensor) -> Tensor:
        operands = self._operands(_images(fine, self.geometry.fine), self._kernel(weight))
        return functional.conv2d(*operands, None, *self._steps).to(fine.dtype)

    def _maxima(self, weight: Tensor, fine: Tensor) -> Maxima:
        images = self._convolved(weight, fine)
        return functional.max_pool2d(images, self.geometry.pool_size, return_indices=True)

    def _coarsened(self, weight: Tensor, fine: Tensor) -> Tensor:
        images = self._convolved(weight, fine)
        pool = self.geometry.pool_size
        return _rows(functional.avg_pool2d(images, pool) if self.edge.pool else images)

    def _unpooled(self, coarse: Tensor, maxima: Maxima | None = None) -> Tensor:
        """Each value where its maximum was, or else divided evenly over its window."""
        pool, (height, width) = self.geometry.pool_size, self.geometry.convolved
        images = _images(coarse, self.geometry.coarse)
        if maxima:
            return functional.max_unpool2d(images, maxima[1], pool, output_size=(height, width))
        if not self.edge.pool:
            return images.clone()
        images = functional.interpolate(images / prod(pool), scale_factor=pool)
        return functional.pad(images, (0, width % pool[1], 0, height % pool[0]))

    def _refined(self, weight: Tensor, unpooled: Tensor) -> Tensor:
        geometry = self.geometry
        axes = zip(geometry.fine, geometry.kernel, *self._steps, strict=False)
        left_over = [(n + 2 * padding - kernel) % stride for n, kernel, stride, padding in axes]
        operands = self._operands(unpooled, self._kernel(weight))
        images = functional.conv_transpose2d(*operands, None, *self._steps, left_over)
        return _rows(images).to(weight.dtype)

    def _correlated(self, unpooled: Tensor, fine: Tensor) -> Tensor:
        images, unpooled = self._operands(_images(fine, self.geometry.fine), unpooled)
        kernel = grad.conv2d_weight(images, self._kernel(self.weight).shape, unpooled, *self._steps)
        return _rows(kernel).ravel().to(fine.dtype)

    def get_weight(self) -> Tensor:
        """The kernel, as torch's `conv2d` and `conv_transpose2d` take it."""
        return self._kernel(self.weight.data).clone()

    def set_weight(self, weight: Tensor) -> None:
        self.set_values(_rows(weight).flatten())
