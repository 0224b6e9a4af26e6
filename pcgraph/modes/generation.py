"""generate: clamp each label, and read the input."""

import numpy as np

from pcgraph.data import Dataset, Encoding
from pcgraph.modes.outcome import Items, Outcome, mean, squared_errors
from pcgraph.modes.query import Query

_PICTURED_SAMPLES = 10


def generate(query: Query, encoding: Encoding, items: Items) -> Outcome:
    """Of several samples a class, it is their mean that is compared with the class's."""
    classes, samples = np.array(encoding.classes), query.task["samples"] or 1
    images = encoding.decode(query.input, query.generated(classes))
    by_class = images.reshape(len(classes), samples, *images.shape[1:])
    examples = items.trained or items.test
    metrics = {}
    if examples is not None and encoding.has_labels(examples):
        means = encoding.decode(query.input, _class_means(query, encoding, examples))
        squares = mean("rmse", squared_errors(by_class.mean(axis=1), means))
        metrics = {name: square**0.5 for name, square in squares.items()}
    shown = by_class[:, :_PICTURED_SAMPLES]
    tiles, names = shown.reshape(-1, *images.shape[1:]), classes.repeat(shown.shape[1]).tolist()
    return Outcome(
        {"images": images, "classes": classes.repeat(samples)},
        metrics,
        lambda pictures, title: pictures.gallery(title, tiles, names),
    )


def _class_means(query: Query, encoding: Encoding, examples: Dataset) -> np.ndarray:
    """The mean input of each class, over the cells that are not empty; NaN where all are."""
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
        return sums / counts
