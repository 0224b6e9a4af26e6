"""Making cues from whole items by adding noise."""

from collections.abc import Iterable, Iterator

import numpy as np

from pcgraph.queries.chunks import Chunk


def adding_noise(
    chunks: Iterable[Chunk], group: str, deviation: float, seed: int
) -> Iterator[Chunk]:
    random = np.random.default_rng([seed, 2])
    for chunk in chunks:
        values = chunk.values[group]
        chunk.values[group] = values + deviation * random.standard_normal(values.shape, np.float32)
        yield chunk
