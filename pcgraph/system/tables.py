"""Any table file as a grid of cells, with no guess about its header or its columns."""

import csv
import gzip
import io
import logging
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pcgraph.errors import DataError

MAX_BYTES = 2 * 2**30
MAX_COLUMNS = 100_000

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat", ".test", ".train", ".arff")
SUFFIXES = (*_TEXT, *(f"{suffix}.gz" for suffix in _TEXT), ".xlsx", ".parquet", ".pq")
"""How the names of table files end. `read_grid` takes a file of any other name for text."""

_ARFF_NAME = re.compile(r"""^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", re.I | re.M)
_LEADING_COMMENTS = re.compile(r"(?:(?:[#%](?: .*)?)?\n)*")  # #00ff00 is a cell
_TWO_NUMBERS = re.compile(r"(^|\t) *[-\d.]+ +(?!\d{3}\b)[-\d.]+(\s|$)")  # but 1 200 is one

Row = list[str]


@dataclass(frozen=True)
class Grid:
    columns: list[Any]
    """Chunked Arrow arrays of text. A short line is filled up with empty cells."""
    lengths: np.ndarray
    """How many cells each row has in the file."""
    lines: np.ndarray
    """Each row's number from 1, as a spreadsheet shows it."""
    names: Row = field(default_factory=list)
    """Of the columns, in a format that keeps them apart from the rows: Parquet or ARFF."""
    comment: Row = field(default_factory=list)
    """The cells of the last comment above the table, where NumPy's savetxt puts the header."""
    delimiter: str = ""

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, kept: np.ndarray) -> Grid:
        """The rows at which `kept` is true."""
        if kept.all():
            return self
        start = kept.argmax()
        if kept[start:].all():  # a slice copies nothing
            columns = [column[start:] for column in self.columns]
        else:
            columns = [column.filter(kept) for column in self.columns]
        return replace(self, columns=columns, lengths=self.lengths[kept], lines=self.lines[kept])

    def commented_header(self, width: int) -> Row:
        """The cells of `comment` without its mark, if there are `width` of them."""
        marks = self.comment[:1] in (["#"], ["%"]) and len(self.comment) > width
        cells = [cell.removeprefix("# ") for cell in self.comment[int(marks) :]]
        is_note = any(cell.endswith(":") for cell in cells)  # as in Octave's "# rows: 60"
        return cells if len(cells) == width and not is_note else []

    def first_rows(self, count: int) -> list[Row]:
        """Each as long as its line."""
        rows = zip(*(column.slice(0, count).to_pylist() for column in self.columns), strict=True)
        return [list(row[:length]) for row, length in zip(rows, self.lengths, strict=False)]


def read_grid(path: Path, edit: Callable[[str], str] = str) -> Grid:
    """Without empty lines and the comments at the top. Delimited text goes through `edit` first."""
    try:
        _check_size(path.stat().st_size)
        if path.suffix.lower() == ".xlsx":
            return _read_workbook(path)
        if path.suffix.lower() in (".parquet", ".pq"):
            return _read_parquet(path)
        if path.name.lower().endswith((".arff", ".arff.gz")):
            return _read_arff(read_text(path))
        return _read_delimited(edit(read_text(path)))
    except Exception as error:  # the library of each format raises kinds of its own
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    content = io.BytesIO()
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        # One read up to the limit would take that much memory on Windows, for any file.
        while content.write(file.read(2**20)):
            _check_size(content.tell())
    encodings = ["utf-8", "windows-1252"]
    text = UnicodeDammit(content.getvalue(), user_encodings=encodings).unicode_markup or ""
    if "\0" in text:
        raise ValueError("it is not text; save it again as 'CSV UTF-8'")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_delimited(text: str, **dialect: Any) -> Grid:
    comments = next(_LEADING_COMMENTS.finditer(text))[0]
    text = text[len(comments) :]
    skipped = comments.count("\n")
    sample = [line[: 2**16] for line in text[: 2**18].split("\n", 200)[:200]]
    sample = [line for line in sample if line.strip() and not line.startswith("#")]
    delimiter = _delimiter(sample)
    if delimiter in " \t" and "\t" in text and _tabs_are_spaces(sample):
        delimiter, comments, text = " ", comments.replace("\t", " "), text.replace("\t", " ")
    if delimiter == " ":
        text = text.replace('\\"', '""')  # as R's write.table escapes a quote
    dialect |= {"delimiter": delimiter, "skipinitialspace": True}
    columns, lengths = _split(text.encode(), skipped, dialect)
    lines = np.arange(len(lengths)) + skipped + 1
    comment = next(csv.reader([comments.rstrip().rpartition("\n")[2]], **dialect))
    return Grid(columns, lengths, lines, [], comment, delimiter).where(lengths > 0)


