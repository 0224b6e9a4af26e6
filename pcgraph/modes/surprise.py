"""surprise: clamp the inputs, relax, and read the energy that is left of each item."""

from functools import partial
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from pcgraph.data import Encoding
from pcgraph.modes.chunks import Chunk
from pcgraph.modes.items import Items
from pcgraph.modes.mode import Mode
from pcgraph.modes.outcome import Outcome
from pcgraph.modes.query import Query, prediction
from pcgraph.modes.scoring import mean_metric


class Surprise(Mode):
    defaults: ClassVar = {"steps": 100, "tolerance": 1e-3}
    options = ("clamp",)
    infers_input = only_if_asked = True

    def main_metric(self, has_classes: bool) -> str:
        return "energy"

    def answer(self, query: Query, encoding: Encoding, items: Items) -> Outcome:
        test = items.need_test()
        energy = energies(query, test)
        positions = test.source_positions

        def draw(pictures: ModuleType, title: str) -> Any:
            with pictures.canvas(title, 6, 4, {"item": positions + 1, "energy": energy}) as picture:
                picture.add_subplot(xlabel="energy", ylabel="items").hist(energy, bins=40)
            return picture

        metrics = mean_metric("energy", energy[items.scored]) | items.test_counts()
        return Outcome({"energy": energy, "positions": positions}, metrics, draw)


def energies(query: Query, inputs: Any, known: Any = None) -> np.ndarray:
    return np.concatenate(
        [_energy(query, cue) for cue in query.chunks(query.inputs(inputs), known)]
    )


def _energy(query: Query, cue: Chunk) -> np.ndarray:
    """Of a network that settles, only the inputs' errors count.

    Settled learning subtracts what is left of a latent group's errors, so it never lowers them.
    """
    settled = query.topology.train["settle"]
    read = tuple(name for name in cue.values if name in query.topology.predicted)
    relax = partial(query.relax, cue.values, known=cue.known or None, position=cue.rows.start)
    if not settled:
        return relax(read=read, diagnostics=True).energy.numpy(force=True)
    result = relax(read=read)
    total: Any = 0.0
    for name in read:
        values = cue.values[name]
        error = (values - prediction(result, name).reshape(values.shape)) * cue.known.get(name, 1)
        total += np.square(error).reshape(len(values), -1).sum(axis=1) / 2
    return total
