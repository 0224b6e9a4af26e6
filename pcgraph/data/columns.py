"""What the columns of a table are for: the label, inputs, or only telling the rows apart."""

import logging
import re
from collections.abc import Mapping
from itertools import dropwhile, takewhile
from operator import eq

import numpy as np

from pcgraph.data.classes import are_classes, as_numbers, distinct
from pcgraph.data.dataset import Dataset, NoSuchLabelError, find_name, is_empty, is_numeric, listed
from pcgraph.errors import unknown

LABEL_NAMES = ("label", "labels", "target", "targets", "class", "y")

_ID = re.compile(r"(?i:index|idx|row|no\.?|#|(.*[ _.])?id)|.*[a-z](Id|ID)")
FEW_WORDS = 20


def from_columns(
    columns: Mapping[str, np.ndarray],
    name: str,
    label: str | None,
    header: bool = True,
    written: Mapping[str, np.ndarray] | None = None,
) -> Dataset:
    """A table. `label` is a column's name, its number from 1, "first" or "last".

    `written` has the text of numeric columns, so that classes and ids keep their spelling.
    """
    index = list(takewhile(is_unnamed, columns))
    if label is not None:
        asked, label = str(label), _find_column(str(label), list(columns))
        if label is None:
            raise NoSuchLabelError(f"{name}: {unknown('label column', asked, columns)}")
    fields = {key: values for key, values in columns.items() if key not in index or key == label}
    ids = [column for column, values in fields.items() if _identifies(column, values, header)]
    if label is None:
        label = _evident_label({key: fields[key] for key in fields if key not in ids}, header)
    ids = [column for column in ids if column != label]
    if free_text := [column for column in ids if header and not _ID.fullmatch(column)]:
        logging.getLogger("pcgraph").warning(
            "%s: left out of the inputs, as text that differs from row to row: %s",
            name,
            listed(free_text),
        )
    for column in ids[:1] + ([label] if label and are_classes(fields[label]) else []):
        fields[column] = _spelt(fields[column], (written or {}).get(column))
    inputs = tuple(column for column in fields if column != label and column not in ids)
    identities = fields[ids[0]] if ids else None
    return Dataset(fields, inputs, label, name, identities, table=True, header=header)


def spelling_matters(columns: list[str], label: str | None) -> set[str]:
    """The columns that may turn out to be the label or the id, where 007 is not to become 7."""
    chosen = columns[-1] if label is None else _find_column(str(label), columns)
    return {
        column
        for column in columns
        if column == chosen or column.casefold() in LABEL_NAMES or _ID.fullmatch(column)
    }


def is_unnamed(column: str) -> bool:
    """Whether `column` is what pandas or R call a column without a name."""
    return re.fullmatch(r"|Unnamed: [\d.]+|\.\.\.\d+", column) is not None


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


def _spelt(values: np.ndarray, text: np.ndarray | None) -> np.ndarray:
    """Numbers in their own spelling, if that is a plain one."""
    if text is None or not is_numeric(values):
        return values
    text = np.where(is_empty(values), "", text)
    return values if as_numbers(text) is None else as_written(text)


def _find_column(label: str, columns: list[str]) -> str | None:
    places = {str(number): column for number, column in enumerate(columns, 1)}
    named = list(dropwhile(is_unnamed, columns))
    places |= dict(zip(("first", "last"), named[:1] + named[-1:], strict=False))
    return find_name(label, columns) or places.get(label)


def _evident_label(columns: Mapping[str, np.ndarray], header: bool) -> str | None:
    """The one column that is called a label, or else the last if it alone holds classes."""
    if len(columns) < 2:
        return None
    coordinates = find_name("x", columns) is not None and len(columns) > 2
    names = [name for name in LABEL_NAMES if not (name == "y" and coordinates)]
    called = [column for column in columns if column.casefold() in names]
    if called:
        return called[0] if len(called) == 1 else None
    last = list(columns)[-1]
    words = [column for column, values in columns.items() if as_numbers(values) is None]
    if words or header:
        return last if words == [last] else None
    others = (are_classes(values) for column, values in columns.items() if column != last)
    return last if are_classes(columns[last]) and not any(others) else None


def _identifies(column: str, values: np.ndarray, header: bool) -> bool:
    """An id would give away the label of a sorted file, and free text has no use as an input."""
    if _ID.fullmatch(column) and len(distinct(values)) == len(values):
        return True
    if not is_numeric(values) and as_numbers(values) is None:
        filled = np.count_nonzero(~is_empty(values))
        return len(distinct(values)) > max(FEW_WORDS, filled / 2)
    counts_rows = len(values) > FEW_WORDS and is_numeric(values) and values.ndim == 1
    return bool(
        counts_rows
        and not header
        and values[0] in (0, 1)
        and values[1] == values[0] + 1
        and np.all(np.diff(values) == 1)
    )
