"""A mask's table as text and numbers, without its comments."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.system.numbers import decimal_mark, number_or_boolean
from pcgraph.system.tables import Grid, read_grid
from pcgraph.topology.names import Names, name_text

BLANK = 0  # the code of an empty cell
# A comment ends a line after a number or between spaces. "KC#3" and "#N/A" are cells.
_COMMENT = re.compile(r'#((?<=[ \t,;|]#)(?!\S)|((?<=\d#)|(?<=\d #))(?![A-Z\d]))[^"\n]*$', re.M)
# NetworkX's write_edgelist ends each line with a dict, whose spaces and commas separate no cells.
_DICT = re.compile(
    r"""\{(?:(?:.*, )?'weight': (?:np\.\w+\()?'?([^,)}'\n]*).*|'\w+':.*)?\}(?="? *$)""", re.M
)


@dataclass(frozen=True)
class Cells:
    """Cells repeat, so each distinct text is parsed once, and `codes` points into those."""

    codes: np.ndarray  # [row, column]
    lines: np.ndarray  # each row's number in the file
    texts: np.ndarray
    values: np.ndarray  # of each text; NaN if it is no number

    def __getitem__(self, index: Any) -> Cells:
        rows, columns = index
        return replace(self, codes=self.codes[rows][:, columns], lines=self.lines[rows])

    @property
    def numbers(self) -> np.ndarray:
        return self.values[self.codes]

    @property
    def filled(self) -> np.ndarray:
        return self.codes != BLANK

    @property
    def used(self) -> np.ndarray:
        """For each column, whether it holds anything."""
        return np.asarray(self.filled.any(axis=0))

    @property
    def words(self) -> np.ndarray:
        """Where a cell holds something other than a number."""
        return np.isnan(self.values)[self.codes] & self.filled

    @property
    def wordy(self) -> np.ndarray:
        """For each column, whether most of what it holds are words."""
        return 2 * self.words.sum(axis=0) > self.filled.sum(axis=0)

    def row(self, index: int) -> Names:
        return tuple(self.texts[self.codes[index]])

    def column(self, index: int) -> Names:
        return tuple(self.texts[self.codes[:, index]])

    def refuse(self, faulty: np.ndarray, wanted: str) -> NoReturn:
        row, column = np.argwhere(faulty)[0]
        found = self.texts[self.codes[row, column]][:40]
        raise TopologyError(f"line {self.lines[row]} has {found!r} where {wanted} should be")


def read_cells(path: Path) -> tuple[Grid, Cells]:
    import pandas
    import pyarrow

    grid = read_grid(path, lambda text: _DICT.sub(r"\1", _COMMENT.sub("", text)))
    if not len(grid):
        raise TopologyError("it is empty")
    stacked = pyarrow.chunked_array([chunk for column in grid.columns for chunk in column.chunks])
    distinct = stacked.dictionary_encode().combine_chunks()
    written = map(name_text, distinct.dictionary.to_pylist())
    merged, texts = pandas.factorize(np.array(["", *written], object))
    codes = merged[1:][distinct.indices].reshape(-1, len(grid)).T
    mark = decimal_mark(text for text in texts if "," in text) or "."
    values = np.array([number_or_boolean(text, mark) for text in texts])
    comments = np.array([text.startswith(("#", "%")) for text in texts])[codes[:, 0]]
    cells = Cells(codes, grid.lines, texts, np.where(np.isinf(values), np.nan, values))
    return grid, cells[~comments, :]
