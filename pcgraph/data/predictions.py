"""Writing a network's answers as a CSV."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pcgraph.data.dataset import Dataset

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_predictions(
    path: str | Path, dataset: Dataset, columns: Mapping[str, np.ndarray] | np.ndarray
) -> None:
    """Write one row an item: its place in its source from 1, its id if any, then `columns`.

    `columns` is the decoded answers, which are headed "predicted", or a mapping from headings to
    arrays. An array [n, k] takes k columns.
    """
    positions = np.arange(len(dataset)) if dataset.positions is None else dataset.positions
    table = {"item": positions + 1}
    if dataset.ids is not None:
        table["id"] = dataset.ids
    answers = columns if isinstance(columns, Mapping) else {"predicted": columns}
    for heading, values in answers.items():
        flat = np.asarray(values).reshape(len(values), -1)
        for number, column in enumerate(flat.T, 1):
            table[heading if flat.shape[1] == 1 else f"{heading}.{number}"] = column
    cells = [[as_cell(value) for value in column.tolist()] for column in table.values()]
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_cell, table))
        writer.writerows(zip(*cells, strict=True))


def as_cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
