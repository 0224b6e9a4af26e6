"""All guesses about a table's columns: what each holds, which is the label, which are no inputs.

They are made on the whole table, before it is split. A column in doubt stops `Encoding.fit`, not
the reading: a trained model knows what its columns hold, and has no use for the others.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from operator import eq
from typing import Any

import numpy as np

from pcgraph.data import cells
from pcgraph.data.classes import are_classes, as_numbers, distinct
from pcgraph.data.dataset import (
    NUMBERS,
    Column,
    Dataset,
    NoSuchLabelError,
    as_text,
    find_name,
    is_empty,
    is_numeric,
)
from pcgraph.errors import DataError, unknown

LABEL_NAMES = ("label", "labels", "target", "targets", "class", "y")

_ID = re.compile(r"(?i:index|idx|row|no\.?|#|(.*[ _.])?id)|.*[a-z](Id|ID)")
_UNNAMED = re.compile(r"|Unnamed: [\d.]+|\.\.\.\d+")  # as pandas and R call such columns
_FEW_WORDS = 20
_FEW_ROWS = 10


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns. Each is a name, a number from 1, "first" or "last"."""

    label: str | None = None
    ignore: Sequence[str] = ()
    words: Sequence[str] = ()
    numbers: Sequence[str] = ()

    def by_column(self, columns: list[str], source: str) -> dict[str, str]:
        """The option, if any, that names each of `columns`."""
        chosen: dict[str, str] = {}
        for option in ("ignore", "words", "numbers"):
            names = getattr(self, option) or ()
            for name in map(str, [names] if isinstance(names, str) else names):
                column = _find_column(name, columns)
                if column is None:
                    raise DataError(f"{source}: {option}: {unknown('column', name, columns)}")
                if chosen.setdefault(column, option) != option:
                    raise DataError(f"{source}: both {chosen[column]} and {option} name '{column}'")
        return chosen

    @property
    def name_columns(self) -> bool:
        return bool(self.ignore or self.words or self.numbers)

    def refuse_for(self, source: str) -> None:
        if self.name_columns:
            raise DataError(
                f"ignore, words and numbers name columns of a table file or a data frame, "
                f"which {source} is not"
            )


def from_columns(
    written: Mapping[str, Any],
    source: str,
    choices: Choices,
    header: bool = True,
    rows: Sequence[int] | None = None,
    mark: str | None = None,
) -> Dataset:
    """A table of columns that are NumPy arrays, or Arrow arrays of text that is yet to be read.

    `rows` numbers the rows for messages. `mark` is the decimal mark if no cell shows it.
    """
    sample = (str(cell) for each in list(written.values())[:100] for cell in np.asarray(each[:100]))
    mark = cells.decimal_mark(set(sample)) or mark
    fields, columns = {}, {}
    for name, each in written.items():
        fields[name], columns[name] = _read(name, each, mark, source, rows)
    for name in list(written)[::-1]:  # a spreadsheet also saves the empty columns around a table
        nameless = _UNNAMED.fullmatch(name) if header else name == next(reversed(fields))
        if nameless and len(fields) > 1 and is_empty(fields[name]).all():
            del fields[name]

    chosen = choices.by_column(list(fields), source)
    label = None if choices.label is None else _find_column(str(choices.label), list(fields))
    if label is None and choices.label is not None:
        raise NoSuchLabelError(f"{source}: {unknown('label column', str(choices.label), fields)}")
    if chosen.get(label or "") == "ignore":
        raise DataError(f"{source}: '{label}' is the label, so it cannot be ignored")
    for name in list(takewhile(_UNNAMED.fullmatch, fields)):
        if name != label and name not in chosen:
            del fields[name]
            columns[name] = Column(left_out="it is an index without a heading")

    for name in fields:
        if chosen.get(name) == "words" or _ID.fullmatch(name):
            fields[name] = _spelt(fields[name], written[name])
        columns[name] = _decided(name, fields[name], columns[name], chosen.get(name))
    label = label or _evident_label(fields, columns, chosen, header)
    if label is not None:
        fields[label], columns[label] = _as_label(fields[label], written[label], columns[label])
    left_out = [name for name in fields if columns[name].left_out]
    inputs = [name for name in fields if name != label and not columns[name].left_out]
    guessed = [name for name in left_out if name not in chosen]
    if not inputs:  # as in a table of x and f(x)
        inputs = [name for name in guessed if columns[name].kind == "numbers"][-1:]
        inputs = [name for name in inputs if not _ID.fullmatch(name)]
        columns |= {name: Column(warning=_may_count_rows(name)) for name in inputs}
    ids = [name for name in guessed if name not in inputs and _mostly_distinct(fields[name])]
    return Dataset(
        fields,
        tuple(inputs),
        label,
        source,
        fields[min(ids, key=lambda name: not _ID.fullmatch(name))] if ids else None,
        table=True,
        header=header,
        classed=chosen.get(label or "") == "words",
        columns={name: each for name, each in columns.items() if name in fields or each.left_out},
    )


