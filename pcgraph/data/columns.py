"""All guesses about a table's columns: what each holds, which is the label, which are no inputs.

They are made on the whole table, before it is split. A column in doubt stops `Encoding.fit`, not
the reading: a trained model knows what its columns hold, and has no use for the others.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile
from operator import eq
from typing import Any

import numpy as np

from pcgraph.data import dates
from pcgraph.data.choices import UNNAMED, Choices, how_to_say
from pcgraph.data.classes import as_numbers, distinct
from pcgraph.data.dataset import (
    NUMBERS,
    Column,
    Dataset,
    are_equal,
    as_text,
    find_name,
    is_empty,
    is_numeric,
)
from pcgraph.errors import DataError
from pcgraph.system.numbers import (
    BOOLEANS,
    MISSING,
    decimal_mark,
    is_blank,
    is_number,
    is_word,
    number,
    number_or_boolean,
    plain_numbers,
)

LABEL_NAMES = ("label", "labels", "target", "targets", "class", "y")
_FEW_ROWS = 10

ID = re.compile(r"(?i:index|idx|row|no\.?|#|(.*[ _.])?id)|.*[a-z](Id|ID)")
_FEW_VALUES = 20
_RUNNING = "it is a running number"


def from_columns(
    written: Mapping[str, Any],
    source: str,
    choices: Choices,
    header: bool = True,
    rows: np.ndarray | None = None,
    mark: str | None = None,
    in_time: bool = False,
) -> Dataset:
    """A table of columns that are NumPy arrays, or Arrow arrays of text that is yet to be read.

    `rows` numbers the rows for messages. `mark` is the decimal mark if no cell shows it.
    Rows that are `in_time` have no label unless one is named, and their numbers may well rise.
    """
    mark = table_mark(written) or mark
    fields, columns = {}, {}
    for name, each in written.items():
        fields[name], columns[name] = read_column(name, each, mark, source, rows)
    for name in list(written)[::-1]:  # a spreadsheet also saves the empty columns around a table
        nameless = UNNAMED.fullmatch(name) if header else name == next(reversed(fields))
        if nameless and len(fields) > 1 and is_empty(fields[name]).all():
            del fields[name], columns[name]

    chosen, label = choices.among(list(fields), source)
    for name in list(takewhile(UNNAMED.fullmatch, fields)):
        if name != label and name not in chosen:
            del fields[name]
            columns[name] = Column(left_out="it is an index without a heading")
    for name in fields:
        if chosen.get(name) == "words" or ID.fullmatch(name):
            fields[name] = _spelt(fields[name], written[name])
        columns[name] = _decided(name, fields[name], columns[name], chosen.get(name), in_time)
    label = label or (None if in_time else _evident_label(fields, columns, chosen, header))
    if label is not None:
        fields[label], columns[label] = _as_label(fields[label], written[label], columns[label])

    inputs = [name for name in fields if name != label and not columns[name].left_out]
    guessed = [name for name in fields if columns[name].left_out and name not in chosen]
    counters = [name for name in guessed if columns[name].left_out == _RUNNING]
    if not inputs and counters:  # it is all there is to learn from, as in a table of x and f(x)
        inputs = counters[-1:]
        columns[inputs[0]] = Column(warning=_may_count_rows(inputs[0]))
    ids = [name for name in guessed if name not in inputs and _mostly_distinct(fields[name])]
    ids.sort(key=lambda name: not ID.fullmatch(name))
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


def table_mark(written: Mapping[str, Any]) -> str | None:
    """The decimal mark, if the first cells of a table show it."""
    sample = (str(cell) for each in list(written.values())[:100] for cell in np.asarray(each[:100]))
    return decimal_mark(set(sample))


def without_copies(table: Dataset, labels: np.ndarray, headings: list[str]) -> Dataset:
    """A column is no input if it holds the labels, or the words for which they are codes."""
    targets, many = labels.reshape(len(labels), -1).T, len(labels) >= _FEW_ROWS

    def is_copy(name: str) -> bool:
        values, named = table.fields[name], name in headings or name.casefold() in LABEL_NAMES
        if named and table.columns[name].kind == "words":
            pairs = {*zip(values, map(tuple, targets.T), strict=True)}
            return len(pairs) == len({*values}) == len({label for _, label in pairs})
        return (many or name in headings) and any(are_equal(values, each) for each in targets)

    copy = Column(left_out="it equals the labels", warning="--words or --numbers keeps it")
    copies = {
        name: copy for name in table.inputs if not table.columns[name].chosen and is_copy(name)
    }
    inputs = tuple(name for name in table.inputs if name not in copies)
    return replace(table, inputs=inputs, columns={**table.columns, **copies})


def are_classes(labels: np.ndarray) -> bool:
    """Whether a column of labels names classes, rather than measures something."""
    numbers = as_numbers(labels)
    if numbers is None or labels.dtype.kind == "b" or labels.dtype == np.uint8:
        return True
    written = numbers[~np.isnan(numbers)]
    names = np.unique(written).astype(np.float64)
    repeated = 2 * len(names) <= len(written)
    whole = bool(np.all(names == np.round(names)))
    if len(names) <= _FEW_VALUES:
        return repeated or (whole and bool(np.all(np.abs(names) < 100)))
    counted = names[0] in (0, 1) and names[-1] - names[0] + 1 == len(names)
    return repeated and whole and bool(counted)


def as_measured(values: np.ndarray, column: Column) -> np.ndarray:
    """A column of numbers, booleans or dates as numbers. Errors continue "'NAME' ..."."""
    dated = column.kind == "dates"
    if values.dtype.kind == "M":
        return dates.as_seconds(values)
    if is_numeric(values) and not dated:
        return values
    text = list(map(str, values.ravel().tolist()))
    words = list(dict.fromkeys(text))
    if not dated:
        read = np.array([number_or_boolean(word, column.spelling) for word in words])
    elif column.spelling is None and (date := dates.ambiguous_date(words)):
        raise DataError(dates.AMBIGUOUS_DATE.format(date))
    else:
        read = dates.seconds(words, column.spelling)
    if np.isinf(read).any() and not column.chosen:
        raise DataError(f"holds '{words[np.isinf(read).argmax()]}'")
    found = dict(zip(words, np.where(np.isinf(read), np.nan, read).tolist(), strict=True))
    return np.fromiter(map(found.__getitem__, text), np.float64).reshape(values.shape)


def as_written(values: np.ndarray) -> np.ndarray:
    """Text as numbers if they print as that very text: 7 and 0.5 do, and 007 stays a word."""
    if is_numeric(values):
        return values
    for kind in (np.int64, np.float64):
        try:
            numbers = values.astype(kind)
        except ValueError, OverflowError:
            continue
        if np.isfinite(numbers).all() and all(
            map(eq, map(str, numbers.tolist()), values, strict=True)
        ):
            return numbers
    return values


def read_column(
    name: str, written: Any, mark: str | None, source: str, rows: np.ndarray | None
) -> tuple[np.ndarray, Column]:
    """A column's values and what they are. Anything but clean numbers stays text."""
    if isinstance(written, np.ndarray):
        if written.dtype.kind == "M":
            return written, _dates(dates.as_seconds(written))
        kinds = {"b": Column("booleans"), "O": Column("words"), "U": Column("words")}
        return written, kinds.get(written.dtype.kind, NUMBERS)
    if (numbers := plain_numbers(written, mark)) is not None:
        return _narrowed(numbers), NUMBERS

    words, codes = factorized(written)
    values, column = _read_words(words, np.bincount(codes), decimal_mark(words[:1000]) or mark)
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
    if any(dates.DATE.fullmatch(word) and is_word(word) for word in words[:100]):
        order = dates.order_of(words)
        seconds = dates.seconds(words, order)
        if counts[np.isfinite(seconds)].sum() > counts[np.isinf(seconds)].sum():
            return seconds, replace(_dates(seconds), spelling=order)
    numbers = np.array([number(word, mark or ".") for word in words])
    wordy, numeric = np.isinf(numbers), np.isfinite(numbers)
    if not wordy.any():
        return numbers, Column(spelling=mark)
    if all(word.lower() in BOOLEANS for word in words[wordy]) and {*numbers[numeric]} <= {0, 1}:
        return numbers, Column("booleans")
    slips = _words_are_slips(counts[wordy], counts[numeric], _has_fractions(numbers))
    return numbers, Column("numbers" if slips else "words", spelling=mark)


