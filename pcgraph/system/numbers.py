"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from pcgraph.errors import DataError

WORD = math.inf
"""Stands for a cell that is no number or no date. No cell may be infinite, so the value is free."""
BOOLEANS = {"false": 0.0, "true": 1.0}
MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>")
"""A missing value in any column. Among numbers and dates, so are "-", "." and these in any case."""
BLANK = (*{cell.lower() for cell in MISSING}, "-", ".", "nat", "\x1a")

_DECORATION = re.compile(r"^[$€£¥₹]\s*|(?<=^-)[$€£¥₹]|\s*[$€£¥₹%]$|(?<=\d)[\s'\u2019](?=\d{3}\b)")
_WITH_POINT = re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?")
_WITH_COMMA = re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?")


def number(cell: str, mark: str | None = ".") -> float:
    """A cell's value: NaN if it is empty, WORD if it is no number. `mark` is the decimal mark."""
    if mark != "," and "_" not in cell:
        with suppress(ValueError):
            return float(cell)
    if is_blank(cell):
        return math.nan
    readings = _readings(cell)
    if mark is None and len(set(readings.values())) > 1:
        raise DataError(
            f"holds '{cell}', in which the mark may be decimal or for thousands; "
            "save the numbers with a decimal point and no thousands separator"
        )
    return readings.get(mark or ".", next(iter(readings.values()), WORD))


def number_or_boolean(cell: str, mark: str | None = ".") -> float:
    return BOOLEANS[cell.lower()] if cell.lower() in BOOLEANS else number(cell, mark)


def plain_numbers(text: Any, mark: str | None) -> np.ndarray | None:
    """`number` of a whole Arrow array at once; None if a cell is more than digits and a mark."""
    import pyarrow
    import pyarrow.compute as compute

    if mark == ",":
        if compute.any(compute.match_substring(text, ".")).as_py():
            return None
        text = compute.replace_substring(text, ",", ".")
    if is_word(text[0].as_py()):  # Arrow is slow to fail on many cells
        return None
    for with_missing in (False, True):
        if with_missing:
            text = compute.if_else(compute.is_in(text, pyarrow.array(MISSING)), None, text)
        with suppress(ValueError):
            numbers = text.cast(pyarrow.float64()).to_numpy(zero_copy_only=False)
            return None if np.isinf(numbers).any() else numbers
    return None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The point or the comma, by the cells that allow only one of them; None if none tells."""
    told = [next(iter(reading)) for reading in map(_readings, cells) if len(reading) == 1]
    return max(".,", key=told.count) if told else None


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in BLANK


def is_word(cell: str) -> bool:
    return math.isinf(number(cell))


def is_number(cell: str) -> bool:
    return math.isfinite(number(cell))


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    plain = _DECORATION.sub("", cell)
    unit = 100 if cell.endswith("%") else 1
    readings = {}
    for mark, thousands, form in ((".", ",", _WITH_POINT), (",", ".", _WITH_COMMA)):
        if form.fullmatch(plain):
            with suppress(ValueError):
                readings[mark] = float(plain.replace(thousands, "").replace(mark, ".")) / unit
    return readings
