"""complete: clamp a part of each test input, and its label, and read the rest.

The baseline fills the rest with the training mean.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from pcgraph.data import Dataset, Encoding
from pcgraph.modes.chunks import Chunk
from pcgraph.modes.query import Query
from pcgraph.modes.restoration import Restoration


class Complete(Restoration):
    defaults: ClassVar = {"keep": 0.5, "part": "top", "steps": 50, "tolerance": 1e-4}
    options = ("clamp", "keep", "part")

    def cues(self, query: Query, encoding: Encoding, dataset: Dataset) -> Iterator[Chunk]:
        clamp = query.task["clamp"]
        labelled = encoding.has_labels(dataset) and (clamp is None or query.label in clamp)
        return query.cues(query.inputs(dataset) | ({query.label: dataset} if labelled else {}))

    def restored(self, query: Query, cue: Chunk) -> np.ndarray:
        """The inputs, with the network's prediction where they are unknown."""
        values = cue.values[query.input]
        if query.input not in cue.known:
            return values
        guess = query.read(cue, [query.input])[query.input]
        return np.where(cue.known[query.input], values, guess.reshape(values.shape))
