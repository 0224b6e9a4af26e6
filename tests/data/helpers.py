"""Writers of the file formats, independent of the readers, and a short way to an Encoding."""

import struct

import numpy as np

from pcgraph.data import Encoding
from pcgraph.topology import Group

IDX_CODES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}


def fit(train, target=None, **groups):
    """Fit sensory groups, each given as name={options}; by default a plain x and y."""
    plain = {"shape": None, "sensory": True, "activation": "identity"}
    groups = groups or {"x": {}, "y": {}}
    return Encoding.fit(train, [Group(name, **plain | groups[name]) for name in groups], target)


def idx_bytes(array):
    kind = array.dtype.str[1:]
    header = bytes([0, 0, IDX_CODES[kind], array.ndim])
    return (
        header + struct.pack(f">{array.ndim}I", *array.shape) + array.astype(f">{kind}").tobytes()
    )


def cifar_bytes(images, labels):
    records = (
        bytes([label]) + b"".join(image[:, :, channel].tobytes() for channel in range(3))
        for image, label in zip(images, labels, strict=True)
    )
    return b"".join(records)


def pictures(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 200, shape, dtype=np.uint8)
