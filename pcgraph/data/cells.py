"""Numbers and dates as people and spreadsheets write them."""

import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from pcgraph.data.dataset import Column, is_numeric
from pcgraph.errors import DataError

WORD = math.inf
"""Stands for a cell that is no number or no date. No cell may be infinite, so the value is free."""
DAY = 86_400
BOOLEANS = {"false": 0.0, "true": 1.0}
MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>")
"""A missing value in any column. Among numbers and dates, so are "-" and these in any case."""
BLANK = (*{cell.lower() for cell in MISSING}, "-", "\x1a")
AMBIGUOUS_DATE = (
    "holds '{}', and no date shows whether the day or the month comes first; "
    "write the dates as in 2024-12-31"
)

_DECORATION = re.compile(r"^[$€£¥₹]\s*|(?<=^-)[$€£¥₹]|\s*[$€£¥₹%]$|(?<=\d)[\s'\u2019](?=\d{3}\b)")
_WITH_POINT = re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?")
_WITH_COMMA = re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?")

_YEAR = r"(1[5-9]|2[01])\d\d"
_MONTH_NAME = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_MONTH = rf"{_MONTH_NAME}[a-z]*\.?"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m)? ?(z|utc|gmt|[+-]\d\d(:?\d\d)?)?"
_YEAR_LAST = re.compile(rf"(?:{_WEEKDAY})?(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{{4}}|\d\d)\b", re.I)
# As in 31-Jan-24, and in Jan-24, which is how spreadsheets show a month.
_SHORT_YEAR = re.compile(r"((?:\d\d?\W*)?[A-Za-z]+)\W*(\d\d)(?=$|,? \d\d?:)")
DATE = re.compile(
    rf"({_WEEKDAY})?({_YEAR}[./-]\d\d?([./-]\d\d?)?|{_YEAR_LAST.pattern}|\d\d?[/-]{_YEAR}"
    rf"|{_DAY}[ /-]?{_MONTH},?[ /-]?(\d\d){{1,2}}|{_MONTH}[ -]({_DAY},?[ -])?{_YEAR}"
    rf"|{_YEAR}[ -]{_MONTH}([ -]{_DAY})?|{_YEAR}-?q[1-4]|{_YEAR}\d{{4}}t\d{{6}}z?)(,?[ t]+{_TIME})?"
    rf"|{_TIME}|{_MONTH_NAME}-\d\d",
    re.IGNORECASE,
)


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


def seconds(cells: Collection[str], day_first: bool) -> np.ndarray:
    """Dates as seconds since 1970 in UTC: NaN if a cell is empty, WORD if it is no date."""
    import pandas

    def in_full(year: str) -> str:
        return year if len(year) == 4 else f"{20 if year < '69' else 19}{year}"

    def unambiguous(cell: str) -> str:
        if match := year_last(cell):
            day, month, year = match.group(*((1, 2, 3) if day_first else (2, 1, 3)))
            return f"{in_full(year)}-{month}-{day}{cell[match.end() :]}" if int(month) <= 12 else ""
        if match := _SHORT_YEAR.match(cell):
            return f"{match[1]} {in_full(match[2])}{cell[match.end() :]}"
        if cell[-2] in "qQ":
            return f"{cell[:4]}-{3 * int(cell[-1]) - 2}"
        return f"1970-01-01 {cell}" if ":" in cell[:3] else cell

    dates = np.array([unambiguous(cell) if DATE.fullmatch(cell) else "" for cell in cells], object)
    values = np.where([is_blank(cell) for cell in cells], np.nan, WORD)
    for form in ("ISO8601", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p", "mixed"):  # slowest last
        left = np.flatnonzero(np.isinf(values) & (dates != ""))
        read = pandas.to_datetime(dates[left], format=form, errors="coerce", utc=True)
        values[left] = np.where(read.isna(), WORD, read.as_unit("s").asi8)
    return values


def year_last(cell: str) -> re.Match[str] | None:
    """A date such as 01/02/2024, whose groups 1 and 2 are the day and the month in some order."""
    return _YEAR_LAST.match(cell)


def ambiguous_date(cells: Iterable[str]) -> str | None:
    """The first of `cells` that depends on whether the day or the month comes first."""
    matches = filter(None, map(year_last, cells))
    return next((match.string for match in matches if int(match[1]) != int(match[2])), None)


def as_measured(values: np.ndarray, column: Column) -> np.ndarray:
    """A column of numbers, booleans or dates as numbers. Errors continue "'NAME' ..."."""
    dated = column.kind == "dates"
    if values.dtype.kind == "M":
        return as_seconds(values)
    if is_numeric(values) and not dated:
        return values
    text = list(map(str, values.ravel().tolist()))
    words = list(dict.fromkeys(text))
    if not dated:
        read = np.array([number_or_boolean(word, column.spelling) for word in words])
    elif column.spelling is None and (date := ambiguous_date(words)):
        raise DataError(AMBIGUOUS_DATE.format(date))
    else:
        read = seconds(words, column.spelling == "day first")
    if np.isinf(read).any() and not column.chosen:
        raise DataError(f"holds '{words[np.isinf(read).argmax()]}'")
    found = dict(zip(words, np.where(np.isinf(read), np.nan, read).tolist(), strict=True))
    return np.fromiter(map(found.__getitem__, text), np.float64).reshape(values.shape)


def as_seconds(dates: np.ndarray) -> np.ndarray:
    return np.where(np.isnat(dates), np.nan, dates.astype("datetime64[s]").astype(np.float64))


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
