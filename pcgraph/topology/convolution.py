"""The geometry of a convolution between two images, each `[height, width, channels]`."""

from dataclasses import dataclass, replace

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.topology.parts import Edge, Span
from pcgraph.topology.regions import Shape

Pair = tuple[int, int]


@dataclass(frozen=True)
class Convolution:
    """It convolves and pools `fine` into `coarse`. If `transposed`, the edge runs the other way."""

    fine: Shape
    coarse: Shape
    kernel: Pair
    stride: Pair
    padding: Pair
    pool_size: Pair
    transposed: bool = False

    @staticmethod
    def of(edge: Edge, source: Shape, target: Shape) -> Convolution:
        """The shapes of the two ends tell whether it is transposed."""
        kernel = _pair(edge.kernel)
        usual = (kernel[0] - 1) // 2, (kernel[1] - 1) // 2
        forward = Convolution(
            _image(edge.source, source),
            _image(edge.target, target),
            kernel,
            _pair(edge.stride),
            usual if edge.padding is None else _pair(edge.padding),
            _pair(edge.pool_size if edge.pool else 1),
        )
        for length, stride, padding in zip(kernel, forward.stride, forward.padding, strict=True):
            if padding >= length:
                raise TopologyError(f"padding must be less than kernel ({length}), not {padding}")
            if edge.pool and stride > length:
                raise TopologyError(f"with pool=, stride must be at most kernel ({length})")
        backward = replace(forward, fine=forward.coarse, coarse=forward.fine, transposed=True)
        for way in (forward, backward):
            if way.pooled == way.coarse[:2]:
                return way
        raise TopologyError(_misfit(edge, forward, backward))

    @property
    def convolved(self) -> Shape:
        axes = zip(self.fine, self.kernel, self.stride, self.padding, strict=False)
        return tuple((n + 2 * padding - k) // stride + 1 for n, k, stride, padding in axes)

    @property
    def pooled(self) -> Shape:
        return tuple(n // size for n, size in zip(self.convolved, self.pool_size, strict=True))

    @property
    def weight_shape(self) -> Shape:
        return self.coarse[2], *self.kernel, self.fine[2]

    def windows(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each spatial axis, the span of fine positions that each coarse position sees."""
        windows = []
        for axis, length in enumerate(self.fine[:2]):
            stride, pool = self.stride[axis], self.pool_size[axis]
            start = np.arange(self.coarse[axis]) * pool * stride - self.padding[axis]
            stop = start + (pool - 1) * stride + self.kernel[axis]
            windows.append((start.clip(0, length), stop.clip(0, length)))
        return windows


def _pair(span: Span) -> Pair:
    return span if isinstance(span, tuple) else (span, span)


def _image(name: str, shape: Shape) -> Shape:
    if len(shape) not in (2, 3):
        raise TopologyError(
            f"connect=conv joins images, [height, width] or [height, width, channels], but "
            f"'{name}' is {list(shape)}; a signal is [length, 1, channels], with kernel=[3, 1]"
        )
    return (*shape, 1)[:3]


def _misfit(edge: Edge, forward: Convolution, backward: Convolution) -> str:
    way, fine, coarse = forward, edge.source, edge.target
    if forward.fine[:2] < forward.coarse[:2]:
        way, fine, coarse = backward, coarse, fine
    start = f"this convolution turns '{fine}', {way.fine[0]} x {way.fine[1]}, into"
    if min(way.pooled) < 1:
        return f"{start} nothing; lower kernel or pool_size, or add padding"
    height, width = way.pooled
    return (
        f"{start} {height} x {width}, but '{coarse}' is {way.coarse[0]} x {way.coarse[1]}; "
        f"give it the shape [{height}, {width}, {way.coarse[2]}], or change stride, padding or pool"
    )
