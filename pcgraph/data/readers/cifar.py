"""CIFAR-10's binary batches: for each image a label byte, then the red, green and blue planes."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pcgraph.data.dataset import INPUT, LABEL, Dataset, check_size
from pcgraph.data.readers import Parts
from pcgraph.errors import DataError

NAME = re.compile(r"(data_batch_\d+|test_batch)\.bin", re.IGNORECASE)
_SIDE = 32
_RECORD = 1 + 3 * _SIDE * _SIDE
_CLASSES = 10


def read_parts(files: Iterable[Path], name: str) -> Parts:
    batches: dict[str, list[Path]] = {}
    for path in sorted(files):
        part = "test" if path.name.lower().startswith("test") else "train"
        batches.setdefault(part, []).append(path)
    return {part: _read_batches(paths, name) for part, paths in batches.items()}


def _read_batches(paths: list[Path], name: str) -> Dataset:
    check_size(sum(path.stat().st_size for path in paths), name)
    records = np.concatenate([_read_records(path) for path in paths])
    planes = records[:, 1:].reshape(-1, 3, _SIDE, _SIDE)
    images = np.stack([planes[:, channel] for channel in range(3)], axis=3)
    return Dataset({INPUT: images, LABEL: records[:, 0].copy()}, (INPUT,), LABEL, name)


def _read_records(path: Path) -> np.ndarray:
    content = np.fromfile(path, np.uint8)
    expected = max(math.ceil(len(content) / _RECORD), 1) * _RECORD
    if len(content) != expected:
        raise DataError(
            f"{path} is cut short: expected {expected:,} bytes or more, {_RECORD:,} for each "
            f"image, found {len(content):,}"
        )
    records = content.reshape(-1, _RECORD)
    if (bad := np.flatnonzero(records[:, 0] >= _CLASSES)).size:
        raise DataError(
            f"{path} is not a CIFAR-10 batch: image {bad[0] + 1} has the label {records[bad[0], 0]}"
        )
    return records
