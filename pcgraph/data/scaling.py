"""Bringing numbers to 0 to 1, and telling images from other numbers."""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

# Pixels from 0 to 1 stay below this even with noise added.
_BRIGHTEST_UNIT_PIXEL = 16
_SMALLEST_FLAT_IMAGE = 8
_OUTLIER = 5
"""Times the distance from the median that 9 values in 10 keep: 8 sigma, for a normal variable."""
_LONGEST_LIST = 1000


@dataclass
class Scaling:
    """unit = (value - low) / span, with one low and span for all numbers or one for each."""

    low: np.ndarray
    span: np.ndarray
    pixels: bool = False
    """Whether items may come as bytes or as floats from 0 to 1. `span` is as in training."""
    byte_kinds: str = ""
    """The kinds of dtype ("i", "u", "f") in which pixels are bytes, however dark they are."""
    log_tails: bool = False
    """Whether units below -1 and above 2 are compressed logarithmically."""

    @classmethod
    def fit(cls, numbers: np.ndarray, image: bool, table: bool) -> Scaling:
        """From the training data [n, size]."""
        zero, one = np.zeros(1), np.ones(1)
        if numbers.dtype == np.uint8 and (image or numbers.shape[1] >= _SMALLEST_FLAT_IMAGE**2):
            bright = numbers[0].max() > 1 or numbers.max() > 1
            return cls(zero, 255 * one, True, "iu") if bright else cls(zero, one, True)
        low = np.fmin.reduce(numbers).astype(np.float64)
        high = np.fmax.reduce(numbers).astype(np.float64)
        lowest, highest = np.fmin.reduce(low, keepdims=True), np.fmax.reduce(high, keepdims=True)
        if not image:
            if lowest >= 0 and highest <= 1 and not table:
                return cls(zero, one, log_tails=True)
            _leave_out_outliers(numbers, low, high)
            return cls(np.nan_to_num(low), np.nan_to_num(high - low), log_tails=True)
        whole = _are_whole(numbers[:: len(numbers) // 256 + 1]).all()
        if lowest >= 0 and highest <= 1:
            return cls(zero, one, True, "" if whole else "u")
        if lowest == 0 and highest == 255 and whole:
            return cls(zero, highest, True, "iuf" if table or numbers.dtype.kind == "f" else "iu")
        return cls(np.nan_to_num(lowest), np.nan_to_num(highest - lowest))

    def conform(self, numbers: np.ndarray) -> np.ndarray:
        """Pixels [n, size] as either uint8 bytes or floats from 0 to 1.

        The dtype tells which they are, except for an item that cannot be of that scale, such as
        floats up to 255. No item's scale depends on another item.
        """
        kind = numbers.dtype.kind
        if not self.pixels or (numbers.dtype == np.uint8 and kind in self.byte_kinds):
            return numbers
        if kind == "b" or (kind == "f" and self.span[0] == 1):
            return numbers.astype(np.float32, copy=False)
        brightest, whole = np.fmax.reduce(numbers, axis=1), _are_whole(numbers)
        if kind in self.byte_kinds:
            in_bytes = whole | (brightest > 1)
        else:
            in_bytes = (whole & (brightest > 1)) | (brightest >= _BRIGHTEST_UNIT_PIXEL)
        return np.divide(numbers, np.where(in_bytes, 255, 1)[:, None], dtype=np.float32)

    def to_unit(self, numbers: np.ndarray) -> np.ndarray:
        """A new float32 array."""
        if self.pixels:
            return np.divide(numbers, 255 if numbers.dtype == np.uint8 else 1, dtype=np.float32)
        # A number that was constant in training has trained no weight, so it stays at 0.
        span = np.where(self.span == 0, np.inf, self.span)
        return self._with_tails((numbers - self.low) / span, np.log1p).astype(np.float32)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        return self._with_tails(unit, np.expm1) * self.span + self.low

    def _with_tails(self, unit: np.ndarray, bend: np.ufunc) -> np.ndarray:
        if not self.log_tails or not unit.size or (unit.min() >= -1 and unit.max() <= 2):
            return unit
        linear = unit.clip(-1, 2)
        beyond = (unit - linear).astype(np.float64)
        return linear + np.copysign(bend(np.abs(beyond)), beyond)

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "low": _packed(self.low), "span": _packed(self.span)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Scaling:
        low, span = _unpacked(saved["low"]), _unpacked(saved["span"])
        byte_kinds = saved.get("byte_kinds", "iu" if span[0] > 1 else "")  # format 1 has neither
        return cls(low, span, saved["pixels"], byte_kinds, saved.get("log_tails", False))


def image_shape_of(
    numbers: np.ndarray, declared: tuple[int, ...] | None, is_label: bool, from_files: bool
) -> tuple[int, ...] | None:
    """(height, width) or (height, width, 3) if the items [n, ...] are images."""
    if is_label and numbers.dtype != np.uint8:
        in_unit = numbers.ndim > 2 and np.all((numbers >= 0) & (numbers <= 1))
        if not in_unit:
            return None  # a target is answered in its own units
    image: tuple[int, ...]
    for shape in (numbers.shape[1:], declared or ()):
        if len(shape) == 3 and shape[2] in (1, 3):
            image = shape if shape[2] == 3 else shape[:2]
        elif len(shape) == 3 and shape[0] in (1, 3):
            if shape[0] == 3 and shape == declared:
                return None
            image = shape[1:] if shape[0] == 1 else (*shape[1:], 3)
        elif len(image := shape) != 2:
            continue
        is_series = image[1] < 4 and image[0] >= 4 * image[1]
        certain = from_files or (numbers.dtype in (np.uint8, bool) and not is_series)
        return image if certain or _look_like_images(numbers, *image[:2]) else None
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


def _look_like_images(numbers: np.ndarray, height: int, width: int) -> bool:
    """Unlike a series [steps, channels], which is narrow or has a scale for each channel."""
    short, long = sorted((height, width))
    if short < 4 or long >= 4 * short:
        return False
    low, high = (each.reduce(numbers).astype(np.float64) for each in (np.fmin, np.fmax))
    lowest, highest = np.nanmin(low), np.nanmax(high)
    if lowest >= 0 and highest <= 1:
        return True
    spans = np.nan_to_num(high - low).reshape(-1, low.shape[-1]).max(axis=0)
    one_scale = np.median(spans) >= (highest - lowest) / 4
    return bool(one_scale and (short == long or short >= 16 or (lowest == 0 and highest <= 255)))


def _are_whole(items: np.ndarray) -> np.ndarray:
    if items.dtype.kind != "f":
        return np.ones(len(items), bool)
    return ~np.any(np.floor(items) < items, axis=1)


def _leave_out_outliers(numbers: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Narrow each column's `low` and `high` to the values that are no outliers."""
    count, size = numbers.shape
    if count < 8:
        return
    rows = np.random.default_rng(0).choice(count, min(count, sample_size(size)), replace=False)
    sample = numbers[rows].T.astype(np.float64, order="C")
    median = _quantile(sample, 0.5)
    distances = np.abs(sample - median)
    distances[distances == 0] = np.nan  # or all else would be an outlier where most values are 0
    reach = _OUTLIER * _quantile(distances, 0.9)
    wild = np.flatnonzero(np.maximum(high - median.T, median.T - low) > reach.T)
    usual = np.where(np.abs(numbers[:, wild] - median[wild].T) > reach[wild].T, np.nan, 1)
    usual *= numbers[:, wild]
    low[wild], high[wild] = np.fmin.reduce(usual), np.fmax.reduce(usual)


def sample_size(size: int) -> int:
    """How many items of `size` numbers are looked at to tell outliers from the other values."""
    return min(max(2**21 // size, 16), 2048)


def _quantile(rows: np.ndarray, share: float) -> np.ndarray:
    """Of each row without its NaNs, as [rows, 1]. NumPy's nanquantile loops in Python."""
    last = np.count_nonzero(rows == rows, axis=1, keepdims=True) - 1
    return np.take_along_axis(np.sort(rows), (share * last).astype(int), axis=1)


def _packed(numbers: np.ndarray) -> list[float] | str:
    if len(numbers) <= _LONGEST_LIST:
        return numbers.tolist()
    return base64.b64encode(numbers.astype("<f8").tobytes()).decode()


def _unpacked(saved: list[float] | str) -> np.ndarray:
    if isinstance(saved, str):
        return np.frombuffer(base64.b64decode(saved), "<f8")
    return np.array(saved, float)
