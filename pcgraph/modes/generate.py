"""generate: clamp each class and read the input. The baseline is the mean of all inputs."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from pcgraph.data import Dataset, Encoding
from pcgraph.errors import UsageError
from pcgraph.modes.chunks import Chunk
from pcgraph.modes.items import Items
from pcgraph.modes.mode import Mode
from pcgraph.modes.outcome import Outcome, with_baseline
from pcgraph.modes.query import Query
from pcgraph.modes.scoring import comparable, item_errors, mean_metric
from pcgraph.modes.text import generated_text
from pcgraph.topology import Topology

_PICTURED_SAMPLES = 10


class Generate(Mode):
    defaults: ClassVar = {"steps": 200, "tolerance": 1e-4}
    options = ("samples", "prompt", "length")
    needs_label = needs_classes = infers_input = uses_trained_items = on_text = True

    def main_metric(self, has_classes: bool) -> str:
        return "rmse"

    def source_items(self, items: Items) -> Dataset | None:
        """Items serve only for the score, so any will do, or none."""
        return items.trained or items.test

    def obstacle(self, topology: Topology, encoding: Encoding | None) -> str | None:
        return None if encoding and encoding.text else super().obstacle(topology, encoding)

    def adjust(self, settings: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        if settings.get("samples", 1) > 1:
            if (solver := chosen.get("solver", "langevin")) != "langevin":
                raise UsageError(f"all samples would be alike under solver={solver}")
            if "steps" not in chosen and (settings["solver"] == "sweep" or not settings["steps"]):
                del settings["steps"]  # they were not meant for noisy descent
            settings["solver"] = "langevin"
        return settings

    def answer(self, query: Query, encoding: Encoding, items: Items) -> Outcome:
        """Of several samples a class, it is their mean that is compared with the class's mean."""
        if encoding.text:
            return generated_text(query)
        group, classes = query.input, np.array(encoding.classes)
        values = generated(query, classes)
        by_class = values.reshape(len(classes), -1, values[0].size)
        metrics, examples = {}, self.source_items(items)
        if examples is not None and encoding.has_labels(examples):
            truth, overall = _class_means(query, encoding, examples)
            pixels = encoding.image_shape(group) is not None  # they are clipped when decoded
            bounds = query.topology.group(group).range if pixels else (-np.inf, np.inf)
            drawn = by_class.clip(*bounds).mean(axis=1)
            metrics = with_baseline(_rmse(query, drawn, truth), _rmse(query, overall, truth))
        shown = by_class[:, :_PICTURED_SAMPLES]
        tiles = comparable(query, group, shown.reshape(-1, shown.shape[2]))
        names, columns = classes.repeat(shown.shape[1]).tolist(), query.column_names(group)
        return Outcome(
            {"images": query.decode(group, values), "classes": classes.repeat(by_class.shape[1])},
            metrics,
            lambda pictures, title: pictures.gallery(title, tiles, names, columns),
        )


def generated(query: Query, labels: Any) -> np.ndarray:
    """What each label predicts for the input's neurons, `samples` times in a row."""
    return query.answers(_repeated(query, labels, query.task["samples"] or 1), query.input)


def _repeated(query: Query, labels: Any, times: int) -> Iterator[Chunk]:
    for chunk in query.chunks({query.label: labels}):
        total = times * len(chunk.values[query.label])
        for first in range(0, total, query.batch):
            items = np.arange(first, min(first + query.batch, total)) // times
            start = chunk.rows.start * times + first
            values, known = (
                {group: rows[items] for group, rows in part.items()}
                for part in (chunk.values, chunk.known)
            )
            yield Chunk(slice(start, start + len(items)), values, known)


def _rmse(query: Query, answer: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    pair = (comparable(query, query.input, each) for each in (answer, truth))
    squares = mean_metric("rmse", item_errors(query, query.input, *pair))
    return {name: square**0.5 for name, square in squares.items()}


def _class_means(query: Query, encoding: Encoding, examples: Dataset) -> tuple[Any, Any]:
    """The mean input of each class, and of all. Missing values are left out."""
    numbers = encoding.class_numbers(examples)
    shape = len(encoding.classes or []), query.topology.group(query.input).size
    sums, counts = np.zeros(shape), np.zeros(shape)
    for chunk in query.chunks({query.input: examples}):
        own = numbers[chunk.rows]
        values = chunk.values[query.input].reshape(len(own), -1)  # 0 where unknown
        known = chunk.known.get(query.input)
        for number in np.unique(own[own >= 0]):
            rows = own == number
            sums[number] += values[rows].sum(axis=0, dtype=np.float64)
            counts[number] += rows.sum() if known is None else known[rows].sum(axis=0).ravel()
    with np.errstate(invalid="ignore"):
        return sums / counts, sums.sum(axis=0, keepdims=True) / counts.sum(axis=0)
