"""IDX files, the format of MNIST, gzipped or not."""

import math
import re
import struct
from collections.abc import Collection, Mapping
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import cast

import numpy as np
from isal import igzip, igzip_lib

from pcgraph.data.dataset import INPUT, LABEL, Dataset, check_size
from pcgraph.data.readers import Parts
from pcgraph.data.readers.part_names import choose_parts, only_one, part_names
from pcgraph.errors import DataError

NAME = re.compile(
    r"(?P<set>[^.].*?)?[-._]?(?P<role>images|labels)[-._]idx\d[-._]ubyte(\.gz)?", re.IGNORECASE
)
# The stubs of isal declare its error as an instance.
DAMAGE = (EOFError, igzip.BadGzipFile, cast(type[Exception], igzip_lib.IsalError))
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP = b"\x1f\x8b"
_CHUNK = 2**16


def read_parts(files: Collection[Path], name: str) -> Parts:
    """Pair the images and labels among `files`. A pair's name or folder tells its part."""
    pairs: dict[str, dict[str, Path]] = {}
    names: dict[str, list[str]] = {}
    several_folders = len({path.parent for path in files}) > 1
    for path in sorted(files, key=lambda path: (path.suffix == ".gz", path)):
        prefix, role = _set_and_role(path)
        stem = str(path.parent / f"{prefix}*")
        if stem not in pairs:
            named = part_names([prefix, path.parent.name] if several_folders else [prefix])
            names.setdefault(next((n.part for n in named.values()), "train"), []).append(stem)
        pairs.setdefault(stem, {}).setdefault(role, path)
    return {
        role: _read_pair(pairs[only_one(names[part], part, name)], name)
        for role, part in choose_parts(names, name).items()
    }


def _read_pair(files: Mapping[str, Path], name: str) -> Dataset:
    if "images" not in files:
        raise DataError(f"{files['labels']} has no file of images beside it")
    images = read_array(files["images"])
    if "labels" not in files:
        return Dataset({INPUT: images}, (INPUT,), None, name)
    labels = read_array(files["labels"])
    if len(labels) != len(images):
        raise DataError(f"{files['labels']} has {len(labels):,} labels for {len(images):,} images")
    return Dataset({INPUT: images, LABEL: labels}, (INPUT,), LABEL, name)


def companions(path: Path) -> list[Path]:
    """The images and the labels of the set that one file belongs to."""
    beside = [other for other in path.parent.iterdir() if NAME.fullmatch(other.name)]
    prefix, role = _set_and_role(path)
    other_role = (prefix, "labels" if role == "images" else "images")
    return [path, *(other for other in beside if _set_and_role(other) == other_role)]


def read_array(path: Path) -> np.ndarray:
    with open_unpacked(path) as file:
        try:
            return _parse(file, path)
        except DAMAGE as error:
            raise DataError(f"{path} is damaged: {error}") from None


def open_unpacked(path: Path) -> BufferedIOBase:
    """Gzip is told by the content, since a browser may unpack a download and keep its name."""
    with path.open("rb") as file:
        packed = file.read(len(_GZIP)) == _GZIP
    return igzip.open(path) if packed else path.open("rb")


def _parse(file: BufferedIOBase, path: Path) -> np.ndarray:
    magic = _read_exactly(file, 4, 0, path).tobytes()
    if magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 1 <= magic[3] <= 4:
        raise DataError(f"{path} is not an IDX file: it starts with {magic!r}")
    dtype, rank = np.dtype(_TYPES[magic[2]]), magic[3]
    shape = struct.unpack(f">{rank}I", _read_exactly(file, 4 * rank, 4, path).tobytes())
    size, header = math.prod(shape) * dtype.itemsize, 4 + 4 * rank
    if size == 0:
        raise DataError(f"{path} holds no items: its shape is {list(shape)}")
    check_size(size, f"{path}, of shape {list(shape)},")
    content = _read_exactly(file, size, header, path)
    if file.read(1):
        raise DataError(f"{path} goes on after the {header + size:,} bytes that its header expects")
    return content.view(dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def _read_exactly(file: BufferedIOBase, size: int, offset: int, path: Path) -> np.ndarray:
    content = np.empty(size, np.uint8)
    found = 0
    with suppress(EOFError):
        # Unlike `readinto1`, `read1` does not read ahead, and so meets a cut only when it is there.
        while found < size and (part := file.read1(min(size - found, _CHUNK))):
            content.data[found : found + len(part)] = part
            found += len(part)
    if found < size:
        raise DataError(
            f"{path} is cut short: expected {offset + size:,} bytes, found {offset + found:,}"
        )
    return content


def _set_and_role(path: Path) -> tuple[str, str]:
    match = NAME.fullmatch(path.name.lower())
    assert match is not None
    return match["set"] or "", match["role"]
