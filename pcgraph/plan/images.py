"""How convolutions and pooling are described, and their forms in PyTorch.

An image is `[height, width, channels]`. A convolution takes a `fine` image to a `coarse` one.
"""

from math import prod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional, grad

Shape = tuple[int, ...]


class Sliding(NamedTuple):
    """A convolution, then the mean over each `average` window; or the transpose of the two."""

    fine: Shape
    coarse: Shape
    kernel: Shape
    stride: Shape
    padding: Shape
    average: Shape
    transposed: bool = False
    rounded: bool = False  # whether it multiplies in bfloat16

    @property
    def weight_shape(self) -> Shape:
        return self.coarse[2], *self.kernel, self.fine[2]

    @property
    def sizes(self) -> tuple[int, int]:
        """Of the operand and of the result."""
        fine, coarse = prod(self.fine), prod(self.coarse)
        return (coarse, fine) if self.transposed else (fine, coarse)


class Pooling(NamedTuple):
    fine: Shape
    window: Shape

    @property
    def coarse(self) -> Shape:
        return self.fine[0] // self.window[0], self.fine[1] // self.window[1], self.fine[2]


def as_images(rows: Tensor, shape: Shape) -> Tensor:
    """A view with the axes in torch's order: channels, height, width."""
    return rows.reshape(-1, *shape).permute(0, 3, 1, 2)


def as_rows(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).flatten(1)


def filters(how: Sliding, weight: Tensor) -> Tensor:
    return weight.bfloat16() if how.rounded else weight


def convolve(how: Sliding, filters: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """The filters may lie in `weight`. As an operand, it is not updated before they are read."""
    kernel, steps = as_images(filters, how.weight_shape[1:]), (how.stride, how.padding)
    if how.transposed:
        left_over = [span % stride for span, stride in zip(_spans(how), how.stride, strict=True)]
        images = _before_the_mean(how, x).to(kernel.dtype)
        images = functional.conv_transpose2d(images, kernel, None, *steps, left_over)
        return as_rows(images).to(x.dtype)
    images = as_images(x, how.fine).to(kernel.dtype)
    images = functional.conv2d(images, kernel, None, *steps).to(x.dtype)
    return as_rows(functional.avg_pool2d(images, how.average) if prod(how.average) > 1 else images)


def correlate(how: Sliding, coarse: Tensor, fine: Tensor) -> Tensor:
    """The derivative of `coarse . convolve(fine)` by the weight, summed over the samples."""
    dtype, shape = torch.bfloat16 if how.rounded else fine.dtype, how.weight_shape
    images, errors = as_images(fine, how.fine).to(dtype), _before_the_mean(how, coarse).to(dtype)
    in_torch = shape[0], shape[3], *how.kernel
    kernel = grad.conv2d_weight(images, in_torch, errors, how.stride, how.padding)
    return as_rows(kernel).ravel().to(fine.dtype)


def _spans(how: Sliding) -> list[int]:
    """How far the kernel can move along each axis."""
    axes = zip(how.fine, how.kernel, how.padding, strict=False)
    return [length + 2 * padding - kernel for length, kernel, padding in axes]


def _before_the_mean(how: Sliding, coarse: Tensor) -> Tensor:
    """Each value divided evenly over its window."""
    images = as_images(coarse, how.coarse)
    if prod(how.average) == 1:
        return images
    axes = zip(_spans(how), how.stride, how.average, strict=True)
    below, right = ((span // stride + 1) % window for span, stride, window in axes)
    images = functional.interpolate(images / prod(how.average), scale_factor=how.average)
    return functional.pad(images, (0, right, 0, below))


def winners(how: Pooling, fine: Tensor) -> Tensor:
    """Where each window has its maximum, as `row * width + column`."""
    images = as_images(fine, how.fine)
    return as_rows(functional.max_pool2d(images, how.window, return_indices=True)[1])


def pick(how: Pooling, fine: Tensor, winners: Tensor) -> Tensor:
    return _by_place(how, fine).gather(1, _by_place(how, winners.long())).flatten(1)


def spread(how: Pooling, coarse: Tensor, winners: Tensor) -> Tensor:
    """The transpose of `pick`."""
    fine = coarse.new_zeros(len(coarse), prod(how.fine))
    _by_place(how, fine).scatter_(1, _by_place(how, winners.long()), _by_place(how, coarse))
    return fine


def _by_place(how: Pooling, rows: Tensor) -> Tensor:
    return rows.unflatten(1, (-1, how.fine[2]))
