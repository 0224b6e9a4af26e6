"""Writing a network's answers as a CSV."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pcgraph.data.dataset import Dataset
from pcgraph.system.formats import write_csv


def write_predictions(
    path: str | Path, dataset: Dataset, columns: Mapping[str, np.ndarray] | np.ndarray
) -> None:
    """Write one row an item: its place in its source from 1, its id if any, then `columns`.

    `columns` is the decoded answers, which are headed "predicted", or a mapping from headings to
    arrays. An array [n, k] takes k columns.
    """
    positions = dataset.source_positions
    table = {"item": positions + 1}
    if dataset.ids is not None:
        table["id"] = dataset.ids
    answers = columns if isinstance(columns, Mapping) else {"predicted": columns}
    for heading, values in answers.items():
        flat = np.asarray(values).reshape(len(values), -1)
        for number, column in enumerate(flat.T, 1):
            table[heading if flat.shape[1] == 1 else f"{heading}.{number}"] = column
    write_csv(Path(path), table)
