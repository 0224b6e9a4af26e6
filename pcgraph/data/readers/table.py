"""A table file: where the items start in its grid of cells, and what its columns are called."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from pcgraph.data.cells import BLANK, is_number, is_word, number
from pcgraph.data.columns import LABEL_NAMES, Choices, from_columns
from pcgraph.data.dataset import Dataset
from pcgraph.errors import DataError
from pcgraph.system.garbage import collector_paused
from pcgraph.system.tables import read_grid

_SAMPLE_ROWS = 100
_TITLE_ROWS = 20

Row = list[str]


@collector_paused()  # a wide table makes many small objects
def read_table(path: Path, name: str, choices: Choices) -> Dataset:
    grid = read_grid(path)
    semicolons = grid.attrs.pop("delimiter", None) == ";"
    grid = _without_blank_rows(grid)
    if grid.empty:
        raise DataError(f"{path} holds no items")
    grid, comment = _without_comments(grid)
    cells = [pyarrow.array(column.array) for _, column in grid.items()]
    rows = [
        _trimmed(row) for row in zip(*(c[:_SAMPLE_ROWS].to_pylist() for c in cells), strict=True)
    ]
    start, header = (0, rows[0]) if grid.index[0] == 0 else _find_header(rows, choices.label)
    width = len(header or rows[start])
    start += bool(header)
    body = grid.iloc[start:]
    if body.empty:
        raise DataError(f"{path} has a header but no items")
    if not header and len(comment) == width and _is_header(comment, rows, choices.label):
        header = comment
    _check_lengths(body, width, path)

    names = [cell.strip() or f"Unnamed: {place}" for place, cell in enumerate(header)]
    names = names or [f"column{place + 1}" for place in range(width)]
    twice, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise DataError(f"{path} has {count} columns called '{twice}'; give each its own name")
    columns = {column: cells[place][start:] for place, column in enumerate(names)}
    # Spreadsheets separate cells by semicolons where the comma is the decimal mark.
    points = any("." in cell for row in rows[start:] for cell in row)
    mark = "," if semicolons and not points else None
    return from_columns(columns, name, choices, bool(header), body.index, mark)


def _without_blank_rows(grid: Any) -> Any:
    blank = np.arange(len(grid))
    for place in grid:
        cells = grid[place].iloc[blank].fillna("")
        blank = blank[cells.str.strip().str.lower().isin(BLANK).to_numpy(bool)]
        if not len(blank):
            return grid
    return grid.drop(grid.index[blank])


def _without_comments(grid: Any) -> tuple[Any, Row]:
    """Also gives the last comment above the table, in which NumPy's savetxt puts the header."""
    marked = grid[0].str.startswith("#").to_numpy(bool)
    if not marked.any() or marked.all():
        return grid, []
    lengths = grid.notna().sum(axis=1).to_numpy()
    leading = np.logical_and.accumulate(marked) & grid[0].str.startswith("# ").to_numpy(bool)
    comments = leading | (marked & (lengths != lengths[~marked][-1]))  # #00ff00 is a cell
    above = _trimmed(grid.iloc[comments.argmin() - 1]) if comments[0] else []
    return grid[~comments], [cell.removeprefix("# ") for cell in above if cell != "#"]


def _trimmed(cells: Iterable[Any]) -> Row:
    """A row of the grid, as far as its line goes."""
    return [cell for cell in cells if isinstance(cell, str)]


def _check_lengths(body: Any, width: int, path: Path) -> None:
    wrong = body[width - 1].isna()
    for place in body.columns[width:]:
        wrong |= body[place].fillna("").str.strip() != ""
    if wrong.any():
        row = wrong.idxmax()
        raise DataError(f"{path}, row {row}: expected {width} cells, found {body.loc[row].count()}")


def _find_header(rows: list[Row], label: str | None) -> tuple[int, Row]:
    """How many of `rows` are titles, and the row after them if that is a header."""
    usual = Counter(len(row) for row in rows).most_common(1)[0][0]
    start = 0
    while start < min(_TITLE_ROWS, len(rows) - 1) and _is_title(rows[start:], usual, label):
        start += 1
    first, *body = rows[start:]
    row_names = {row[0] for row in body if len(row) == len(first) + 1 and row[-1].strip()}
    named = len(row_names) == len(body) > 0 and all(n.isdecimal() or is_word(n) for n in row_names)
    if named and all(map(is_word, first)):
        return start, ["", *first]  # R gives the names of the rows no heading
    return start, first if _is_header(first, body, label) else []


def _is_title(rows: list[Row], usual_width: int, label: str | None) -> bool:
    """A lone word in a wider table, or words above a header that names more."""
    filled = _filled(rows[0])
    if not filled or not is_word(filled[0]):
        return not filled
    if len(filled) == 1 and rows[0][0] and usual_width > 1:
        recurs = any(row[0] == rows[0][0] for row in rows[1:])
        if not recurs:
            return True
    return any(
        len(_filled(row)) > len(filled)
        and not any(map(is_number, row))
        and _is_header(row, rows[place + 1 :], label)
        for place, row in enumerate(rows[1:_TITLE_ROWS], 1)
    )


def _is_header(row: Row, body: list[Row], label: str | None) -> bool:
    """Whether `row` is unlike the rows below it."""
    names = _filled(row)
    if len(names) > 2 and names == [str(place) for place in range(len(names))]:
        return True  # pandas numbers the columns of an array so
    called = {*LABEL_NAMES, str(label or "").casefold()}
    numeric = words = 0
    recurs = above_numbers = False
    for place, cell in enumerate(row):
        below = [other[place] for other in body if place < len(other)]
        if not is_word(cell):
            numeric += is_number(cell)
        elif cell in below:
            recurs = True
        elif len(cell) > 1 and cell.strip().casefold() in called:
            return True
        else:
            words += 1
            above_numbers |= 2 * sum(map(is_number, below[:5])) > len(below[:5])
    if recurs or not words:
        return False
    if _rises(row) and not any(map(_rises, body[:1])):
        return True  # years or wavelengths
    return words > numeric if above_numbers else not numeric


def _rises(row: Row) -> bool:
    values = [number(cell) for cell in row if is_number(cell)]
    return len(values) > 3 and values == sorted(set(values))


def _filled(row: Row) -> Row:
    return [cell.strip() for cell in row if cell.strip()]