def as_written(values: np.ndarray) -> np.ndarray:
    """Text as numbers if they print as that very text: 7 and 0.5 do, and 007 stays a word."""
    if is_numeric(values):
        return values
    for kind in (np.int64, np.float64):
        try:
            numbers = values.astype(kind)
        except (ValueError, OverflowError):
            continue
        if np.isfinite(numbers).all() and all(map(eq, map(str, numbers.tolist()), values)):
            return numbers
    return values


def option(name: str, column: str) -> str:
    """How to overrule a guess, for a message."""
    return f"--{name} {column if column.isidentifier() else repr(column)} ({name}= in Python)"


def _read(
    name: str, written: Any, mark: str | None, source: str, rows: Sequence[int] | None
) -> tuple[np.ndarray, Column]:
    """A column's values and what they are. Anything but clean numbers stays text."""
    if isinstance(written, np.ndarray):
        if written.dtype.kind == "M":
            return written, _dates(cells.as_seconds(written))
        kinds = {"b": Column("booleans"), "O": Column("words"), "U": Column("words")}
        return written, kinds.get(written.dtype.kind, NUMBERS)
    if (numbers := cells.plain_numbers(written, mark)) is not None:
        return _narrowed(numbers), NUMBERS

    words, codes = _factorized(written)
    mark = cells.decimal_mark(words[:1000]) or mark
    values = np.array([cells.number(word, mark or ".") for word in words])
    column, expected = Column(spelling=mark), "a finite number"

    def in_doubt(index: int, cause: str) -> tuple[np.ndarray, Column]:
        item = int(np.argmax(codes == index))
        place = f"item {item + 1}" if rows is None else f"row {rows[item]}"
        return words[codes], replace(column, doubt=f"{source}, {place}, column '{name}': {cause}")

    if np.isinf(values).any():
        truths = [cells.BOOLEANS.get(word.lower(), cells.WORD) for word in words]
        if not np.any(np.isinf(values) & np.isinf(truths)) and _are_flags(values):
            return words[codes], Column("booleans")
        if dates := _read_dates(words, np.bincount(codes)):
            (values, column), expected = dates, "a date"
            if column.spelling is None and (date := cells.ambiguous_date(words)):
                cause = f"it {cells.AMBIGUOUS_DATE.format(date)}, or use {_instead(name)}"
                return in_doubt(words.tolist().index(date), cause)
        elif not _words_are_slips(values, np.bincount(codes)):
            return words[codes], Column("words", spelling=mark)
    if np.isinf(values).any():
        index = int(np.isinf(values).argmax())
        return in_doubt(
            index,
            f"expected {expected} or an empty cell, found '{words[index][:40]}'; correct it, or "
            f"use {option('numbers', name)} to take such cells as missing, or {_instead(name)}",
        )
    if column.kind != "numbers":
        return words[codes], column
    for index, word in enumerate(() if mark else words):
        try:
            cells.number(word, None)
        except DataError as error:
            return in_doubt(index, f"it {error}, or use {_instead(name)}")
    return _narrowed(values[codes]), NUMBERS