def _doubt(
    name: str, words: np.ndarray, values: np.ndarray, column: Column
) -> tuple[str, str] | None:
    """A cell that keeps a column from being read as numbers or dates, and why it does."""
    if column.kind == "dates" and not column.spelling and (date := dates.ambiguous_date(words)):
        return date, f"it {dates.AMBIGUOUS_DATE.format(date)}"
    if np.isinf(values).any():
        cell = words[np.isinf(values).argmax()]
        expected = "a date" if column.kind == "dates" else "a finite number"
        return cell, (
            f"expected {expected} or an empty cell, found '{cell[:40]}'. Correct it, "
            f"or use {how_to_say('numbers', name)} to take such cells as missing"
        )
    for cell in () if column.kind == "dates" or column.spelling else words:
        try:
            number(cell, None)
        except DataError as error:
            return cell, f"it {error}"
    return None


def factorized(text: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct cells of an Arrow array in order of appearance, and each row's among them."""
    from pyarrow import compute

    words = text.unique()
    return as_text(words.to_pylist()), np.asarray(compute.index_in(text, words))


def _words_are_slips(of_words: np.ndarray, of_numbers: np.ndarray, measured: bool) -> bool:
    """By how often each occurs: whether words are slips, unlike the J, Q and K among card ranks."""
    many_codes = len(of_words) > _FEW_VALUES and 4 * of_words.sum() > of_numbers.sum()
    if of_words.sum() > of_numbers.sum() or many_codes:
        return False
    return bool(measured or of_words.min() == 1 or len(of_numbers) > _FEW_VALUES)


def _dates(seconds: np.ndarray) -> Column:
    known = seconds[np.isfinite(seconds)]
    return Column("dates", resolution=next(s for s in (dates.DAY, 60, 1) if not np.any(known % s)))


def _decided(
    name: str, values: np.ndarray, column: Column, choice: str | None, in_time: bool
) -> Column:
    """The column as the user chose it, or else with the reason why it is no input, if any."""
    if choice == "ignore":
        return replace(column, left_out="as asked")
    if choice == "words":
        return Column("words", chosen=True)
    if choice == "numbers":
        if column.kind != "words":
            return replace(column, chosen=True, doubt="")
        some = any(map(is_number, map(str, distinct(values))))
        doubt = "" if some else f"column '{name}' is said to hold numbers, but it has none"
        return replace(column, kind="numbers", chosen=True, doubt=doubt)
    if _has_fractions(values) or values.ndim > 1 or column.kind not in ("numbers", "words"):
        return column
    if ID.fullmatch(name) and _mostly_distinct(values):
        return replace(column, left_out="it is an id")
    if column.kind == "words":
        if in_time and (values == values[0]).all():
            return replace(column, left_out="it never changes")
        return _with_rare_words(name, values, column)
    if in_time or not is_numeric(values):
        return column
    return _with_running_numbers(name, values, column)


def _with_rare_words(name: str, values: np.ndarray, column: Column) -> Column:
    """A neuron that few rows use learns those rows by heart, as with surnames and free text."""
    counts = Counter(values.tolist())
    for missing in MISSING:
        del counts[missing]
    many = len(counts) > _FEW_VALUES or len(counts) == counts.total() >= _FEW_ROWS
    rare = {word: count for word, count in counts.items() if many and count < _FEW_ROWS}
    overrule = f"{how_to_say('words', name)} gives each word a neuron"
    if 2 * sum(rare.values()) > counts.total():
        reason = f"most rows hold a word that occurs fewer than {_FEW_ROWS} times"
        return replace(column, left_out=reason, warning=overrule)
    warning = f"its {len(rare)} words in fewer than {_FEW_ROWS} rows count as missing; {overrule}"
    return replace(column, missing=(*MISSING, *rare), warning=warning if rare else "")


def _with_running_numbers(name: str, values: np.ndarray, column: Column) -> Column:
    """Measurements repeat by chance, the more so the denser they lie. Running numbers do not.

    Among n draws from r values, about n (n - 1) / 2r pairs are equal. None is, with a chance of
    1 in 8,000 where 9 are expected, and of 1 in 90 for 4.5, which is enough if they are in order.
    Jumps, as from 130 to 201, do not count towards r.
    """
    if len(set(values[:40].tolist())) < 0.75 * len(values[:40]):
        return column
    numbers = values[np.abs(values) < 2**62].astype(np.int64)
    steps, count = np.diff(np.sort(numbers)), len(numbers)
    ties = np.count_nonzero(steps == 0)
    if count < _FEW_ROWS or 20 * ties > count:
        return column
    usual = steps[steps <= 10 * np.median(steps)] // np.gcd.reduce(steps)
    expected = len(usual) * (len(usual) + 1) / 2 / (usual.sum() + 1)
    in_order = 20 * min(np.sum(np.diff(numbers) < 0), np.sum(np.diff(numbers) > 0)) < count
    if expected >= (4.5 if in_order else 9) * (ties + 1):
        overrule = f"{how_to_say('numbers', name)} keeps it"
        return replace(column, left_out=_RUNNING, warning=overrule)
    return replace(column, warning=_may_count_rows(name)) if in_order and not ties else column


def _may_count_rows(name: str) -> str:
    return f"if it only numbers the rows, leave it out with {how_to_say('ignore', name)}"


def _has_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((np.floor(values) < values).any())


def _mostly_distinct(values: np.ndarray) -> bool:
    count, filled = len(distinct(values)), np.count_nonzero(~is_empty(values))
    return count == len(values) or count > max(_FEW_VALUES, filled / 2)


def _evident_label(
    fields: Mapping[str, np.ndarray],
    columns: Mapping[str, Column],
    chosen: Mapping[str, str],
    header: bool,
) -> str | None:
    """The one column that is called a label, or else the last if it alone holds classes."""
    names = [name for name in fields if chosen.get(name) != "ignore"]
    candidates = [name for name in fields if not ID.fullmatch(name)]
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
        return dates.as_seconds(values), NUMBERS
    if column.chosen and column.kind != "words":
        return as_measured(values, column), Column(chosen=True, doubt=column.doubt)
    if column.kind == "booleans" and not is_numeric(values):
        values = np.where(np.isnan(as_measured(values, column)), "", values)
    if column.kind != "numbers":
        return values, Column("words", chosen=column.chosen)
    spelt = _spelt(values, written) if are_classes(values) else values
    return spelt, Column(doubt=column.doubt)


def _spelt(values: np.ndarray, written: Any) -> np.ndarray:
    """Numbers in their own spelling if that is a plain one, so that 007 does not become 7."""
    if isinstance(written, np.ndarray) or not is_numeric(values):
        return values
    words, codes = factorized(written)
    words[[is_blank(word) for word in words]] = ""
    plain = as_numbers(words) is not None and "e+" not in words[0]  # savetxt writes 1.000e+00
    return as_written(words)[codes] if plain else values


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    """Whole numbers as integers, which print as they were written and take half the memory."""
    if not numbers[0].is_integer():
        return numbers
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(np.int32)
    return whole if np.array_equal(whole, numbers) else numbers
