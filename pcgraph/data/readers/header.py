"""Where a table starts among the first rows of a file, and what its columns are called."""

from collections import Counter

from pcgraph.data.columns import LABEL_NAMES
from pcgraph.data.readers.cells import is_number, is_word, number

_TITLE_ROWS = 20

Row = list[str]


def find_start(rows: list[Row], label: str | None) -> tuple[int, bool]:
    """How many of `rows` are titles, and whether the row after them is a header."""
    usual = Counter(len(row) for row in rows).most_common(1)[0][0]
    start = 0
    while start < min(_TITLE_ROWS, len(rows) - 1) and _is_title(rows[start:], usual, label):
        start += 1
    return start, _is_header(rows[start], rows[start + 1 :], label)


def column_names(row: Row, header: bool) -> list[str]:
    if not header:
        return [f"column{place}" for place in range(1, len(row) + 1)]
    return [cell.strip() or f"Unnamed: {place}" for place, cell in enumerate(row)]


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
