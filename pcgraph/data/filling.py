"""Writing guesses into the empty cells of a table, and leaving every other cell as it is."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from pcgraph.data.choices import Choices
from pcgraph.data.columns import from_columns, table_mark
from pcgraph.data.dataset import Column, Dataset
from pcgraph.system.formats import write_csv
from pcgraph.system.numbers import is_blank
from pcgraph.system.tables import SUFFIXES

_SHORT_YEAR = re.compile(r"^(\d\d?[./-]\w+[./-])(\d\d)\b")
_UNITS = re.compile(r"-?([$€£¥₹]\s*)?.*?(\s*[$€£¥₹%])?")

Guesses = Mapping[str, tuple[np.ndarray, np.ndarray]]
"""By column: the rows of its missing values, and a guess for each."""


@dataclass
class TypedTable:
    """A table's items, and its cells as they were typed."""

    items: Dataset
    cells: Mapping[str, Any]
    mark: str | None = None

    @classmethod
    def around(cls, part: Dataset) -> TypedTable:
        """The whole file that `part` was read from or, if there is none, `part` itself."""
        path = Path(part.name)
        if not (path.name.lower().endswith(SUFFIXES) and path.is_file()):
            return cls(part, part.fields)
        from pcgraph.data.readers.table import read_table

        found: list[Any] = []

        def build(cells: Any, *arguments: Any) -> Dataset:
            found.extend([cells, table_mark(cells) or arguments[-1]])
            return from_columns(cells, *arguments)

        words = [name for name, c in part.columns.items() if c.chosen and c.kind == "words"]
        return cls(read_table(path, part.name, Choices(part.label, words=words), build), *found)

    def write(self, path: Path, guesses: Guesses) -> None:
        """As a CSV. Beside decimal commas, semicolons separate the cells."""
        table = {}
        for name, cells in self.cells.items():
            table[name] = column = np.array(
                cells.tolist() if isinstance(cells, np.ndarray) else cells.to_pylist(), object
            )
            if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
                column[np.isnan(cells)] = ""
            if name in guesses:
                rows, values = guesses[name]
                column[rows] = _spelt(
                    values, np.delete(column, rows), self.items.columns[name], self.mark
                )
        headings = ["" if name.startswith("Unnamed: ") else name for name in table]
        delimiter = ";" if self.mark == "," else ","
        write_csv(path, table, headings if self.items.header else [], delimiter)


def filled_frame(frame: Any, guesses: Guesses) -> Any:
    """A copy, as a data frame of pandas. A column keeps its dtype if that can hold the guesses."""
    import pandas

    if not isinstance(frame, pandas.DataFrame):
        frame = pandas.DataFrame({name: np.asarray(frame[name]) for name in frame.columns})
    frame = frame.copy()
    for key in (key for key in frame.columns if str(key) in guesses):
        (rows, values), column = guesses[str(key)], frame[key]
        if column.dtype.kind in "iu" and values.dtype.kind == "f":
            values = np.rint(values)
        if column.dtype == "str" or isinstance(column.dtype, pandas.StringDtype):
            known = np.delete(column.to_numpy(object), rows)
            values = np.array(_spelt(values, known, Column(), table_mark({"": known})), object)
        cells = column.to_numpy(object, copy=True)
        cells[rows] = values
        if isinstance(column.dtype, pandas.CategoricalDtype):
            new = [x for x in dict.fromkeys(values.tolist()) if x not in column.cat.categories]
            column = column.cat.add_categories(new) if new else column
        words = column.dtype.kind == "f" and any(isinstance(x, str) for x in values)
        frame[key] = pandas.Series(cells, frame.index, object).astype(
            object if words else column.dtype
        )
    return frame


def _spelt(values: np.ndarray, known: np.ndarray, column: Column, mark: str | None) -> list[str]:
    """Guesses as text, in the manner of the column's `known` cells."""
    from pandas.tseries.api import guess_datetime_format

    samples = [cell.strip() for cell in map(str, known[:1000]) if not is_blank(cell)]
    words, form = {cell.lower(): cell for cell in samples}, None
    if samples and isinstance(values[0], date):
        sample, short = _SHORT_YEAR.subn(r"\g<1>20\2", samples[0])  # pandas needs the century
        with warnings.catch_warnings(action="ignore"):
            form = guess_datetime_format(sample, dayfirst=column.spelling == "day first")
        form = form.replace("%Y", "%y") if form and short else form

    units = _UNITS.fullmatch(samples[0]) if samples else None
    before, after = units.groups("") if units else ("", "")

    def text(value: Any) -> str:
        if isinstance(value, bool):
            return words.get(str(value).lower(), str(value).lower())
        if isinstance(value, float):
            value *= 100 if after.endswith("%") else 1
            digits = max(6, len(f"{abs(value):.0f}"))
            number = f"{abs(value):.{digits}g}".replace(".", mark or ".")
            return "-" * (value < 0) + before + number + after
        return value.strftime(form) if form else str(value)

    return [text(value) for value in values.tolist()]
