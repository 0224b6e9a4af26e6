"""Seeded numbers. Each stream is named, so adding one thing to a network changes no other."""

import hashlib
import math

import numpy as np

from pcgraph.topology import Edge, Topology


def generator(seed: int, *names: str | int) -> np.random.Generator:
    digest = hashlib.sha256(repr((seed, *names)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16]))


def initial_weights(topology: Topology, edge: Edge, count: int, seed: int) -> np.ndarray:
    """One weight for each connection, row by row."""
    if edge.init == "mask":
        return topology.mask_weights(edge, seed)
    deviation = edge.init or 0.0
    if isinstance(deviation, str):
        fan_in, fan_out = topology.fans(edge)
        variances = {"xavier": 2 / (fan_in + fan_out), "he": 2 / fan_in, "lecun": 1 / fan_in}
        deviation = 0.0 if deviation == "zeros" else math.sqrt(variances[deviation])
    weights = generator(seed, "weights", edge.name).standard_normal(count, np.float32)
    weights *= deviation
    return weights
