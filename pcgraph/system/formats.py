"""The formats that results are written in: CSV, NPZ, and those of pictures."""

import csv
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pcgraph.errors import UsageError
from pcgraph.system.numbers import is_number

_PICTURE_FORMATS = ("png", "svg", "pdf")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def picture_formats(asked: str | Iterable[str] | None) -> tuple[str, ...]:
    """From a list, or words with commas between them. None stands for PNG."""
    words = (asked if isinstance(asked, str) else ",".join(map(str, asked or ["png"]))).split(",")
    formats = tuple(dict.fromkeys(word.strip(" .").lower() for word in words))
    for other in (name for name in formats if name not in _PICTURE_FORMATS):
        raise UsageError(f"a picture is a .png, an .svg or a .pdf file, not '.{other}'")
    return formats


def write_csv(
    path: Path,
    columns: Mapping[str, np.ndarray],
    headings: list[str] | None = None,
    delimiter: str = ",",
) -> None:
    """The `headings` are the columns' names unless given. An empty list leaves that row out."""
    cells = [[as_cell(value) for value in column.tolist()] for column in columns.values()]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter)
        if headings := list(columns) if headings is None else headings:
            writer.writerow(map(as_cell, headings))
        writer.writerows(zip(*cells, strict=True))


def as_cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and value != "-" and not is_number(value):
        return f"'{value}"
    return value


def write_npz(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """As `np.savez`, which would take a group named `file` for its own argument."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            plain = array.astype(str) if array.dtype == object else array  # or it would be a pickle
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, plain, allow_pickle=False)
