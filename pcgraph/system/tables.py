"""Any table file as a grid of cells, with no guess about its header or its columns."""

import csv
import gzip
import io
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pcgraph.errors import DataError

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_BYTES = 2 * 2**30
MAX_COLUMNS = 100_000

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat", ".test", ".train", ".arff")
SUFFIXES = (*_TEXT, *(f"{suffix}.gz" for suffix in _TEXT), ".xlsx", ".parquet", ".pq")
"""How the names of table files end. `read_grid` takes a file of any other name for text."""

_ARFF_NAME = re.compile(r"""^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", re.I | re.M)


def read_grid(path: Path, delimiter: str | None = None) -> "DataFrame":
    """The cells as text, in columns numbered from 0. A workbook gives its first sheet.

    The index is the row's number from 1, as a spreadsheet shows it; empty lines are left out.
    Parquet and ARFF keep the columns' names apart from the rows, and these come as row 0.
    An empty cell is "", and a cell past the end of a short line is `pandas.NA`. Comment lines and
    the spaces that end a cell are kept. Of delimited text, `attrs` has the "delimiter".
    """
    try:
        _check_size(path.stat().st_size)
        if path.suffix.lower() == ".xlsx":
            return _read_workbook(path)
        if path.suffix.lower() in (".parquet", ".pq"):
            return _read_parquet(path)
        if path.name.lower().endswith((".arff", ".arff.gz")):
            return _read_arff(_read_text(path))
        return _split(_read_text(path), delimiter)
    except Exception as error:  # the library of each format raises kinds of its own
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


def _read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    _check_size(len(content))
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise ValueError("it is not text; save it again as 'CSV UTF-8'")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _split(text: str, delimiter: str | None, **dialect: Any) -> "DataFrame":
    import pandas
    import pyarrow

    dialect |= {"delimiter": delimiter or _delimiter(text), "skipinitialspace": True}
    content = text.encode()
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    lengths: list[int] = []  # pandas silently pads a short line, which would hide a cut-off file
    try:
        lengths.extend(map(len, csv.reader(lines, strict=True, **dialect)))
    except csv.Error as error:
        raise ValueError(f"row {len(lengths) + 1}: {error}; is a quote not closed?") from None
    width, widths = max(lengths, default=0), np.array(lengths)
    if not width:
        return pandas.DataFrame()
    _check_size(len(lengths) * width, width)
    grid = pandas.read_csv(
        io.BytesIO(content),
        names=range(width),
        dtype=pandas.ArrowDtype(pyarrow.string()),
        na_filter=False,
        skip_blank_lines=False,
        **dialect,
    )
    grid.index += 1
    if not widths.all():
        grid, widths = grid[widths > 0], widths[widths > 0]
    for column in range(widths.min(), width):
        grid[column] = grid[column].mask(widths <= column)
    grid.attrs["delimiter"] = dialect["delimiter"]
    return grid


def _delimiter(text: str) -> str:
    """The mark that cuts most of the first lines into one number of cells."""
    lines = [line for line in text[: 2**18].split("\n", 200)[:200] if not line.startswith("#")]

    def agreeing_lines(mark: str) -> float:
        rows = csv.reader((line[: 2**16] for line in lines), delimiter=mark, skipinitialspace=True)
        counts = Counter(len(row) for row in rows if len(row) > 1)
        return max(counts.values(), default=0) / (2 if mark == " " else 1)  # cells hold spaces too

    return max("\t;|, ", key=agreeing_lines)  # in a tie, the comma is a decimal mark


def _read_arff(text: str) -> "DataFrame":
    head, *body = re.split(r"(?im)^\s*@data\b", re.sub(r"(?m)^[ \t]*%.*", "", text), maxsplit=1)
    if not body or body[0].lstrip().startswith("{"):
        raise ValueError("an ARFF file needs @data, with all values of an item on each line")
    quote = max("'\"", key=body[0].count)
    grid = _split("\n" * head.count("\n") + body[0], None, quotechar=quote, escapechar="\\")
    return _with_names(["".join(name) for name in _ARFF_NAME.findall(head)], grid.replace("?", ""))


def _read_workbook(path: Path) -> "DataFrame":
    import pandas

    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
    grid = pandas.read_excel(path, header=None, dtype=str, na_filter=False, engine="calamine")
    return grid.set_axis(grid.index + 1).astype("string[pyarrow]")


def _read_parquet(path: Path) -> "DataFrame":
    import pandas
    from pyarrow import parquet

    sizes = parquet.read_metadata(path)
    _check_size(sizes.num_rows * sizes.num_columns, sizes.num_columns)
    frame = pandas.read_parquet(path, dtype_backend="pyarrow")
    if not isinstance(frame.index, pandas.RangeIndex):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names])
    grid = frame.astype("string[pyarrow]").fillna("").set_axis(range(1, len(frame) + 1))
    return _with_names(list(map(str, frame)), grid.set_axis(range(grid.shape[1]), axis=1))


def _with_names(names: list[str], grid: "DataFrame") -> "DataFrame":
    import pandas

    return pandas.concat([pandas.DataFrame([names]), grid]).astype("string[pyarrow]")


def _check_size(size: int, columns: int = 0) -> None:
    """`size` is in bytes once unpacked, where a cell takes at least one."""
    if columns > MAX_COLUMNS:
        raise ValueError(f"it has {columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if size > MAX_BYTES:
        raise ValueError(f"it takes {size:,} bytes or more; a table's limit is {MAX_BYTES:,}")
