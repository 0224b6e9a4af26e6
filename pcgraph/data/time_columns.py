"""All guesses about which columns of a table give the time, and which name the sequence."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas
from pyarrow import compute

from pcgraph.data import dates
from pcgraph.data.columns import ID, as_measured, read_column
from pcgraph.data.dataset import folded, is_numeric
from pcgraph.system.numbers import is_blank, is_word

_PARTS = {
    "year": "years?|yr|yyyy",
    "quarter": "quarter|qtr",
    "month": "months?|mo|mon|mnth|mm",
    "week": "weeks?|wk",
    "day": "days?|dd|doy",
    "hour": "hours?|hr|hh",
    "minute": "minutes?",
    "second": "seconds?|secs?",
}
_UNIT = r"([ _.]?(\(.*\)|\[.*\])|[ _./](s|ms|secs?|seconds|min|h|utc))?"
_CALENDAR = re.compile(rf"(.*[ _.])?(date|date.?time|time.?stamp|ds|month|period){_UNIT}")
_TIME = re.compile(rf"(time|t|(time.?)?step|frame|{'|'.join(_PARTS.values())}){_UNIT}")
_SEQUENCE = re.compile(r"(?i)seq|sequence|series|trial|episode|session|subject|run|track|unit")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY = np.timedelta64(1, "D")


@dataclass
class Cells:
    """A table's columns before any is decided on: NumPy arrays, or Arrow arrays of text."""

    written: Mapping[str, Any]
    mark: str | None

    def numbers(self, name: str) -> np.ndarray | None:
        """NaN for a cell that is no number; None unless most are."""
        values, column = read_column(name, self.written[name], self.mark, "", None)
        if column.kind != "numbers":
            return None
        return as_measured(values, replace(column, chosen=True))

    def text(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The distinct cells, and each row's among them."""
        if isinstance(cells := self.written[name], np.ndarray):
            codes, distinct = pandas.factorize(cells, use_na_sentinel=False)
            return distinct.astype(str).astype(object), codes
        trimmed = compute.utf8_trim_whitespace(cells)
        words = trimmed.unique()
        return words.to_numpy(zero_copy_only=False), np.asarray(compute.index_in(trimmed, words))

    def holds_dates(self, name: str) -> bool:
        cells = self.written[name]
        if isinstance(cells, np.ndarray):
            return cells.dtype.kind == "M"
        sample = [cell.strip() for cell in cells[:100].to_pylist() if not is_blank(cell)]
        return 2 * sum(is_word(c) and bool(dates.DATE.fullmatch(c)) for c in sample) > len(sample)

    def holds_clock(self, name: str) -> bool:
        """Whether the cells are times of day without a date."""
        cells = self.written[name]
        return not isinstance(cells, np.ndarray) and ":" in cells[0].as_py().strip()[:3]


def time_columns(cells: Cells, names: list[str]) -> list[str]:
    """Those of `names` that give the time together; none if the rows are simply in order."""
    parts = {part: name for name in reversed(names) if (part := _part_of(name))}
    dated = [name for name in names if cells.holds_dates(name)]
    clock = [name for name in dated if cells.holds_clock(name)][:1]
    if days := [name for name in dated if not cells.holds_clock(name)]:
        day = next(filter(_is_headed_as_time, days), days[0])
        return [day, *(clock or _run_of(parts, "hour", "minute", "second"))]
    periods = [parts[part] for part in ("month", "day", "week", "quarter") if part in parts]
    if "year" in parts and periods:
        within = _run_of(parts, "day", "hour", "minute", "second")
        return [*dict.fromkeys([parts["year"], periods[0], *within, *clock[: len(within) == 1]])]
    if clock or len(names) < 2:
        return clock
    if headed := sorted(filter(_is_headed_as_time, names), key=lambda name: bool(_part_of(name))):
        return headed[:1]
    return names[:1] if _counts_up(cells, names[0]) else []


def readings(cells: Cells, names: list[str], order: str | None) -> Iterator[np.ndarray]:
    """The time of each row, NaT or NaN where it has none: once for each possible order of dates."""
    first, *others = names
    if others and not cells.holds_dates(first):
        parts = {part: _part(cells, name, part) for name in names if (part := _part_of(name))}
        if "year" in parts:
            others = [name for name in names if _part_of(name) not in list(_PARTS)[:5]]
            yield _from_parts(parts) + _time_of_day(cells, others)
            return
    for times in _own_readings(cells, first, order):
        if times.dtype.kind != "M":
            yield np.full(len(times), np.nan) if others else times
        elif others and not np.any(times > times.astype("M8[D]")):
            yield times + _time_of_day(cells, others)
        else:
            yield _past_midnight(times) if cells.holds_clock(first) else times


def sequence_columns(cells: Cells, names: list[str], times: np.ndarray | None) -> list[str]:
    """Those of `names` that tell the sequences apart."""
    names = [name for name in names if not _is_headed_as_time(name)]
    headed = [name for name in names if any(each.fullmatch(name) for each in (ID, _SEQUENCE))]
    if times is not None and 10 * (repeats := repeated(0, times).sum()) >= len(times):
        # Measured numbers also tell the rows of one time apart, but take more values to do so.
        most = np.unique(times, return_counts=True)[1].max()
        words = {name: cells.text(name)[0] for name in names}
        keys = [
            name
            for name, own in words.items()
            if 1 < len(own) <= (len(times) / 2 if name in headed or is_word(own[0]) else most)
        ]
        chosen: list[str] = []
        while keys and 100 * repeats > len(times):  # a clock change or a mistake leaves a few
            left = {
                n: repeated(sequence_numbers(cells, [*chosen, n])[1], times).sum() for n in keys
            }
            chosen.append(min(keys, key=lambda name: (left[name], len(words[name]))))
            repeats = left[chosen[-1]]
            keys.remove(chosen[-1])
        return chosen if 10 * repeats < len(times) else []
    for name in headed:
        called, codes = cells.text(name)
        if np.count_nonzero(np.diff(codes)) < len(called) <= len(codes) / 2:  # a block of rows each
            return [name]
    return []


def sequence_numbers(cells: Cells, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """What each sequence is called, in the order of the rows, and each row's among them."""
    called, numbers = cells.text(names[0])
    for name in names[1:]:
        words, codes = cells.text(name)
        numbers, pairs = pandas.factorize(numbers.astype(np.int64) * len(words) + codes)
        called = called[pairs // len(words)] + ", " + words[pairs % len(words)]
    return called, numbers


def repeated(sequences: np.ndarray | int, times: np.ndarray) -> np.ndarray:
    """Which rows have the time of an earlier row of their sequence."""
    return pandas.DataFrame({"sequence": sequences, "time": times}).duplicated().to_numpy()


def _is_headed_as_time(name: str) -> bool:
    heading = folded(name)
    return name[:1] + name[1:2].strip(" _([") != "T" and bool(  # T is a temperature
        _TIME.fullmatch(heading) or _CALENDAR.fullmatch(heading)
    )


def _part_of(name: str) -> str | None:
    return next((part for part, each in _PARTS.items() if re.fullmatch(each, folded(name))), None)


def _run_of(parts: Mapping[str, str], *wanted: str) -> list[str]:
    """The columns of the `wanted` parts, up to the first that is not there."""
    return [parts[wanted[0]], *_run_of(parts, *wanted[1:])] if wanted and wanted[0] in parts else []


def _counts_up(cells: Cells, name: str) -> bool:
    """Whether a column rises by one step in nine rows of ten, as no measurement does."""
    numbers = cells.numbers(name)
    if numbers is None or len(numbers) < 3:
        return False
    steps = np.diff(numbers)
    return bool(steps.min() > 0 and np.isclose(steps, np.median(steps), 1e-3, 0).mean() >= 0.9)


def _own_readings(cells: Cells, name: str, order: str | None) -> Iterator[np.ndarray]:
    written = cells.written[name]
    if isinstance(written, np.ndarray) and not is_numeric(written):
        yield written.astype("M8[us]")
    elif not cells.holds_dates(name) and (numbers := cells.numbers(name)) is not None:
        yield dates.from_numbers(numbers, bool(_CALENDAR.fullmatch(folded(name))))
    else:
        words, codes = cells.text(name)
        for each in [order] if order else dates.possible_orders(words):
            yield dates.of_series(words, each)[codes]


def _part(cells: Cells, name: str, part: str) -> np.ndarray:
    if (numbers := cells.numbers(name)) is not None:
        return numbers
    words, codes = cells.text(name)
    names = _MONTHS if part == "month" else ("q1", "q2", "q3", "q4")
    known = dict(zip(names, range(1, 13), strict=False))
    return np.array([known.get(word[:3].lower(), np.nan) for word in words])[codes]


def _from_parts(parts: Mapping[str, np.ndarray]) -> np.ndarray:
    year = parts["year"]
    if np.nanmax(year) < 100:
        first = dates.first_year(year[~np.isnan(year)])
        year = first + (year - first) % 100
    month = parts.get("month", 3 * parts.get("quarter", 1) - 2)
    form, numbers = "%Y %m %d", (year, month, parts.get("day", 1))
    if "week" in parts:
        form, numbers = "%G %V %u", (year, parts["week"], 1)
    elif "day" in parts and "month" not in parts:
        form, numbers = "%Y %m %j", (year, 1, parts["day"])
    text = [f"{a:g} {b:g} {c:g}" for a, b, c in np.broadcast(*numbers)]
    return pandas.to_datetime(text, format=form, errors="coerce").to_numpy("M8[us]")


def _time_of_day(cells: Cells, names: list[str]) -> np.ndarray:
    total = np.zeros(1, "m8[us]")
    for name in names:
        if cells.holds_clock(name):
            words, codes = cells.text(name)
            total = total + dates.time_of_day(words.tolist())[codes]
        else:
            unit = _part_of(name) or "hour"
            unit = unit if unit in ("minute", "second") else "hour"
            total = total + pandas.to_timedelta(_part(cells, name, unit), unit).to_numpy("m8[us]")
    return total


def _past_midnight(times: np.ndarray) -> np.ndarray:
    """Times of day, each on the day that keeps the rows in order if there is such a choice."""
    days = np.cumsum(np.diff(times, prepend=times[:1]) < -np.timedelta64(12, "h"))
    unwrapped = times + days * _DAY
    return unwrapped if np.all(np.diff(unwrapped) > 0 * _DAY) else times
