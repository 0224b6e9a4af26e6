"""A table file: where the items start in its grid of cells, and what its columns are called."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pyarrow import array, compute

from pcgraph.data.choices import Choices
from pcgraph.data.columns import LABEL_NAMES, from_columns
from pcgraph.data.dataset import Dataset
from pcgraph.data.dates import DATE
from pcgraph.errors import DataError
from pcgraph.system.garbage import collector_paused
from pcgraph.system.numbers import BLANK, is_number, is_word, number
from pcgraph.system.tables import Grid, Row, read_grid

_SAMPLE_ROWS = 100
_TITLE_ROWS = 20
_OUTER_COLUMNS = 500  # so many on each side are enough to tell a header


@collector_paused()  # a wide table makes many small objects
def read_table(
    path: Path, name: str, choices: Choices, build: Callable[..., Dataset] = from_columns
) -> Dataset:
    """`build` makes the items of the columns."""
    grid = _without_comments(_without_blank_rows(read_grid(path)))
    if not len(grid):
        raise DataError(f"{path} holds no items")
    rows = grid.first_rows(_SAMPLE_ROWS)
    start, header = (0, grid.names) if grid.names else _find_header(rows, choices.label)
    if start == len(grid):
        raise DataError(f"{path} has a header but no items")
    width = len(header or rows[start])
    if not header and (comment := grid.commented_header(width)):
        header = comment if _is_header(comment, rows, choices.label) else []
    body = grid.where(np.arange(len(grid)) >= start)
    _check_lengths(body, width, path)

    names = [cell.strip() or f"Unnamed: {place}" for place, cell in enumerate(header)]
    names = names or [f"column{place + 1}" for place in range(width)]
    twice, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise DataError(f"{path} has {count} columns called '{twice}'; give each its own name")
    columns = dict(zip(names, body.columns, strict=False))
    # Spreadsheets separate cells by semicolons where the comma is the decimal mark.
    commas = grid.delimiter == ";" and not any("." in cell for row in rows[start:] for cell in row)
    return build(columns, name, choices, bool(header), body.lines, "," if commas else None)


def _without_blank_rows(grid: Grid) -> Grid:
    blank = np.ones(len(grid), bool)
    for column in grid.columns:
        cells = compute.utf8_lower(compute.utf8_trim_whitespace(column.filter(blank)))
        blank[blank.nonzero()] = compute.is_in(cells, array(BLANK))
        if not blank.any():
            break
    return grid.where(~blank)


def _without_comments(grid: Grid) -> Grid:
    """A line that begins with # is an item if it is as long as the others, as #00ff00 may be."""
    if not len(grid) or (marked := np.asarray(compute.starts_with(grid.columns[0], "#"))).all():
        return grid
    return grid.where(~marked | (grid.lengths == grid.lengths[~marked][-1]))


def _check_lengths(body: Grid, width: int, path: Path) -> None:
    wrong = body.lengths < width
    for column in body.columns[width:]:
        wrong |= np.asarray(compute.not_equal(compute.utf8_trim_whitespace(column), ""))
    if wrong.any():
        row, found = body.lines[wrong][0], body.lengths[wrong][0]
        raise DataError(f"{path}, row {row}: expected {width} cells, found {found}")


def _find_header(rows: list[Row], label: str | None) -> tuple[int, Row]:
    """The first of `rows` that is an item, and the header if there is one."""
    usual = Counter(len(row) for row in rows).most_common(1)[0][0]
    for start, first in enumerate(rows[: _TITLE_ROWS + 1]):
        body = rows[start + 1 :]
        title = bool(body) and _is_title(rows[start:], usual, label)
        # Below a header, a row of words alone can look like a second, longer header.
        if _has_row_names(first, body) and (not title or _are_words(first, body)):
            return start + 1, ["", *first]
        if not title:
            break
    return (start + 1, first) if _is_header(first, body, label) else (start, [])


def _has_row_names(header: Row, body: list[Row]) -> bool:
    """Whether each row begins with a name that has no heading, as R's write.table has it."""
    names = {row[0] for row in body if len(row) == len(header) + 1 and row[-1].strip()}
    fractions = any(is_number(name) and not name.isdecimal() for name in names)
    return len(names) == len(body) > 0 and not fractions and not any(map(is_number, header))


def _are_words(header: Row, body: list[Row]) -> bool:
    return len(header) > 1 and not any(is_number(cell) for row in body for cell in row[1:])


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
        not any(map(is_number, row))
        and len(_filled(row)) > len(filled)
        and _is_header(row, rows[place + 1 :], label)
        for place, row in enumerate(rows[1:_TITLE_ROWS], 1)
    )


def _is_header(row: Row, body: list[Row], label: str | None) -> bool:
    """Whether `row` is unlike the rows below it."""
    names = _filled(row)
    above_dates = not row[0] and any(DATE.fullmatch(below[0]) for below in body[:1])
    if (len(names) > 2 or above_dates) and names == [str(place) for place in range(len(names))]:
        return True  # pandas numbers the columns of an array so
    called = {*LABEL_NAMES, str(label or "").casefold()}
    numeric = words = 0
    recurs = above_numbers = False
    for place, cell in enumerate(row):
        is_label = len(cell) > 1 and cell.strip().casefold() in called
        if not is_label and _OUTER_COLUMNS <= place < len(row) - _OUTER_COLUMNS:
            continue
        below = [other[place] for other in body if place < len(other)]
        if not is_word(cell):
            numeric += is_number(cell)
        elif cell in below:
            recurs = True
        elif is_label:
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
