"""A mask's table as text and numbers, without comments, split into its header and its body."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.system.tables import read_grid
from pcgraph.topology.names import Names, name_text

BLANK = 0  # the code of an empty cell
_MOST_TITLE_ROWS = 8
# After a number or between spaces. In "KC#3" or "#N/A" it starts no comment.
_COMMENT = re.compile(r"^#(?![A-Z\d])|\s#\s|^[-+\d.,\s]+#")
_NETWORKX_LINE = re.compile(r"[\s,;]\{(\}|'\w+':)|^\{(\}|'\w+':)")
_NETWORKX_WEIGHT = r"^[^{]*\{.*'weight': (?:np\.\w+\()?'?([^,)}']*).*|.*"


@dataclass(frozen=True)
class Cells:
    """Cells repeat, so each distinct text is parsed once, and `codes` points into those."""

    codes: np.ndarray  # [row, column]
    lines: np.ndarray  # each row's number in the file
    texts: np.ndarray
    values: np.ndarray  # of each text; NaN if it is no number

    def __getitem__(self, index: Any) -> "Cells":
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


def read_cells(path: Path) -> Cells:
    import pandas

    grid = read_grid(path)
    if grid.empty:
        raise TopologyError("it is empty")
    if any(_NETWORKX_LINE.search(str(cell)) for cell in grid.iloc[-1]):
        grid = _networkx_grid(path)
    stacked = pandas.concat([column for _, column in grid.items()]).fillna("")
    codes, raw = pandas.factorize(stacked)
    codes, written = codes.reshape(grid.shape[::-1]).T, raw.tolist()
    comments = {
        i: found for i, t in enumerate(written) if "#" in t and (found := _COMMENT.search(t))
    }
    whole_line = np.array([text.lstrip().startswith(("#", "%")) for text in written])[codes[:, 0]]
    for index, comment in comments.items():
        written[index] = written[index][: comment.end()].rstrip("# \t")
    merged, texts = pandas.factorize(np.array(["", *map(name_text, written)], object))
    cleaned = merged[1:][codes]
    if comments:
        cleaned[:, 1:][np.isin(codes[:, :-1], [*comments]).cumsum(axis=1) > 0] = BLANK
    values = np.array([*map(_number, texts)])
    return Cells(cleaned, grid.index.to_numpy(), texts, values)[~whole_line, :]


def _networkx_grid(path: Path) -> Any:
    """`write_edgelist` ends each line with a dict, whose spaces and commas separate no cells."""
    lines = read_grid(path, delimiter="\x1f")[0]
    ends = lines.str.replace(r".?\{.*", "", regex=True)
    delimiter = next((mark for mark in "\t;," if mark in ends.iloc[-1]), " ")
    weights = lines.str.replace(_NETWORKX_WEIGHT, r"\1", regex=True)
    return ends.str.split(delimiter, expand=True).assign(weight=weights)


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "" if "." in text else "."))
    except ValueError:
        return {"true": 1.0, "false": 0.0}.get(text.lower(), np.nan)


def split_header(cells: Cells) -> tuple[Names, Cells]:
    """The last row above the data that has words in a column of numbers, and what is below it."""
    used = np.flatnonzero(cells.filled.any(axis=1))
    if not len(used):
        raise TopologyError("it lists no connection")
    lower = cells[used[len(used) // 2 :][:1000], :]
    numeric = ~lower.wordy & lower.used
    header: Names = ()
    start = 0
    for row in used[:-1][:_MOST_TITLE_ROWS]:
        own = cells[[row], :]
        is_title = own.words.sum() == own.filled.sum() == 1 < lower.filled.sum(axis=1).min()
        if not (own.words[0, numeric].any() or (is_title and not header)):
            break
        header, start = own.row(0) if own.filled.sum() > 1 else (), row + 1
    return header, cells[start:, :]
