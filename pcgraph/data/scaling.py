"""Bringing numbers to 0 to 1, and telling images from other numbers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

# Pixels from 0 to 1 stay below this even with noise added; a picture in bytes does not.
_BRIGHTEST_UNIT_PIXEL = 16
_SMALLEST_FLAT_IMAGE = 8


@dataclass
class Scaling:
    """unit = (value - low) / span, with one low and span for all numbers or one for each.

    Where `pixels` is set, the data may come as bytes or as floats from 0 to 1, whichever of the
    two it came as in training; `span` records which that was.
    """

    low: np.ndarray
    span: np.ndarray
    pixels: bool = False

    @classmethod
    def fit(cls, numbers: np.ndarray, image: bool, table: bool) -> "Scaling":
        """From the training data [n, size]."""
        if numbers.dtype == np.uint8 and (image or numbers.shape[1] >= _SMALLEST_FLAT_IMAGE**2):
            return cls(np.zeros(1), np.array([255.0 if _exceeds_one(numbers) else 1.0]), True)
        low = np.fmin.reduce(numbers).astype(np.float64)
        high = np.fmax.reduce(numbers).astype(np.float64)
        lowest, highest = np.fmin.reduce(low, keepdims=True), np.fmax.reduce(high, keepdims=True)
        if lowest >= 0 and highest <= 1 and (image or not table):
            return cls(np.zeros(1), np.ones(1), image)
        if image and lowest == 0 and highest == 255:
            return cls(lowest, highest, True)
        if image:
            low, high = lowest, highest
        return cls(np.nan_to_num(low), np.nan_to_num(high - low))

    def conform(self, numbers: np.ndarray) -> np.ndarray:
        """Pixels as either bytes or floats from 0 to 1, so that a batch's type tells its scale."""
        if not self.pixels or not numbers.size:
            return numbers
        if numbers.dtype.kind == "f":
            in_bytes = self.span[0] > 1 and np.nanmax(numbers, initial=0) >= _BRIGHTEST_UNIT_PIXEL
        else:
            in_bytes = numbers.dtype.kind != "b" and (self.span[0] > 1 or _exceeds_one(numbers))
        if in_bytes and numbers.dtype != np.uint8:
            return np.divide(numbers, 255, dtype=np.float32)
        return numbers if in_bytes else numbers.astype(np.float32, copy=False)

    def to_unit(self, numbers: np.ndarray) -> np.ndarray:
        """A new float32 array."""
        if self.pixels:
            return np.divide(numbers, 255 if numbers.dtype == np.uint8 else 1, dtype=np.float32)
        # A number that was constant in training has trained no weight, so it stays at 0.
        span = np.where(self.span == 0, np.inf, self.span)
        return ((numbers - self.low) / span).astype(np.float32)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        return unit * self.span + self.low

    def to_dict(self) -> dict[str, Any]:
        return {"low": self.low.tolist(), "span": self.span.tolist(), "pixels": self.pixels}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Scaling":
        return cls(np.array(saved["low"], float), np.array(saved["span"], float), saved["pixels"])


def image_shape_of(
    numbers: np.ndarray, declared: tuple[int, ...] | None, is_label: bool
) -> tuple[int, ...] | None:
    """(height, width) or (height, width, 3) if the items [n, ...] are images."""
    if is_label and numbers.dtype != np.uint8:
        in_unit = numbers.ndim > 2 and np.all((numbers >= 0) & (numbers <= 1))
        if not in_unit:
            return None  # a target is answered in its own units
    for shape in (numbers.shape[1:], declared or ()):
        if len(shape) == 2:
            return shape
        if len(shape) == 3 and shape[2] in (1, 3):
            return shape if shape[2] == 3 else shape[:2]
        if len(shape) == 3 and shape[0] == 1:
            return shape[1:]
        if len(shape) == 3 and shape[0] == 3:
            return None if shape == declared else (*shape[1:], 3)
    side = math.isqrt(numbers[0].size)
    square = numbers.shape[1:] == (side * side,) and side >= _SMALLEST_FLAT_IMAGE
    return (side, side) if square and _look_like_pixels(numbers) else None


def as_image_layout(numbers: np.ndarray, image_shape: tuple[int, ...] | None) -> np.ndarray:
    """Images with their channel where `image_shape` has it. Torch, for one, puts it first."""
    found = numbers.shape[1:]
    if image_shape is None or found == image_shape:
        return numbers
    if found in ((1, *image_shape[:2]), (*image_shape[:2], 1)):
        numbers = numbers.reshape(-1, *image_shape[:2])
    if image_shape == (*numbers.shape[1:], 3) and numbers.ndim == 3:
        return np.repeat(numbers[..., None], 3, axis=3)
    return (
        np.moveaxis(numbers, 1, 3)
        if image_shape == (*found[1:], *found[:1]) and len(found) == 3
        else numbers
    )


def _look_like_pixels(numbers: np.ndarray) -> bool:
    """Whether flat rows share one scale from 0 to at most 255, as pixels do and features do not."""
    highs = np.nan_to_num(np.fmax.reduce(numbers).astype(np.float64))
    from_zero = np.fmin.reduce(numbers, axis=None) == 0
    return bool(from_zero and highs.max() <= 255 and np.quantile(highs, 0.75) >= highs.max() / 2)


def _exceeds_one(numbers: np.ndarray) -> bool:
    return bool(numbers[0].max() > 1 or numbers.max() > 1)
