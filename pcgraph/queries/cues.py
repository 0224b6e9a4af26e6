"""Making cues from whole items: hiding a part of each, or adding noise."""

from collections.abc import Iterable, Iterator
from math import floor, prod

import numpy as np

from pcgraph.queries.chunks import Chunk


def showing_part(
    chunks: Iterable[Chunk], group: str, shape: tuple[int, ...], keep: float, part: str, seed: int
) -> Iterator[Chunk]:
    """Show a share `keep` of each item of `shape`: whole rows of it, or random pixels."""
    places = prod(shape[:2]) if part == "random" else shape[0]
    shown = np.arange(places) < floor(keep * places + 0.5)
    if part == "bottom":
        shown = shown[::-1]
    # One stream, drawn item by item, so that the size of a chunk changes no mask.
    random = np.random.default_rng([seed, 1])
    for chunk in chunks:
        masks = shown[None]
        if part == "random":
            masks = random.permuted(np.tile(shown, (len(chunk.values[group]), 1)), axis=1)
        chunk.show_only(group, np.repeat(masks, prod(shape) // places, axis=1))
        yield chunk


def adding_noise(
    chunks: Iterable[Chunk], group: str, deviation: float, seed: int
) -> Iterator[Chunk]:
    random = np.random.default_rng([seed, 2])
    for chunk in chunks:
        values = chunk.values[group]
        chunk.values[group] = values + deviation * random.standard_normal(values.shape, np.float32)
        yield chunk
