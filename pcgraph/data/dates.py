"""Dates as people and spreadsheets write them."""

import re
from collections.abc import Collection, Iterable
from datetime import date

import numpy as np

from pcgraph.system.numbers import WORD, is_blank

DAY = 86_400
ORDERS = {"day first": (1, 2, 3), "month first": (2, 1, 3), "year first": (3, 2, 1)}
"""Where the day, the month and the year stand in a date such as 01/02/03."""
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
_PERIOD = re.compile(
    r"(?P<year>\d{4})[ :/-]?(q(?P<quarter>[1-4])|m(?P<month>\d\d?))"
    r"|q(?P<early>[1-4])[ /-]?(?P<late_year>\d{4})",
    re.IGNORECASE,
)
_ZONE = re.compile(r"(:\d\d(\.\d+)? ?([ap]m)?) ?[+-]\d\d(:?\d\d)?$", re.IGNORECASE)
_DAY_AND_CLOCK = r"(?s)^(?P<day>.*?)(?:,?[ tT]+(?P<clock>\d\d?:.*))?$"
_FORMS = ("ISO8601", "%G-W%V-%u", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p", "mixed")  # by speed
# Excel's days, and Unix time from seconds to nanoseconds: their range, origin and unit.
_COUNTED = [(1e4, 8e4, "1899-12-30", float(DAY))]
_COUNTED += [(1e8 / unit, 4e9 / unit, "1970", unit) for unit in (1, 1e-3, 1e-6, 1e-9)]
DATE = re.compile(
    rf"({_WEEKDAY})?({_YEAR}[./-]\d\d?([./-]\d\d?)?|{_YEAR_LAST.pattern}|\d\d?[/-]{_YEAR}"
    rf"|{_DAY}[ /-]?{_MONTH},?[ /-]?(\d\d){{1,2}}|{_MONTH}[ -]({_DAY},?[ -])?{_YEAR}"
    rf"|{_YEAR}[ -]{_MONTH}([ -]{_DAY})?|{_YEAR}\d{{4}}t\d{{6}}z?)(,?[ t]+{_TIME})?"
    rf"|{_YEAR}[ :/-]?(q[1-4]|m\d\d?|(?-i:W)\d\d)|q[1-4][ /-]?{_YEAR}"
    rf"|{_TIME}|{_MONTH_NAME}-\d\d",
    re.IGNORECASE,
)


def parse(cells: Collection[str], order: str | None, first_year: int = 1969) -> np.ndarray:
    """Dates as datetime64 in UTC, or NaT. Two-digit years are from `first_year` on."""
    import pyarrow
    from pyarrow import compute

    # Many cells share a day or a time of day, and each of those is read only once.
    halves = compute.extract_regex(pyarrow.array(cells, "string"), _DAY_AND_CLOCK)
    days, clocks = (halves.field(half).dictionary_encode() for half in ("day", "clock"))
    written = [clock or "0:00" for clock in clocks.dictionary.to_pylist()]
    since_midnight = time_of_day(written)[np.asarray(clocks.indices)]
    dates = _parse_each(days.dictionary.to_pylist(), order, first_year)
    return dates[np.asarray(days.indices)] + since_midnight


def time_of_day(cells: Collection[str]) -> np.ndarray:
    """The time since midnight in UTC, or NaT. 24:00 is the end of the day."""
    ends = np.array([cell.startswith("24:") for cell in cells], bool)
    clocks = [f"0{cell[2:]}" if end else cell for cell, end in zip(cells, ends, strict=True)]
    return _parse_each(clocks, None, 0) - np.datetime64(0, "us") + ends * np.timedelta64(1, "D")


def _parse_each(cells: list[str], order: str | None, first_year: int) -> np.ndarray:
    import pandas

    def in_full(year: str) -> str:
        return year if len(year) == 4 else str(first_year + (int(year) - first_year) % 100)

    def unambiguous(cell: str) -> str:
        if match := _YEAR_LAST.match(cell):
            day, month, year = match.group(*ORDERS[order or "month first"])
            return f"{in_full(year)}-{month}-{day}{cell[match.end() :]}" if int(month) <= 12 else ""
        if match := _PERIOD.fullmatch(cell):
            year, quarter = match["year"] or match["late_year"], match["quarter"] or match["early"]
            return f"{year}-{match['month'] or 3 * int(quarter) - 2}"
        if match := _SHORT_YEAR.match(cell):
            return f"{match[1]} {in_full(match[2])}{cell[match.end() :]}"
        if "W" in cell[4:6]:
            return f"{cell[:4]}-W{cell[-2:]}-1"
        return f"1970-01-01 {cell}" if ":" in cell[:3] else cell

    dates = np.array([unambiguous(cell) if DATE.fullmatch(cell) else "" for cell in cells], object)
    values = np.full(len(dates), np.datetime64("NaT", "us"))
    for form in _FORMS:
        left = np.flatnonzero(np.isnat(values) & (dates != ""))
        read = pandas.to_datetime(dates[left], format=form, errors="coerce", utc=True)
        values[left] = read.tz_convert(None).to_numpy("M8[us]")
    return values


def seconds(cells: Collection[str], order: str | None) -> np.ndarray:
    """Dates as seconds since 1970 in UTC: NaN if a cell is empty, WORD if it is no date."""
    values = as_seconds(parse(cells, order))
    return np.where(np.isnan(values) & [not is_blank(cell) for cell in cells], WORD, values)


def of_series(cells: np.ndarray, order: str | None) -> np.ndarray:
    """The dates of one series: their years lie together, and their clock is that of the latest."""
    times = parse(cells, order)
    if not any(re.search(r"\d{4}", cell) or ":" in cell[:3] for cell in cells[:100]):
        years = times[~np.isnat(times)].astype("M8[Y]").astype(int) + 1970
        times = parse(cells, order, first_year(years % 100)) if len(years) else times
    if np.isnat(times).any() or not _ZONE.search(cells[0]):
        return times
    local = parse([_ZONE.sub(r"\1", cell) for cell in cells], order)
    # Local midnights are not 24 hours apart when the clocks change.
    daily = len(np.unique(local)) == len(np.unique(local.astype("M8[D]")))
    return local if daily else times + (local - times)[times.argmax()]


def first_year(years: np.ndarray) -> int:
    """Where two-digit years begin: after the longest stretch without one, and not in the future."""
    used, today = np.unique(years), date.today().year
    return today - int(today - used[np.diff(used, prepend=used[-1] - 100).argmax()]) % 100


def from_numbers(numbers: np.ndarray, called_dates: bool) -> np.ndarray:
    """The dates that numbers stand for, as 20240131 does; otherwise the numbers themselves."""
    import pandas

    middle = np.nanmedian(numbers)
    for form, scale in (("%Y%m", 1e2), ("%Y%m%d", 1e4), ("%Y%m%d%H", 1e6), ("%Y%m%d%H%M", 1e8)):
        if 1500 < middle / scale < 2200:
            text = [f"{number:.15g}" for number in numbers]
            read = pandas.to_datetime(text, format=form, errors="coerce")
            if read.notna().mean() > 0.9:
                return read.to_numpy("M8[us]")
    for low, high, origin, unit in _COUNTED if called_dates else ():
        if low < middle < high:
            counts = np.where(abs(numbers) < 10 * high, numbers, np.nan) * unit
            whole = np.rint(counts) if unit > 1 else counts  # a fraction of a day is not exact
            return np.datetime64(origin) + np.rint(whole * 1e6).astype("m8[us]")
    return numbers.astype(np.float64)


def possible_orders(cells: np.ndarray) -> list[str | None]:
    """The orders of day, month and year in which `cells` may be written, the likeliest first."""
    match = next(filter(None, map(_YEAR_LAST.match, cells[:100])), None)
    if match is None:
        return [None]
    shown = order_of(cells)
    orders: list[str | None] = [shown] if shown else ["day first", "month first"]
    return orders + ["year first"] * (len(match[1]) == len(match[3]) == 2)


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
