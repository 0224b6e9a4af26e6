"""A convolution, pooled or not, or its transpose. Images and kernels keep their channels last."""

from dataclasses import replace
from math import prod

from torch import Tensor
from torch.nn import functional, grad

from pcgraph.model.predictors.link import Link
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.products import call, held
from pcgraph.topology import Edge, Group, Pattern
from pcgraph.topology.convolution import Convolution

Maxima = tuple[Tensor, Tensor]  # the largest of each window, and where it was


def _images(rows: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A view with the axes in torch's order: channels, height, width."""
    return rows.reshape(-1, *shape).permute(0, 3, 1, 2)


def _rows(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).flatten(1)


def _largest(maxima: Maxima) -> Tensor:
    return _rows(maxima[0])


class Conv(Link):
    """A transposed edge has no maxima to go back to, so it is the transpose of average pooling.

    With a `lender`, it runs that convolution's kernel the other way.
    """

    def __init__(
        self, edge: Edge, source: Group, target: Group, lender: "Conv | None" = None
    ) -> None:
        super().__init__(edge, source, target, Pattern((target.size, source.size)))
        self.geometry: Convolution
        if lender is None:
            self.geometry = Convolution.of(edge, source.known_shape, target.known_shape)
            self._allocate(*self.geometry.weight_shape)
        else:
            self.geometry = replace(lender.geometry, transposed=not lender.geometry.transposed)
            self.weight = lender.weight
        geometry, self.count = self.geometry, self.weight.numel()
        self.linear = edge.pool != "max" or geometry.transposed
        self._steps = geometry.stride, geometry.padding
        fans = (
            self.count / geometry.coarse[2],
            self.count / geometry.fine[2] / prod(geometry.stride),
        )
        self.fans = fans[::-1] if geometry.transposed else fans

    def predict(self, weight: Node, activity: Node, rounded: bool) -> Value:
        size = self.shape[0]
        if self.geometry.transposed:
            unpooled = held(self._unpooled, activity)
            return call(self._refined, weight, unpooled, size=size, batched=True)
        if self.linear:
            return call(self._coarsened, weight, activity, size=size, batched=True)
        return call(_largest, held(self._maxima, weight, activity), size=size, batched=True)

    def send_back(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        if self.geometry.transposed:
            return call(self._coarsened, weight, error, size=self.shape[1], batched=True)
        unpooled = self._before_pooling(weight, error, activity)
        return call(self._refined, weight, unpooled, size=self.shape[1], batched=True)

    def gradient(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        coarse, fine = (activity, error) if self.geometry.transposed else (error, activity)
        unpooled = self._before_pooling(weight, coarse, fine)
        return call(self._correlated, unpooled, fine, size=self.count, batched=False)

    def _before_pooling(self, weight: Node, coarse: Node, fine: Node) -> Node:
        maxima = [] if self.linear else [held(self._maxima, weight, fine)]
        return held(self._unpooled, coarse, *maxima)

    def _kernel(self, weight: Tensor) -> Tensor:
        return _images(weight, self.geometry.weight_shape[1:])

    def _convolved(self, weight: Tensor, fine: Tensor) -> Tensor:
        images = _images(fine, self.geometry.fine)
        return functional.conv2d(images, self._kernel(weight), None, *self._steps)

    def _maxima(self, weight: Tensor, fine: Tensor) -> Maxima:
        images = self._convolved(weight, fine)
        return functional.max_pool2d(images, self.geometry.pool_size, return_indices=True)

    def _coarsened(self, weight: Tensor, fine: Tensor) -> Tensor:
        images = self._convolved(weight, fine)
        pool = self.geometry.pool_size
        return _rows(functional.avg_pool2d(images, pool) if self.edge.pool else images)

    def _unpooled(self, coarse: Tensor, maxima: Maxima | None = None) -> Tensor:
        """Each value where its maximum was, or else shared out over its window."""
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
        kernel = self._kernel(weight)
        return _rows(functional.conv_transpose2d(unpooled, kernel, None, *self._steps, left_over))

    def _correlated(self, unpooled: Tensor, fine: Tensor) -> Tensor:
        images = _images(fine, self.geometry.fine)
        return _rows(grad.conv2d_weight(images, self.matrix_shape, unpooled, *self._steps)).ravel()

    @property
    def matrix_shape(self) -> tuple[int, ...]:
        return tuple(self._kernel(self.weight).shape)

    def matrix(self) -> Tensor:
        """The kernel, as torch's `conv2d` and `conv_transpose2d` take it."""
        return self._kernel(self.weight.detach()).clone()

    def set_matrix(self, matrix: Tensor) -> None:
        self.set_values(_rows(matrix).contiguous())
