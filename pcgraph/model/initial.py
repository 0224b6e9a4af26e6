"""Seeded numbers. Each stream is named, so adding one thing to a network changes no other."""

import hashlib
import math

import numpy as np

from pcgraph.model.predictors import Predictor
from pcgraph.topology import Topology

_SHORTCUT_GAIN = 1e-3


def generator(seed: int, *names: str | int) -> np.random.Generator:
    digest = hashlib.sha256(repr((seed, *names)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16]))


def initial_weights(
    predictor: Predictor, topology: Topology, seed: int, *, shortcut: bool
) -> np.ndarray:
    """One weight for each connection, row by row. A `shortcut` begins close to zero."""
    edge, (fan_in, fan_out) = predictor.edge, predictor.fans
    if edge.init == "mask":
        return topology.mask_weights(edge, seed)
    variances = {
        # Small whichever end is the larger, so that the first relaxations are stable.
        None: (_SHORTCUT_GAIN**2 if shortcut else 1) / (3 * max(fan_in, fan_out)),
        "xavier": 2 / (fan_in + fan_out),
        "he": 2 / fan_in,
        "lecun": 1 / fan_in,
        "zeros": 0.0,
    }
    deviation = edge.init if isinstance(edge.init, float) else math.sqrt(variances[edge.init])
    weights = generator(seed, "weights", edge.name).standard_normal(predictor.count, np.float32)
    weights *= deviation
    return weights
