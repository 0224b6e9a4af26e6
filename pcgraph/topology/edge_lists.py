"""Read an edge list: a source, a target and perhaps a weight on each line."""

import csv
import re
from collections.abc import Iterable, Iterator

from pcgraph.errors import TopologyError

_FORM = (
    "an edge list has a source's number, a target's number and perhaps a weight on each line "
    "(for named neurons use GraphML, and for a matrix .npy)"
)
_HEADINGS = [
    re.compile(rf"({words})([\W_].*)?", re.IGNORECASE)
    for words in ("source|src|from|pre|presynaptic", "target|dst|to|post|postsynaptic", "weight|w")
]
_MOST_HEADING_LINES = 5
_MOST_NEURONS = 2**31


def read_pairs(lines: Iterable[str]) -> list[tuple[int, int]]:
    """The connections whose weight is not 0. A header may name the columns, in any order."""
    pairs: list[tuple[int, int]] = []
    named: list[int] = []
    headings = 0
    for number, text, cells in _rows(lines):
        if not pairs and headings < _MOST_HEADING_LINES and not re.match(r"[-+]?[\d.]", text):
            headings += 1
            named = _named_columns(cells)
            continue
        try:
            cells += [""] * (max(named, default=0) + 1 - len(cells))
            source, target, *weight = [cells[column] for column in named] or cells
            if len(weight) > 1 and not headings:
                raise ValueError
            pair = _neuron(source), _neuron(target)
            if not weight or not weight[0] or _number(weight[0]) != 0:
                pairs.append(pair)
        except ValueError:
            raise TopologyError(f"line {number} is {text[:40]!r}, but {_FORM}") from None
    if not pairs:
        raise TopologyError(f"it lists no connection; {_FORM}")
    return pairs


def _rows(lines: Iterable[str]) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in enumerate(lines, 1):
        text = line.partition("#")[0].partition(" {")[0]  # NetworkX adds a dict of attributes
        if text := text.strip().rstrip(",; "):
            delimiter = next((mark for mark in ";\t|," if mark in text), " ")
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            yield number, text.lstrip('"'), [cell.strip() for cell in cells]


def _named_columns(cells: list[str]) -> list[int]:
    """Of the source, the target and the weight, or none if the first two are not both named."""
    found = [[i for i, cell in enumerate(cells) if name.fullmatch(cell)] for name in _HEADINGS]
    return [columns[0] for columns in found if columns] if found[0] and found[1] else []


def _number(cell: str) -> float:
    return float(cell.replace(",", "" if "." in cell else "."))


def _neuron(cell: str) -> int:
    number = _number(cell)
    if not (number.is_integer() and 0 <= number < _MOST_NEURONS):
        raise ValueError
    return int(number)