def _split(content: bytes, skipped: int, dialect: dict[str, Any]) -> tuple[list[Any], np.ndarray]:
    """The columns, and the number of cells on each line."""
    import pandas
    import pyarrow

    def rows() -> Iterator[Row]:
        return csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8"), strict=True, **dialect)

    lengths: list[int] = []  # pandas silently pads a short line, which would hide a cut-off file
    try:
        lengths.extend(map(len, rows()))
    except csv.Error as error:
        row = skipped + len(lengths) + 1
        raise ValueError(f"row {row}: {error}; is a quote not closed?") from None
    height, width = len(lengths), max(lengths, default=0)
    _check_size(height * width, width)
    if not width or width > 10 * height:  # pandas spends as long on a column as on 500 cells
        cells = pyarrow.chunked_array([row + [""] * (width - len(row)) for row in rows()], "string")
        cells = cells.take(np.arange(height * width).reshape(height, width).T.ravel())
        return [cells.slice(place * height, height) for place in range(width)], np.array(lengths)
    options = {"dtype": pandas.ArrowDtype(pyarrow.string()), "na_filter": False, **dialect}
    frame = pandas.read_csv(
        io.BytesIO(content), names=range(width), skip_blank_lines=False, **options
    )
    return _grid_of(frame).columns, np.array(lengths)


def _delimiter(lines: list[str]) -> str:
    """The mark that cuts most of the lines into one number of cells."""

    def agreeing_lines(mark: str) -> float:
        counts = Counter(length for length in _lengths(lines, mark) if length > 1)
        return max(counts.values(), default=0) / (2 if mark == " " else 1)  # cells hold spaces too

    return max("\t;|, ", key=agreeing_lines)  # in a tie, the comma is a decimal mark


def _tabs_are_spaces(lines: list[str]) -> bool:
    """Whether the lines have one length if cut at both, while tabs alone cut them badly."""
    at_both = {*_lengths([line.replace("\t", " ").strip() for line in lines], " ")}
    ragged = len({*_lengths(lines[1:], "\t")}) > 1
    return len(at_both) == 1 and (ragged or any(map(_TWO_NUMBERS.search, lines)))


def _lengths(lines: list[str], delimiter: str) -> Iterator[int]:
    return map(len, csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def _read_arff(text: str) -> Grid:
    from pyarrow import compute

    head, *body = re.split(r"(?im)^\s*@data\b", re.sub(r"(?m)^[ \t]*%.*", "", text), maxsplit=1)
    if not body or body[0].lstrip().startswith("{"):
        raise ValueError("an ARFF file needs @data, with all values of an item on each line")
    quote = max("'\"", key=body[0].count)
    grid = _read_delimited("\n" * head.count("\n") + body[0], quotechar=quote, escapechar="\\")
    columns = [compute.if_else(compute.equal(each, "?"), "", each) for each in grid.columns]
    names = ["".join(name) for name in _ARFF_NAME.findall(head)]
    return Grid(columns, grid.lengths, grid.lines, names)


def _read_workbook(path: Path) -> Grid:
    import pandas

    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
    with pandas.ExcelFile(path, engine="calamine") as book:
        if len(sheets := book.sheet_names) > 1:
            logging.getLogger("pcgraph").warning(
                "%s has %d sheets, and only the first is read: '%s'", path, len(sheets), sheets[0]
            )
        return _grid_of(pandas.read_excel(book, header=None, dtype=str, na_filter=False))


def _read_parquet(path: Path) -> Grid:
    import pandas
    from pyarrow import parquet

    sizes = parquet.read_metadata(path)
    _check_size(sizes.num_rows * sizes.num_columns, sizes.num_columns)
    frame = pandas.read_parquet(path, dtype_backend="pyarrow")
    if not isinstance(frame.index, pandas.RangeIndex):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names])
    return replace(_grid_of(frame.astype("string[pyarrow]").fillna("")), names=[*map(str, frame)])


def _grid_of(frame: Any) -> Grid:
    """Of a data frame that holds text."""
    import pyarrow

    columns = [pyarrow.chunked_array(column) for _, column in frame.items()]
    return Grid(columns, np.full(len(frame), len(columns)), np.arange(len(frame)) + 1)


def _check_size(size: int, columns: int = 0) -> None:
    """`size` is in bytes once unpacked, where a cell takes at least one."""
    if columns > MAX_COLUMNS:
        raise ValueError(f"it has {columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if size > MAX_BYTES:
        raise ValueError(f"it takes {size:,} bytes or more; a table's limit is {MAX_BYTES:,}")
