"""Cut the packaged sample from a folder of the original MNIST files: python cut.py FOLDER"""

import gzip
import struct
import sys
from pathlib import Path

import numpy as np

from pcgraph.data import load

DIGITS = 10


def write_idx(path: Path, array: np.ndarray) -> None:
    header = struct.pack(f">2x2B{array.ndim}I", 0x08, array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.tobytes(), mtime=0))


def main(folder: str) -> None:
    random = np.random.default_rng(0)
    here = Path(__file__).parent
    for prefix, count, part in zip(("train", "t10k"), (10_000, 2_000), load(folder), strict=True):
        by_digit = [
            random.choice(np.flatnonzero(part.labels == digit), count // DIGITS, replace=False)
            for digit in range(DIGITS)
        ]
        sample = part.take(random.permuted(np.stack(by_digit, axis=1), axis=1).ravel())
        write_idx(here / f"{prefix}-images-idx3-ubyte.gz", sample.fields["input"])
        write_idx(here / f"{prefix}-labels-idx1-ubyte.gz", sample.fields["label"])


if __name__ == "__main__":
    main(*sys.argv[1:])
