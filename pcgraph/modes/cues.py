"""Making cues from whole items by adding noise, or by repeating them."""

from collections.abc import Iterable, Iterator

import numpy as np

from pcgraph.modes.chunks import Chunk


def adding_noise(
    chunks: Iterable[Chunk], group: str, deviation: float, seed: int
) -> Iterator[Chunk]:
    random = np.random.default_rng([seed, 2])
    for chunk in chunks:
        values = chunk.values[group]
        chunk.values[group] = values + deviation * random.standard_normal(values.shape, np.float32)
        yield chunk


def repeating(chunks: Iterable[Chunk], times: int, batch: int) -> Iterator[Chunk]:
    """Each item `times` times in a row, in chunks of at most `batch`."""
    for chunk in chunks:
        total = times * len(next(iter(chunk.values.values())))
        for first in range(0, total, batch):
            items = np.arange(first, min(first + batch, total)) // times
            start = chunk.rows.start * times + first
            values, known = (
                {group: rows[items] for group, rows in part.items()}
                for part in (chunk.values, chunk.known)
            )
            yield Chunk(slice(start, start + len(items)), values, known)
