"""Image files as one array: of one size, one depth and one colour mode."""

import logging
import math
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median_low

import numpy as np
from PIL import ExifTags, Image, ImageFilter, ImageOps

from pcgraph.data.dataset import check_size
from pcgraph.errors import DataError

_log = logging.getLogger("pcgraph")
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
# Images of mixed sizes are shrunk to at most so many pixels each, and so many in all.
_MOST_PIXELS_EACH, _MOST_PIXELS = 224 * 224, 2**29
_FAINT = 32  # of 255: a smaller difference from the background counts as invisible
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)
_DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA);16[BLN]")

Size = tuple[int, int]
"""Height and width."""


class _SizesDiffer(Exception):
    pass


def read_images(
    files: Sequence[Path], name: str, sized_by: int | None = None, shape: tuple[int, ...] = ()
) -> np.ndarray:
    """[n, height, width], or [n, height, width, 3] if any image has colour.

    Each image gets the `shape`, if there is one. Otherwise the first `sized_by` decide the size.
    """
    if shape:
        _log.info("%s: the images are brought to the model's shape, %s", name, list(shape))
        return _stack(files, (shape[0], shape[1]), name, colour=len(shape) == 3)
    size = _size_of(files[0])
    if len(files) * math.prod(size) <= _MOST_PIXELS:
        with suppress(_SizesDiffer):  # most folders have one size, and need no second pass
            return _stack(files, size, name, resize=False)
    sizes = [_size_of(path) for path in files]
    size = _common_size(sizes[:sized_by], len(files))
    if resized := len(files) - sizes.count(size):
        message = "%s: the images differ in size, so %d of %d were resized to %d x %d pixels"
        _log.warning(message, name, resized, len(files), size[1], size[0])
    return _stack(files, size, name)


def _common_size(sizes: Sequence[Size], count: int) -> Size:
    """The median height and width, which are those of most images if most have one size."""
    if len(set(sizes)) == 1:
        return sizes[0]
    height, width = map(median_low, zip(*sizes, strict=True))
    scale = min(1, math.sqrt(min(_MOST_PIXELS_EACH, _MOST_PIXELS / count) / (height * width)))
    return max(int(height * scale), 1), max(int(width * scale), 1)


def _stack(
    files: Sequence[Path], size: Size, name: str, resize: bool = True, colour: bool | None = None
) -> np.ndarray:
    """The array grows deeper, and gains colour, when the first image needs that."""
    images = np.empty((0, *size, 3) if colour else (0, *size), np.uint8)
    depths: dict[np.dtype, list[int]] = {}
    for row, path in enumerate(files):
        pixels = _read(path, size if resize else None)
        if pixels.shape[:2] != size:
            raise _SizesDiffer
        if colour is False and pixels.ndim == 3:
            pixels = _rounded(pixels @ _LUMINANCE, pixels.dtype)
        depths.setdefault(pixels.dtype, []).append(row)
        shape = (len(files), *max(pixels.shape, images.shape[1:]))
        dtype = np.promote_types(pixels.dtype, images.dtype)
        if (shape, dtype) != (images.shape, images.dtype):
            check_size(math.prod(shape) * dtype.itemsize, name)
            earlier, images = images[:row], np.empty(shape, dtype)
            images[:row] = earlier[..., None] if earlier.ndim < images.ndim else earlier
        images[row] = pixels[..., None] if pixels.ndim < images.ndim - 1 else pixels
    if len(depths) > 1:
        _match_depths(images, depths, files, name)
    return images


def _match_depths(
    images: np.ndarray, depths: dict[np.dtype, list[int]], files: Sequence[Path], name: str
) -> None:
    """Scale the images of each depth so that white is the same number in all."""
    whites = {}
    for dtype, rows in depths.items():
        low = min(np.nanmin(images[row]) for row in rows)
        high = max(np.nanmax(images[row]) for row in rows)
        usual = (1,) * (dtype.kind == "f") + (255,) * (dtype != np.uint16) + (65535,)
        whites[dtype] = next((white for white in usual if low >= 0 and high <= white), 0)
        if not whites[dtype]:
            other = next(files[own[0]] for own in depths.values() if own is not rows)
            raise DataError(
                f"{files[rows[0]]} is among {dtype} images with values from {low:g} to {high:g}, "
                f"which share no scale with the other depth of {other}; save all at one depth"
            )
    top = max(whites.values())
    for dtype, rows in depths.items():
        for row in rows:
            images[row] *= top // whites[dtype]
    kinds = " and ".join(map(str, depths))
    _log.warning("%s: the images mix %s, and were scaled so that white is %d", name, kinds, top)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=_FORMATS)
        with image:
            yield image
    except Exception as error:  # Pillow's decoders raise many types
        raise DataError(f"{path} cannot be read as an image: {error}") from None


