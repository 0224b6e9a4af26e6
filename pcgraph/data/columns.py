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
FEW_ROWS = 10

_ID = re.compile(r"(?i:index|idx|row|no\.?|#|(.*[ _.])?id)|.*[a-z](Id|ID)")
_UNNAMED = re.compile(r"|Unnamed: [\d.]+|\.\.\.\d+")  # as pandas and R call such columns
_FEW_WORDS = 20
_OPTIONS = ("ignore", "words", "numbers")
_RUNNING = "it is a running number"


@dataclass
class Choices:
    """What the user said about the columns. Each is a name, a number from 1, "first" or "last"."""

    label: str | None = None
    ignore: Sequence[str] = ()
    words: Sequence[str] = ()
    numbers: Sequence[str] = ()

    def __post_init__(self) -> None:
        for option in _OPTIONS:
            names = getattr(self, option)
            names = () if names is None else [names] if isinstance(names, str) else names
            setattr(self, option, tuple(map(str, names)))

    def among(self, columns: list[str], source: str) -> tuple[dict[str, str], str | None]:
        """The option that names each of `columns`, if any does, and the label's column."""
        chosen: dict[str, str] = {}
        for option in _OPTIONS:
            for name in getattr(self, option):
                column = _find_column(name, columns)
                if column is None:
                    raise DataError(f"{source}: {option}: {unknown('column', name, columns)}")
                if chosen.setdefault(column, option) != option:
                    raise DataError(f"{source}: both {chosen[column]} and {option} name '{column}'")
        if self.label is None:
            return chosen, None
        label = _find_column(str(self.label), columns)
        if label is None:
            raise NoSuchLabelError(f"{source}: {unknown('label column', str(self.label), columns)}")
        if chosen.get(label) == "ignore":
            raise DataError(f"{source}: '{label}' is the label, so it cannot be ignored")
        return chosen, label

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
            del fields[name], columns[name]

    chosen, label = choices.among(list(fields), source)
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

    inputs = [name for name in fields if name != label and not columns[name].left_out]
    guessed = [name for name in fields if columns[name].left_out and name not in chosen]
    counters = [name for name in guessed if columns[name].left_out == _RUNNING]
    if not inputs and counters:  # it is all there is to learn from, as in a table of x and f(x)
        inputs = counters[-1:]
        columns[inputs[0]] = Column(warning=_may_count_rows(inputs[0]))
    ids = [name for name in guessed if name not in inputs and _mostly_distinct(fields[name])]
    ids.sort(key=lambda name: not _ID.fullmatch(name))
    return Dataset(
        fields,
        tuple(inputs),
        label,
        source,
        fields[ids[0]] if ids else None,
        table=True,
        header=header,
        classed=chosen.get(label or "") == "words",
        columns=columns,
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


def how_to_say(name: str, column: str) -> str:
    """The option that overrules a guess, for a message."""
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
    values, column = _read_words(
        words, np.bincount(codes), cells.decimal_mark(words[:1000]) or mark
    )
    if column.kind in ("words", "booleans"):
        return words[codes], column
    if (doubt := _doubt(name, words, values, column)) is not None:
        cell, cause = doubt
        item = int(np.argmax(words[codes] == cell))
        place = f"item {item + 1}" if rows is None else f"row {rows[item]}"
        ways = f"{how_to_say('words', name)} if the column holds words, or --ignore to leave it out"
        column = replace(
            column, doubt=f"{source}, {place}, column '{name}': {cause}, or use {ways}"
        )
    elif column.kind == "numbers":
        return _narrowed(values[codes]), NUMBERS
    return words[codes], column


def _read_words(
    words: np.ndarray, counts: np.ndarray, mark: str | None
) -> tuple[np.ndarray, Column]:
    """What a column holds whose distinct cells occur `counts` times, and each as a number."""
    if any(cells.DATE.fullmatch(word) and cells.is_word(word) for word in words[:100]):
        matches = [match for match in map(cells.year_last, words) if match]
        days, months = (sum(int(match[place]) > 12 for match in matches) for place in (1, 2))
        order = "day first" if days > months else "month first" if months else None
        seconds = cells.seconds(words, order == "day first")
        if counts[np.isfinite(seconds)].sum() > counts[np.isinf(seconds)].sum():
            return seconds, replace(_dates(seconds), spelling=order)
    numbers = np.array([cells.number(word, mark or ".") for word in words])
    is_word, is_number = np.isinf(numbers), np.isfinite(numbers)
    if not is_word.any():
        return numbers, Column(spelling=mark)
    truths = all(word.lower() in cells.BOOLEANS for word in words[is_word])
    if truths and set(numbers[is_number]) <= {0, 1}:
        return numbers, Column("booleans")
    slips = _words_are_slips(counts[is_word], counts[is_number])
    return numbers, Column("numbers" if slips else "words", spelling=mark)


def _doubt(
    name: str, words: np.ndarray, values: np.ndarray, column: Column
) -> tuple[str, str] | None:
    """A cell that keeps a column from being read as numbers or dates, and why it does."""
    if column.kind == "dates" and not column.spelling and (date := cells.ambiguous_date(words)):
        return date, f"it {cells.AMBIGUOUS_DATE.format(date)}"
    if np.isinf(values).any():
        cell = words[np.isinf(values).argmax()]
        expected = "a date" if column.kind == "dates" else "a finite number"
        return cell, (
            f"expected {expected} or an empty cell, found '{cell[:40]}'. Correct it, "
            f"or use {how_to_say('numbers', name)} to take such cells as missing"
        )
    for cell in () if column.kind == "dates" or column.spelling else words:
        try:
            cells.number(cell, None)
        except DataError as error:
            return cell, f"it {error}"
    return None


def _factorized(text: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct cells of an Arrow array in order of appearance, and each row's among them."""
    from pyarrow import compute

    words = text.unique()
    return as_text(words.to_pylist()), np.asarray(compute.index_in(text, words))


def _words_are_slips(of_words: np.ndarray, of_numbers: np.ndarray) -> bool:
    """By how often each occurs: whether words are slips, unlike the J, Q and K among card ranks."""
    many_codes = len(of_words) > _FEW_WORDS and 4 * of_words.sum() > of_numbers.sum()
    if of_words.sum() > of_numbers.sum() or many_codes:
        return False
    return bool(of_words.min() == 1 or len(of_numbers) > _FEW_WORDS)


def _dates(seconds: np.ndarray) -> Column:
    known = seconds[np.isfinite(seconds)]
    return Column("dates", resolution=next(s for s in (cells.DAY, 60, 1) if not np.any(known % s)))


def _decided(name: str, values: np.ndarray, column: Column, choice: str | None) -> Column:
    """The column as the user chose it, or else with the reason why it is no input, if any."""
    if choice == "ignore":
        return replace(column, left_out="as asked")
    if choice == "words":
        return Column("words", chosen=True)
    if choice == "numbers":
        if column.kind != "words":
            return replace(column, chosen=True, doubt="")
        some = any(map(cells.is_number, map(str, distinct(values))))
        doubt = "" if some else f"column '{name}' is said to hold numbers, but it has none"
        return replace(column, kind="numbers", chosen=True, doubt=doubt)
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
    many = len(counts) > _FEW_WORDS or len(counts) == counts.total() >= FEW_ROWS
    rare = {word: count for word, count in counts.items() if many and count < FEW_ROWS}
    overrule = f"{how_to_say('words', name)} gives each word a neuron"
    if 2 * sum(rare.values()) > counts.total():
        reason = f"most rows hold a word that occurs fewer than {FEW_ROWS} times"
        return replace(column, left_out=reason, warning=overrule)
    warning = f"its {len(rare)} words in fewer than {FEW_ROWS} rows count as missing; {overrule}"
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
    if count < FEW_ROWS or 20 * ties > count:
        return column
    expected = count * (count - 1) / 2 / (steps.sum() // np.gcd.reduce(steps) + 1)
    in_order = 20 * min(np.sum(np.diff(numbers) < 0), np.sum(np.diff(numbers) > 0)) < count
    if expected >= (4.5 if in_order else 9) * (ties + 1):
        overrule = f"{how_to_say('numbers', name)} keeps it"
        return replace(column, left_out=_RUNNING, warning=overrule)
    return replace(column, warning=_may_count_rows(name)) if in_order and not ties else column


def _may_count_rows(name: str) -> str:
    return f"if it only numbers the rows, leave it out with {how_to_say('ignore', name)}"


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
    candidates = [name for name in fields if not _ID.fullmatch(name)]
    if len(candidates) < 2 or not names:
        return None
    coordinates = find_name("x", names) is not None and len(candidates) > 2
    headings = [name for name in LABEL_NAMES if not (name == "y" and coordinates)]
    if called := [name for name in names if name.casefold() in headings]:
        return called[0] if len(called) == 1 else None
    kept = [name for name in names if not columns[name].left_out]
    if names[-1] not in kept and not _mostly_distinct(fields[names[-1]]):
        kept.append(names[-1])  # many classes of a few items each
    for kind in ("words", "booleans"):
        if found := [name for name in kept if columns[name].kind == kind]:
            return found[0] if found == kept[-1:] else None
    numbers = [] if header else [name for name in kept if columns[name].kind == "numbers"]
    first = next((name for name in numbers if are_classes(fields[name])), None)
    return first if [first] == kept[-1:] else None


def _as_label(values: np.ndarray, written: Any, column: Column) -> tuple[np.ndarray, Column]:
    """Classes keep their spelling, and all their words."""
    if values.dtype.kind == "M" and column.kind == "dates":
        return cells.as_seconds(values), NUMBERS
    if column.chosen and column.kind != "words":
        return cells.as_measured(values, column), Column(chosen=True, doubt=column.doubt)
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
