"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np

WORD = math.inf
"""Stands for a cell that is no number. No cell may be infinite, so the value is free."""

_EMPTY = {"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\x1a"}
_DECORATION = re.compile(r"^[$€£¥₹]\s*|(?<=^-)[$€£¥₹]|\s*[$€£¥₹%]$|(?<=\d)[\s'\u2019](?=\d{3}\b)")
_WITH_POINT = re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?")
_WITH_COMMA = re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?")


class AmbiguousNumberError(ValueError):
    """A cell such as 1,234 in a file that does not show which its decimal mark is."""


def decimal_mark(cells: Collection[str], delimiter: str) -> str | None:
    """The point or the comma, by the cells that allow only one of them; None if none tells."""
    readings = [_readings(cell) for cell in cells]
    told = [next(iter(reading)) for reading in readings if len(reading) == 1]
    if told:
        return max(".,", key=told.count)
    return "," if delimiter == ";" and not any("." in cell for cell in cells) else None


def number(cell: str, mark: str | None = ".") -> float:
    """A cell's value: NaN if it is empty, WORD if it is no number."""
    if mark != "," and "_" not in cell:
        with suppress(ValueError):
            return float(cell)
    if is_blank(cell):
        return math.nan
    readings = _readings(cell)
    if mark is None and len(set(readings.values())) > 1:
        raise AmbiguousNumberError(cell)
    return readings.get(mark or ".", next(iter(readings.values()), WORD))


def numbers(cells: list[str], mark: str | None) -> np.ndarray:
    """`number` of each cell, but fast where all are plain."""
    joined = "\0".join(cells)
    if "_" not in joined and not (mark == "," and "." in joined):
        plain = joined.replace(",", ".").split("\0") if mark == "," else cells
        with suppress(ValueError):
            if len(plain) == len(cells):
                return np.fromiter(map(float, plain), np.float64, len(cells))
    values = {cell: number(cell, mark) for cell in dict.fromkeys(cells)}
    return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in _EMPTY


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
