"""A folder of images, with one subfolder a class."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pcgraph.data.columns import as_written
from pcgraph.data.dataset import INPUT, LABEL, Dataset, as_text, check_size
from pcgraph.data.readers import Parts
from pcgraph.errors import DataError

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_VALIDATION = ("val", "valid", "validation")


def read_parts(files: Sequence[Path], folder: Path, name: str) -> Parts:
    """`files` are the images under `folder`, which may be divided into train/ and test/."""
    depth = len(folder.parts)
    while _only_wraps(files, depth):
        depth += 1
    below: dict[str, list[Path]] = {}
    for path in files:
        if len(path.parts) > depth + 1:
            below.setdefault(path.parts[depth].lower(), []).append(path)
    divided = {_PARTS[key]: paths for key, paths in below.items() if key in _PARTS}
    if "train" not in divided or not below.keys() <= {*_PARTS, *_VALIDATION}:
        return {"train": _read_classes(files, depth, name)}
    for key in below.keys() & _VALIDATION:
        divided.setdefault("test", below[key])
    return {part: _read_classes(paths, depth + 1, name) for part, paths in divided.items()}


def _only_wraps(files: Sequence[Path], depth: int) -> bool:
    """Whether the part `depth` of the paths is one folder around the classes, as in an archive."""
    folders = {path.parts[depth] for path in files if len(path.parts) > depth + 1}
    deeper = sum(len(path.parts) > depth + 2 for path in files)
    return len(folders) == 1 and 2 * deeper > len(files)


def _read_classes(files: Sequence[Path], depth: int, name: str) -> Dataset:
    """An image's class is the part `depth` of its path. A flat folder has no labels."""
    classed = [path for path in files if len(path.parts) > depth + 1]
    if 2 * len(classed) < len(files):
        classed = []
    elif len(classed) < len(files):
        logging.getLogger("pcgraph").warning(
            "%s: left out %d images that are in no class's folder", name, len(files) - len(classed)
        )
    files = classed or files
    fields = {INPUT: _read_images(files, name)}
    if classed:
        fields[LABEL] = as_written(as_text(_legible(path.parts[depth]) for path in files))
    ids = as_text(_legible("/".join(path.parts[depth:])) for path in files)
    return Dataset(fields, (INPUT,), LABEL if classed else None, name, ids, classed=True)


def _read_images(files: Sequence[Path], name: str) -> np.ndarray:
    """[n, height, width], or [n, height, width, 3] if any image has colour."""
    first = _read_image(files[0])
    size = first.shape[:2]
    check_size(len(files) * first.size, name)
    images = np.empty((len(files), *first.shape), np.uint8)
    for number, path in enumerate(files):
        pixels = _read_image(path)
        if pixels.shape[:2] != size:
            raise DataError(
                f"{path} is {pixels.shape[1]} x {pixels.shape[0]} pixels, but {files[0]} is "
                f"{size[1]} x {size[0]}; bring all images to one size"
            )
        if pixels.ndim == images.ndim:
            check_size(3 * images.size, name)
            images = np.repeat(images[..., None], 3, axis=3)
        images[number] = pixels[..., None] if pixels.ndim < images.ndim - 1 else pixels
    return images


def _read_image(path: Path) -> np.ndarray:
    """The pixels as a viewer shows them: upright, on white, and grey if no pixel has colour."""
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=_FORMATS)
        with image:
            ImageOps.exif_transpose(image, in_place=True)
            pixels = _as_bytes(image)
    except Exception as error:  # Pillow's decoders raise many types
        raise DataError(f"{path} cannot be read as an image: {error}") from None
    return pixels[..., 0] if pixels.ndim == 3 and np.all(pixels == pixels[..., :1]) else pixels


def _as_bytes(image: Image.Image) -> np.ndarray:
    if image.mode == "F":
        raise ValueError("its pixels are floats; put such images into an .npz")
    if image.mode.startswith("I"):
        return (np.asarray(image) >> 8).astype(np.uint8)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def _legible(file_name: str) -> str:
    """A name that is not valid text cannot be stored in an array."""
    return file_name.encode(errors="replace").decode()