def _size_of(path: Path) -> Size:
    """Of the upright image."""
    with _opened(path) as image:
        on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        # Pillow gives a TIFF's size upright already.
        return image.size if on_its_side and image.format != "TIFF" else image.size[::-1]


def _read(path: Path, size: Size | None) -> np.ndarray:
    """The pixels as a viewer shows them: upright, opaque, and grey if no pixel has colour."""
    with _opened(path) as image:
        if size:  # a large JPEG decodes several times faster at a fraction of its size
            image.draft(None, (2 * max(size),) * 2)
        packing = _packing(image)
        image.load()  # this turns a TIFF upright
        if image.info:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F" or image.mode.startswith("I"):
            pixels: np.ndarray = np.asarray(image).astype(_depth(image), copy=False)
        else:
            pixels = _colours(image, _low_bytes(path, packing) if packing else None)
    if pixels.ndim == 3 and np.all(pixels == pixels[..., :1]):
        pixels = pixels[..., 0]
    return pixels if size in (None, pixels.shape[:2]) else _resized(pixels, size)


def _depth(image: Image.Image) -> type:
    """For grey of more than 8 bits. Pillow's mode "I" stands for three kinds of integers."""
    if image.mode == "F":
        return np.float32
    if image.mode != "I" or image.format != "TIFF":
        return np.uint16
    signed = image.getexif().get(ExifTags.Base.SampleFormat) in (2, (2,))
    return np.int32 if signed else np.uint32


def _packing(image: Image.Image) -> str | None:
    """Pillow's name for the layout of a file with several channels of 16 bits, else None."""
    found = _DEEP_COLOUR.search(str(image.tile[0][3])) if image.tile else None  # type: ignore[attr-defined]
    return found[0] if found else None


def _low_bytes(path: Path, packing: str) -> np.ndarray:
    """Pillow keeps only the high byte of each channel, so read again in the other byte order."""
    big_endian = packing[-1] == "B" or (packing[-1] == "N" and sys.byteorder == "big")
    swapped = "RGBA" if packing == "LA;16B" else packing[:-1] + "BL"[big_endian]
    with Image.open(path, formats=_FORMATS) as image:
        image.tile = [
            tile._replace(args=(swapped, *tile[3][1:]) if isinstance(tile[3], tuple) else swapped)
            for tile in image.tile
        ]
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image)[..., [1, 1, 1, 3] if packing == "LA;16B" else slice(None)]


def _colours(image: Image.Image, low_bytes: np.ndarray | None) -> np.ndarray:
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    pixels = np.asarray(_flattened(image) if mode == "RGBA" else image)
    if low_bytes is None:
        return pixels
    opaque = np.asarray(image)[..., 3:] == 255 if mode == "RGBA" else True
    return pixels * np.uint16(256) + np.where(opaque, low_bytes[..., :3], pixels)


def _flattened(image: Image.Image) -> Image.Image:
    """An RGBA image on white or, if its drawing would vanish there, on black or else on grey."""
    *colours, (lowest, highest) = (band.getextrema() for band in image.split())
    # Some programs write an alpha of 0 all over a picture that is meant to be opaque.
    if lowest == 255 or (highest == 0 and any(low != high for low, high in colours)):
        return image.convert("RGB")
    level = 255
    if all(high > 255 - _FAINT for _, high in colours):  # type: ignore[operator]
        level = next((level for level in (255, 0) if _shows_on(level, image)), 128)
    ground = Image.new("RGBA", image.size, (level, level, level))
    return Image.alpha_composite(ground, image).convert("RGB")


def _shows_on(level: int, image: Image.Image) -> bool:
    """Whether three quarters of the drawing's outline stand out from white (255) or black (0)."""
    pixels = np.asarray(image)
    alpha = pixels[..., 3]
    near_ground = np.asarray(image.getchannel("A").filter(ImageFilter.BoxBlur(1))) < 255
    faint: np.ndarray = pixels > 255 - _FAINT if level else pixels < _FAINT
    hidden = faint[..., 0] & faint[..., 1] & faint[..., 2]
    return bool(4 * alpha[near_ground & hidden].sum() <= alpha[near_ground].sum())


def _resized(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Stretched, so that nothing is cut off. Deep pixels are resized as planes of floats."""
    if pixels.dtype == np.uint8:
        return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR))
    if pixels.ndim == 3:
        return np.dstack([_resized(pixels[..., channel], size) for channel in range(3)])
    plane = Image.fromarray(pixels.astype(np.float32)).resize(size[::-1], Image.Resampling.BILINEAR)
    return _rounded(np.asarray(plane, np.float64), pixels.dtype)


def _rounded(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "f":
        pixels = np.rint(pixels).clip(None, np.iinfo(dtype).max)
    return pixels.astype(dtype)
