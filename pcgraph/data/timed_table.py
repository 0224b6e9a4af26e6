"""A table as a series: its rows sorted, checked, and put at a regular spacing."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas

from pcgraph.data import dates
from pcgraph.data.choices import Choices, how_to_say
from pcgraph.data.columns import from_columns, table_mark
from pcgraph.data.dataset import Column, Dataset, check_size, is_empty, is_numeric, listed
from pcgraph.data.series import Series, places_within
from pcgraph.data.spacing import Spacing, find_spacing
from pcgraph.data.time_columns import (
    Cells,
    readings,
    repeated,
    sequence_columns,
    sequence_numbers,
    time_columns,
)
from pcgraph.errors import DataError

MAX_FRAMES_A_ROW = 10
_FAR = 10
_FEW_TYPOS = 3
# One zone for each common rule of summer time.
_ZONES = ("Europe/Berlin", "America/New_York", "Europe/London", "Europe/Athens", "Australia/Sydney")

_log = logging.getLogger("pcgraph")


def series_of_columns(
    written: Mapping[str, Any],
    source: str,
    choices: Choices,
    header: bool = True,
    rows: np.ndarray | None = None,
    mark: str | None = None,
) -> Series:
    """Takes what `from_columns` does."""
    cells, names = Cells(written, table_mark(written) or mark), list(written)
    chosen, label = choices.among(names, source)
    free = [name for name in names if name not in chosen and name != label]
    time = choices.columns_of("time", names, source) or time_columns(cells, free)
    places = _Places(cells, source, time, rows)
    found = places.times(choices.dates) if time else []
    free = [name for name in free if name not in time]
    sequence = choices.columns_of("sequence", names, source)
    sequence = sequence or sequence_columns(cells, free, found[0] if time else None)

    # Other dates would only tell the time again.
    others = [name for name in free if name not in sequence and cells.holds_dates(name)]
    measured = {name: written[name] for name in names if name not in (*time, *sequence, *others)}
    if not measured:
        raise DataError(f"{source} has times, but no column of values")
    said: dict[str, Any]
    said = {key: [n for n in chosen if chosen[n] == key] for key in ("ignore", "words", "numbers")}
    table = from_columns(measured, source, Choices(label, **said), header, rows, cells.mark, True)

    if table.inputs and all(is_empty(table.fields[name]).all() for name in table.inputs):
        raise DataError(f"{source} has times, but no values")

    called, numbers = np.array([""]), np.zeros(len(table), int)
    if sequence:
        called, numbers = sequence_numbers(cells, sequence)
        if (nameless := np.isin(called, ("", "nan"))).any():
            raise places.error(nameless[numbers].argmax(), "it names no sequence", sequence[0])
        if len(lone := called[np.bincount(numbers) == 1]):
            _log.warning("%s: a sequence of one row may be misspelt: %s", source, listed(lone))
    grid = places.best_grid(found, numbers, table) if time else places.grid_of_rows(numbers)
    series = grid.filled(table, numbers)

    missing = len(series) - len(grid.order)
    gaps = f", and {missing:,} of {len(series):,} are missing" if missing else ""
    if 2 * missing > len(series) or (missing and not time):
        cause = f"frames are {grid.spacing} apart" if time else "empty rows count as frames"
        _log.warning("%s: %s%s", source, cause, gaps)
    reasons = dict.fromkeys(others, "it is another date")
    reasons |= dict.fromkeys(sequence, f"it names the {len(called):,} sequences")
    reasons |= dict.fromkeys(time, f"it is the time; frames are {grid.spacing} apart{gaps}")
    columns = {**table.columns, **{name: Column(left_out=why) for name, why in reasons.items()}}
    return replace(series, columns=columns, names=called if sequence else None)


@dataclass
class _Grid:
    order: np.ndarray
    """The rows by sequence and time, without copies."""
    times: np.ndarray
    spans: np.ndarray
    """The frames from each of those rows to the next: more than 1 before a gap."""
    spacing: Spacing

    def filled(self, table: Dataset, sequences: np.ndarray) -> Series:
        """With an empty row for each missing frame."""
        check_size(8 * int(self.spans.sum()) * len(table.fields), table.name)
        since = places_within(self.spans)
        rows, times = np.repeat(self.order, self.spans), np.repeat(self.times, self.spans)
        fields = {name: values[rows] for name, values in table.fields.items()}
        if (missing := since > 0).any():
            times = np.where(missing, self.spacing.after(times, since), times)
            for name, values in fields.items():
                empty = np.nan if is_numeric(values) else None if values.dtype.kind == "M" else ""
                fields[name] = values.astype(float) if is_numeric(values) else values
                fields[name][missing] = empty
        frames = replace(table, fields=fields, ids=None)
        return replace(Series.of(frames, np.bincount(sequences[rows]), times), spacing=self.spacing)


@dataclass
class _Places:
    """Puts a table's rows in their places in time, or says which row keeps it from doing so."""

    cells: Cells
    source: str
    time: list[str]
    rows: np.ndarray | None

    def error(self, item: Any, cause: str, column: str | None = None) -> DataError:
        column = column or self.time[0]
        return DataError(f"{self.source}, {self._row(item)}, column '{column}': {cause}")

    def times(self, order: str | None) -> list[np.ndarray]:
        """Each reading of the time columns that gives all rows a time."""
        found = list(readings(self.cells, self.time, order))
        if whole := [times for times in found if not is_empty(times).any()]:
            return whole
        item = min(map(is_empty, found), key=np.sum).argmax()
        shown = f"'{self._shown(item)[:40]}'" if self._shown(item) else "an empty cell"
        raise self.error(item, f"expected a date or a time, found {shown}. {self._ways()}")

    def grid_of_rows(self, sequences: np.ndarray) -> _Grid:
        """Without times, only an empty row can stand for a missing frame."""
        order = np.argsort(sequences, kind="stable")
        spans = np.ones(len(order), int)
        if self.rows is not None and len(order) > 1:
            lines = np.diff(self.rows)
            spans[:-1] = np.where(np.diff(sequences), 1, lines // lines.min())
        spans, same = spans[order], np.bincount(sequences)
        before = np.cumsum(spans) - spans
        return _Grid(
            order, before - np.repeat(before[np.cumsum(same) - same], same), spans, Spacing()
        )

    def best_grid(self, found: list[np.ndarray], sequences: np.ndarray, table: Dataset) -> _Grid:
        """Of several readings of the dates, the one that leaves the fewest frames missing."""
        grids, errors = [], []
        for times in found:
            try:
                grids.append(self._grid(times, sequences, table))
            except DataError as error:
                errors.append(error)
        if not grids:
            raise errors[0]
        best, *others = sorted(grids, key=lambda grid: grid.spans.sum())
        if all(other.spans.sum() > best.spans.sum() for other in others):
            return best
        words, codes = self.cells.text(self.time[0])
        if not dates.order_of(words) and (date := dates.ambiguous_date(words)):
            raise self.error(
                np.argmax(words[codes] == date),
                f"it holds '{date}', and neither the dates nor their spacing show whether the day "
                "or the month comes first; say so with --dates day-first or --dates month-first "
                "(dates= in Python)",
            )
        return best

    def _grid(self, times: np.ndarray, sequences: np.ndarray, table: Dataset) -> _Grid:
        if times.dtype.kind == "M" and repeated(sequences, times).any():
            times = _across_clock_changes(times, sequences)
        order = self._without_copies(np.lexsort((times, sequences)), times, sequences, table)
        follows = np.diff(sequences[order]) == 0
        spacing, frames = find_spacing(times[order], follows)
        spans = np.ones(len(order))
        spans[:-1][follows] = frames
        if not spans.all():
            before, item = order[spans.argmin() :][:2]
            raise self.error(
                item,
                f"the times are irregular: '{self._shown(item)}' follows '{self._shown(before)}', "
                f"while the usual step is {spacing}. {self._ways('Bring them to one spacing')}",
            )
        self._check_gaps(order, spans, follows, spacing)
        return _Grid(order, times[order], spans.astype(int), spacing)

    def _without_copies(
        self, order: np.ndarray, times: np.ndarray, sequences: np.ndarray, table: Dataset
    ) -> np.ndarray:
        """A row that is there twice counts once. Two different rows cannot have one time."""
        again = np.flatnonzero(
            (times[order[1:]] == times[order[:-1]]) & ~np.diff(sequences[order]).astype(bool)
        )
        first, second = order[again], order[again + 1]
        for name in (*table.inputs, *filter(None, [table.label])):
            one, other = table.fields[name][first], table.fields[name][second]
            if (differs := (one != other) & ~(is_empty(one) & is_empty(other))).any():
                item = second[differs.argmax()]
                raise self.error(
                    item,
                    f"'{self._shown(item)}' is also the time of {self._row(first[differs][0])}, "
                    "which has other values. Keep one row for each time, or name the columns of "
                    "the time with --time and of the sequence with --sequence (time= and "
                    "sequence= in Python)",
                )
        return np.delete(order, again + 1)

    def _check_gaps(
        self, order: np.ndarray, spans: np.ndarray, follows: np.ndarray, spacing: Spacing
    ) -> None:
        """Refuse a lone time far from the others, as a typo makes, and a series of mostly gaps."""
        far = spans[:-1] > _FAR * np.quantile(spans, 0.9, method="lower")
        apart = np.r_[True, far | ~follows, True]
        lone = apart[:-1] & apart[1:] & (np.r_[far, False] | np.r_[False, far])
        at_an_end = np.r_[True, ~follows] | np.r_[~follows, True]
        if 0 < len(strays := np.flatnonzero(lone & at_an_end)) <= _FEW_TYPOS:
            place = strays[0]
            gap = max(spans[place], spans[place - 1])
            raise self.error(
                order[place],
                f"'{self._shown(order[place])}' is {gap:,.0f} steps of {spacing} away from all "
                "other times. Correct it, or delete the row",
            )
        if spans.sum() > MAX_FRAMES_A_ROW * len(order):
            before, item = order[spans.argmax() :][:2]
            raise self.error(
                item,
                f"at steps of {spacing}, {len(order):,} rows would be {spans.sum():,.0f} frames, "
                f"and the limit is {MAX_FRAMES_A_ROW} frames a row. The longest gap is from "
                f"'{self._shown(before)}' to '{self._shown(item)}'. {self._ways()}",
            )

    def _row(self, item: Any) -> str:
        return f"item {item + 1}" if self.rows is None else f"row {self.rows[item]}"

    def _shown(self, item: Any) -> str:
        return " ".join(str(self.cells.written[name][item]).strip() for name in self.time).strip()

    def _ways(self, first: str = "Correct it") -> str:
        return f"{first}, or take the rows as they come with {how_to_say('ignore', self.time[0])}"


def _across_clock_changes(times: np.ndarray, sequences: np.ndarray) -> np.ndarray:
    """Local times on the clock of the latest, if the end of summer time explains their repeats."""
    again = repeated(sequences, times)
    newest_first = np.median(np.diff(times).astype(np.int64)) < 0
    for zone in _ZONES:
        local = pandas.DatetimeIndex(times)
        if local[again].tz_localize(zone, "NaT", "shift_forward").isna().all():
            utc = local.tz_localize(zone, again == newest_first, "NaT").tz_convert(None).to_numpy()
            if not np.isnat(utc).any():
                return utc + (times - utc)[utc.argmax()]
    return times
