"""denoise: start from each trained input plus noise, clamp nothing, and read the input.

The baseline is the noisy input itself.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from pcgraph.data import Dataset, Encoding
from pcgraph.modes.chunks import Chunk
from pcgraph.modes.query import Query, prediction
from pcgraph.modes.restoration import Restoration


class Denoise(Restoration):
    defaults: ClassVar = {"noise": 0.2, "rounds": 1, "steps": 10}
    options = ("noise", "rounds")
    uses_test_items = False

    def cues(self, query: Query, encoding: Encoding, dataset: Dataset) -> Iterator[Chunk]:
        return query.noisy(query.chunks({query.input: dataset}))

    def restored(self, query: Query, cue: Chunk) -> np.ndarray:
        """Each round starts from the inputs that the round before predicted."""
        group = query.input
        values = np.nan_to_num(cue.with_missing(group))
        for number in range(query.task["rounds"]):
            position = cue.rows.start + (number << 40)  # each round has noise of its own
            result = query.relax({}, read=[group], start={group: values}, position=position)
            values = prediction(result, group)
        return values