def _instead(name: str) -> str:
    return f"{option('words', name)} if the column holds words, or --ignore to leave it out"


def _factorized(text: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct cells of an Arrow array in order of appearance, and each row's among them."""
    from pyarrow import compute

    words = text.unique()
    return as_text(words.to_pylist()), np.asarray(compute.index_in(text, words))


def _are_flags(numbers: np.ndarray) -> bool:
    return set(numbers[np.isfinite(numbers)]) <= {0, 1}


def _words_are_slips(numbers: np.ndarray, counts: np.ndarray) -> bool:
    """Whether words are slips in a column of numbers, unlike the J, Q and K among card ranks."""
    of_words, of_numbers = counts[np.isinf(numbers)], counts[np.isfinite(numbers)]
    many_codes = len(of_words) > _FEW_WORDS and 4 * of_words.sum() > of_numbers.sum()
    if of_words.sum() > of_numbers.sum() or many_codes:
        return False
    return bool(of_words.min() == 1 or len(of_numbers) > _FEW_WORDS)


def _read_dates(words: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, Column] | None:
    """The words as seconds, if most cells are dates. A day above 12 shows which comes first."""
    if not any(map(cells.DATE.fullmatch, words[:100])):
        return None
    matches = [match for match in map(cells.year_last, words) if match]
    days, months = (sum(int(match[place]) > 12 for match in matches) for place in (1, 2))
    order = "day first" if days > months else "month first" if months else None
    seconds = cells.seconds(words, order == "day first")
    if counts[np.isfinite(seconds)].sum() <= counts[np.isinf(seconds)].sum():
        return None
    return seconds, replace(_dates(seconds), spelling=order)


def _dates(seconds: np.ndarray) -> Column:
    return Column("times" if np.any(seconds[np.isfinite(seconds)] % 86400) else "dates")


def _decided(name: str, values: np.ndarray, column: Column, choice: str | None) -> Column:
    """The column as the user chose it, or else with the reason why it is no input, if any."""
    if choice == "ignore":
        return replace(column, left_out="as asked")
    if choice == "words":
        return Column("words", chosen=True)
    if choice == "numbers":
        kind = "numbers" if column.kind == "words" else column.kind
        return Column(kind, chosen=True, spelling=column.spelling)
    fractional = values.dtype.kind == "f" and np.any(np.floor(values) < values)
    if fractional or values.ndim > 1 or column.kind not in ("numbers", "words"):
        return column
    if _ID.fullmatch(name) and _mostly_distinct(values):
        return replace(column, left_out="it is an id")
    if column.kind == "words":
        return _with_rare_words(name, values, column)
    return _with_running_numbers(name, values, column) if is_numeric(values) else column


def _with_rare_words(name: str, values: np.ndarray, column: Column) -> Column:
    """A neuron that few rows use learns those rows by heart, as with surnames and free text."""
    counts = Counter(values.tolist())
    for missing in cells.MISSING:
        del counts[missing]
    many = len(counts) > _FEW_WORDS or len(counts) == counts.total() >= _FEW_ROWS
    rare = {word: count for word, count in counts.items() if many and count < _FEW_ROWS}
    overrule = f"{option('words', name)} gives each word a neuron"
    if 2 * sum(rare.values()) > counts.total():
        reason = f"most rows hold a word that occurs fewer than {_FEW_ROWS} times"
        return replace(column, left_out=reason, warning=overrule)
    warning = f"its {len(rare)} words in fewer than {_FEW_ROWS} rows count as missing; {overrule}"
    return replace(column, missing=(*cells.MISSING, *rare), warning=warning if rare else "")


def _with_running_numbers(name: str, values: np.ndarray, column: Column) -> Column:
    """Measurements repeat by chance, the more so the denser they lie. Running numbers do not.

    Among n draws from r values, about n (n - 1) / 2r pairs are equal. None is, with a chance of
    1 in 8,000 where 9 are expected, and of 1 in 90 for 4.5, which is enough if they are in order.
    """
    if len(set(values[:40].tolist())) < 0.75 * len(values[:40]):
        return column
    numbers = values[np.abs(values) < 2**62].astype(np.int64)
    steps, count = np.diff(np.sort(numbers)), len(numbers)
    ties = np.count_nonzero(steps == 0)
    if count < _FEW_ROWS or 20 * ties > count:
        return column
    expected = count * (count - 1) / 2 / (steps.sum() // np.gcd.reduce(steps) + 1)
    in_order = 20 * min(np.sum(np.diff(numbers) < 0), np.sum(np.diff(numbers) > 0)) < count
    if expected >= (4.5 if in_order else 9) * (ties + 1):
        overrule = f"{option('numbers', name)} keeps it"
        return replace(column, left_out="it is a running number", warning=overrule)
    return replace(column, warning=_may_count_rows(name)) if in_order and not ties else column


def _may_count_rows(name: str) -> str:
    return f"if it only numbers the rows, leave it out with {option('ignore', name)}"


def _mostly_distinct(values: np.ndarray) -> bool:
    count, filled = len(distinct(values)), np.count_nonzero(~is_empty(values))
    return count == len(values) or count > max(_FEW_WORDS, filled / 2)


def _evident_label(
    fields: Mapping[str, np.ndarray],
    columns: Mapping[str, Column],
    chosen: Mapping[str, str],
    header: bool,
) -> str | None:
    """The one column that is called a label, or else the last if it alone holds classes."""
    names = [name for name in fields if chosen.get(name) != "ignore"]
    kept = [name for name in names if not columns[name].left_out]
    coordinates = find_name("x", names) and sum(not _ID.fullmatch(name) for name in names) > 2
    called = [name for name in names if name.casefold() in LABEL_NAMES]
    called = [name for name in called if not (name.casefold() == "y" and coordinates)]
    if called or len(names) < 2:
        return called[0] if len(called) == 1 < len(names) else None
    if not _mostly_distinct(fields[names[-1]]) and names[-1] not in kept:
        kept.append(names[-1])  # many classes of a few items each
    if not kept or sum(not _ID.fullmatch(name) for name in names) < 2:
        return None
    for kind in ("words", "booleans"):
        if found := [name for name in kept if columns[name].kind == kind]:
            return found[0] if found == kept[-1:] else None
    numbers = [] if header else [name for name in kept if columns[name].kind == "numbers"]
    first = next((name for name in numbers if are_classes(fields[name])), None)
    return first if first == kept[-1] else None


def _as_label(values: np.ndarray, written: Any, column: Column) -> tuple[np.ndarray, Column]:
    """Classes keep their spelling, and all their words."""
    if values.dtype.kind == "M":
        return cells.as_seconds(values), NUMBERS
    if column.chosen and column.kind != "words":
        return cells.as_measured(values, column), Column(chosen=True)
    if column.kind == "booleans" and not is_numeric(values):
        values = np.where(np.isnan(cells.as_measured(values, column)), "", values)
    if column.kind != "numbers":
        return values, Column("words", chosen=column.chosen)
    spelt = _spelt(values, written) if are_classes(values) else values
    return spelt, Column(doubt=column.doubt)


def _spelt(values: np.ndarray, written: Any) -> np.ndarray:
    """Numbers in their own spelling if that is a plain one, so that 007 does not become 7."""
    if isinstance(written, np.ndarray) or not is_numeric(values):
        return values
    words, codes = _factorized(written)
    words[[cells.is_blank(word) for word in words]] = ""
    return values if as_numbers(words) is None else as_written(words)[codes]


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    """Whole numbers as integers, which print as they were written and take half the memory."""
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(np.int32)
    return whole if np.array_equal(whole, numbers) else numbers


def _find_column(name: str, columns: list[str]) -> str | None:
    places = {str(number): column for number, column in enumerate(columns, 1)}
    named = list(dropwhile(_UNNAMED.fullmatch, columns))
    places |= dict(zip(("first", "last"), named[:1] + named[-1:], strict=False))
    return find_name(name, columns) or places.get(name)
