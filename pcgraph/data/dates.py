"""Dates as people and spreadsheets write them."""

import re
from collections.abc import Collection, Iterable

import numpy as np

from pcgraph.system.numbers import WORD, is_blank

DAY = 86_400
AMBIGUOUS_DATE = (
    "holds '{}', and no date shows whether the day or the month comes first; "
    "write the dates as in 2024-12-31"
)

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


def seconds(cells: Collection[str], order: str | None) -> np.ndarray:
    """Dates as seconds since 1970 in UTC: NaN if a cell is empty, WORD if it is no date."""
    import pandas

    def in_full(year: str) -> str:
        return year if len(year) == 4 else f"{20 if year < '69' else 19}{year}"

    def unambiguous(cell: str) -> str:
        if match := _YEAR_LAST.match(cell):
            day, month, year = match.group(*((1, 2, 3) if order == "day first" else (2, 1, 3)))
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


def order_of(cells: Iterable[str]) -> str | None:
    """Whether dates such as 01/02/2024 are "day first" or "month first", by their days above 12."""
    matches = [*filter(None, map(_YEAR_LAST.match, cells))]
    days, months = (sum(int(match[place]) > 12 for match in matches) for place in (1, 2))
    return "day first" if days > months else "month first" if months else None


def ambiguous_date(cells: Iterable[str]) -> str | None:
    """The first of `cells` that depends on whether the day or the month comes first."""
    matches = filter(None, map(_YEAR_LAST.match, cells))
    return next((match.string for match in matches if int(match[1]) != int(match[2])), None)


def as_seconds(dates: np.ndarray) -> np.ndarray:
    return np.where(np.isnat(dates), np.nan, dates.astype("datetime64[s]").astype(np.float64))
