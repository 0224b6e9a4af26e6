"""What the defaults and the network need to know about the training data."""

import warnings
from dataclasses import dataclass

import numpy as np

from pcgraph.data.dataset import Dataset
from pcgraph.data.encoding import Encoding
from pcgraph.data.stream import Stream

_MOST_ITEMS, _MOST_WINDOWS, _MOST_VALUES = 1000, 64, 20_000_000


@dataclass(frozen=True)
class Statistics:
    """By sensory group, in the neurons' own units. Missing values are left out."""

    items: int | None  # None for a stream
    has_classes: bool
    variances: dict[str, float]  # summed over the group's neurons
    medians: dict[str, np.ndarray]

    @classmethod
    def of(cls, source: Dataset | Stream, encoding: Encoding) -> Statistics:
        """From evenly spaced items, or from one batch of a stream."""
        sample = source if isinstance(source, Dataset) else source.summary[0]
        neurons = sum(np.prod(shape) for shape in encoding.shapes.values())
        count = min(len(sample), _MOST_ITEMS, max(_MOST_VALUES // neurons, 2))
        count = min(count, _MOST_WINDOWS) if encoding.text else count
        rows = np.linspace(0, len(sample) - 1, count).astype(int)
        values, known = encoding.encode(sample, rows, encoding.codecs)
        variances, medians = {}, {}
        for group, own in values.items():
            columns = np.where(known.get(group, True), own, np.nan).reshape(count, -1)
            with warnings.catch_warnings(action="ignore"):  # of neurons that are always missing
                variances[group] = float(np.nansum(np.nanvar(columns, axis=0)))
            middle = np.maximum(np.sum(columns == columns, axis=0, keepdims=True) - 1, 0) // 2
            ordered = np.sort(columns, axis=0)  # NaN goes last
            medians[group] = np.nan_to_num(np.take_along_axis(ordered, middle, axis=0)[0])
        items = len(source) if isinstance(source, Dataset) else None
        if items and encoding.text:
            items = encoding.text[1].count(items)
        return cls(items, encoding.classes is not None, variances, medians)
