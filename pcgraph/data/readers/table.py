"""CSV and TSV files."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import TextIO

import clevercsv
import numpy as np

from pcgraph.data.columns import FEW_WORDS, from_columns, is_unnamed, spelling_matters
from pcgraph.data.dataset import Dataset, as_text
from pcgraph.data.readers import cells
from pcgraph.data.readers.header import column_names, find_start
from pcgraph.errors import DataError

MAX_TABLE_BYTES = 2 * 2**30
MAX_COLUMNS = 100_000

_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 2**14
_CELLS_AT_ONCE = 2**17

NumberedRow = tuple[int, list[str]]


def read_table(path: Path, name: str, label: str | None) -> Dataset:
    if (size := path.stat().st_size) > MAX_TABLE_BYTES:
        raise DataError(f"{path} has {size:,} bytes; a table's limit is {MAX_TABLE_BYTES:,}")
    try:
        with path.open(encoding="utf-8-sig") as file:
            columns, header = _read_columns(file, path, label)
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text; save it again as 'CSV UTF-8'") from None
    columns = _without_padding(columns, header)
    written = {column.name: column.text() for column in columns if column.keeps_text}
    values = {column.name: column.finish() for column in columns}
    return from_columns(values, name, label, header, written)


@dataclass
class _Column:
    """Collects a column's cells as numbers, and as text where that will be needed."""

    name: str
    path: Path
    keeps_text: bool
    number_parts: list[np.ndarray] = field(default_factory=list)
    text_parts: dict[int, np.ndarray] = field(default_factory=dict)
    first_word: tuple[int, str] | None = None

    def add(self, texts: list[str], rows: list[int], mark: str | None) -> None:
        try:
            numbers = cells.numbers(texts, mark)
        except cells.AmbiguousNumberError as error:
            cell = error.args[0]
            raise self._error(
                rows[texts.index(cell)],
                f"in '{cell}' the mark may be decimal or for thousands; "
                "save the numbers with a decimal point and no thousands separator",
            ) from None
        words = np.isinf(numbers)
        if self.first_word is None and words.any():
            self.first_word = rows[words.argmax()], texts[words.argmax()]
        if self.first_word or self.keeps_text:
            self.text_parts[len(self.number_parts)] = as_text(texts)
        self.number_parts.append(numbers)

    def is_empty(self) -> bool:
        return all(np.isnan(part).all() for part in self.number_parts)

    def text(self) -> np.ndarray:
        return np.concatenate(
            [
                self.text_parts[place] if place in self.text_parts else _printed(part)
                for place, part in enumerate(self.number_parts)
            ]
        )

    def finish(self) -> np.ndarray:
        """The column as numbers or as words."""
        numbers = np.concatenate(self.number_parts)
        if self.first_word is None:
            self.number_parts.clear()
            return _narrowed(numbers)
        text = self.text()
        words = Counter(text[np.isinf(numbers)].tolist())
        if _are_mistakes(words, numbers[np.isfinite(numbers)]):
            row, word = self.first_word
            raise self._error(
                row, f"expected a finite number or an empty cell, found '{word[:40]}'"
            )
        return text

    def _error(self, row: int, cause: str) -> DataError:
        return DataError(f"{self.path}, row {row}, column '{self.name}': {cause}")


def _read_columns(file: TextIO, path: Path, label: str | None) -> tuple[list[_Column], bool]:
    delimiter = _delimiter(file.read(_SAMPLE_CHARACTERS), path)
    file.seek(0)
    rows = _rows(file, delimiter, path)
    sample = list(islice(rows, _SAMPLE_ROWS))
    if not sample:
        raise DataError(f"{path} holds no items")
    start, header = find_start([row for _, row in sample], label)
    names = _checked_names(column_names(sample[start][1], header), path)
    body = sample[start + header :]
    if not body:
        raise DataError(f"{path} has a header but no items")
    mark = cells.decimal_mark({cell for _, row in body for cell in row[:100]}, delimiter)

    spelt = spelling_matters(names, label)
    columns = [_Column(name, path, name in spelt) for name in names]
    rows, width = chain(body, rows), len(names)
    while True:
        row_numbers: list[int] = []
        block: list[str] = []
        for number, row in islice(rows, max(_CELLS_AT_ONCE // width, 500)):
            block += row if len(row) == width else _fitted(row, width, f"{path}, row {number}")
            row_numbers.append(number)
        if not block:
            return columns, header
        for place, column in enumerate(columns):
            column.add(block[place::width], row_numbers, mark)


def _delimiter(sample: str, path: Path) -> str:
    if "\0" in sample:
        raise DataError(f"{path} is not UTF-8 text; save it again as 'CSV UTF-8'")
    if len(sample) == _SAMPLE_CHARACTERS:
        sample = sample.rpartition("\n")[0] or sample
    # Only the delimiter is open. Left to itself, the sniffer may take an apostrophe for a quote.
    offered = [mark for mark in ",;\t|" if mark in sample] or [" " if " " in sample else ","]
    if len(offered) == 1:
        return offered[0]
    dialect = clevercsv.Sniffer().sniff(sample.replace("'", ""), delimiters=offered)
    if dialect is None:
        raise DataError(f"{path}: cannot tell which of {offered} separates the columns")
    return dialect.delimiter or offered[0]


def _rows(file: TextIO, delimiter: str, path: Path) -> Iterator[NumberedRow]:
    """The rows that are not empty, numbered as a spreadsheet shows them."""
    number = 0
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for number, row in enumerate(reader, 1):
            if not all(map(cells.is_blank, row)):
                yield number, row
    except csv.Error as error:
        raise DataError(f"{path}, row {number + 1}: {error}; is a quote not closed?") from None


def _checked_names(names: list[str], path: Path) -> list[str]:
    if len(names) > MAX_COLUMNS:
        raise DataError(f"{path} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise DataError(f"{path} has {count} columns called '{name}'; give each its own name")
    return names


def _without_padding(columns: list[_Column], header: bool) -> list[_Column]:
    """A spreadsheet also writes the nameless, empty columns around a table."""
    if header:
        return [each for each in columns if not (is_unnamed(each.name) and each.is_empty())]
    return list(dropwhile(_Column.is_empty, columns[::-1]))[::-1]


def _fitted(row: list[str], width: int, place: str) -> list[str]:
    if len(row) < width or any(cell.strip() for cell in row[width:]):
        raise DataError(f"{place}: expected {width} cells, found {len(row)}")
    return row[:width]


def _are_mistakes(words: Counter[str], numbers: np.ndarray) -> bool:
    """Whether words are slips in a column of numbers, unlike the J, Q and K among card ranks."""
    many_codes = len(words) > FEW_WORDS and 4 * words.total() > len(numbers)
    if words.total() > len(numbers) or many_codes:
        return False
    return min(words.values()) == 1 or len(np.unique(numbers)) > FEW_WORDS


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    """Whole numbers as integers, which print as they were written and take half the memory."""
    if not np.all(np.abs(numbers) < 2**31):
        return numbers
    whole = numbers.astype(np.int32)
    return whole if np.array_equal(whole, numbers) else numbers


def _printed(numbers: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(numbers), "", as_text(_narrowed(numbers).tolist()))
