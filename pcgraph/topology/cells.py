"""A mask's table as text and numbers, without its comments."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.system.tables import read_grid
from pcgraph.topology.names import Names, name_text

BLANK = 0  # the code of an empty cell
_DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?[\d. ]*,\d+([eE][-+]?\d+)?")
# After a number or between spaces. In "KC#3" or "#N/A" it starts no comment.
_COMMENT = re.compile(r"^#(?![A-Z\d])|\s#\s|^[-+\d.,\s]+#")
_NETWORKX_LINE = re.compile(r"[\s,;]\{(\}|'\w+':)|^\{(\}|'\w+':)")
_BEFORE_WEIGHT = r"^.*[{ ]'weight': (np\.\w+\()?'?"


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
    return Cells(cleaned, grid.index.to_numpy(), texts, _values(texts))[~whole_line, :]


def _networkx_grid(path: Path) -> Any:
    """`write_edgelist` ends each line with a dict, whose spaces and commas separate no cells."""
    lines = read_grid(path, delimiter="\x1f")[0]
    ends = lines.str.replace(r".?\{.*", "", regex=True)
    delimiter = next((mark for mark in "\t;," if mark in ends.iloc[-1]), " ")
    weights = lines.str.replace(_BEFORE_WEIGHT, "", regex=True)
    weights = weights.str.replace(r"[,)}'].*", "", regex=True).where(weights != lines)
    return ends.str.split(delimiter, expand=True).assign(weight=weights)


def _values(texts: np.ndarray) -> np.ndarray:
    """A cell of 1,250 is over a thousand, unless another, such as 0,5, shows a decimal comma."""
    decimal_comma = any(_DECIMAL_COMMA.fullmatch(text) for text in texts if "," in text)
    thousands = re.compile(rf"(?<=\d)[ {'.' if decimal_comma else ','}](?=\d{{3}}(?!\d))")

    def value(text: str) -> float:
        if decimal_comma or "," in text or " " in text:
            text = thousands.sub("", text).replace(",", ".")
        try:
            return float(text)
        except ValueError:
            return {"true": 1.0, "false": 0.0}.get(text.lower(), np.nan)

    return np.array([*map(value, texts)])
