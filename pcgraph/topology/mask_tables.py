"""Read a table as an edge list or as a matrix. A small one may be both: then the shape decides."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.system.numbers import is_word
from pcgraph.topology.cells import Cells, read_cells
from pcgraph.topology.entries import Entries, entries_of, labelled, summed
from pcgraph.topology.names import Names, name_text

_log = logging.getLogger("pcgraph")
_MOST_TITLE_ROWS = 8
_MOST_LIST_COLUMNS = 20
_MOST_NEURONS = 2**31  # a larger number is an identifier, and so a name
_SOURCE = {"source", "src", "from", "pre", "presynaptic", "origin", "sender", "sending"}
_TARGET = {"target", "dst", "to", "post", "postsynaptic", "destination", "receiver", "receiving"}
_NEURON = {"id", "name", "neuron", "cell", "node", "region", "area"}
_WEIGHTS = ({"weight", "weights", "w"}, {"synapses", "syn", "count", "strength", "value", "nbr"})
_NO_WEIGHT = {"id", "index", "type", "kind", "class", "layer", "delay", "distance", "length"}
_INDEX = re.compile(r"|index|unnamed: 0|\.\.\.1", re.IGNORECASE)  # as pandas and R head one
_COUNTER = {"id", "idx", "no", "nr", "number", "row", "line", "edge", "link", "connection"}


def read_edge_list(path: Path) -> list[Entries]:
    return _as_edge_list(*_header_and_body(path))


def read_table(path: Path) -> list[Entries]:
    header, body = _header_and_body(path)
    wordy = body.wordy[body.used]
    # A square matrix may have neurons called, say, pre_central and post_central.
    square = not wordy[1:].any() and len(wordy) - wordy[0] == len(body.codes) > 3
    if _end_columns(header) and (not square or _SOURCE & {*map(str.lower, header)}):
        return _as_edge_list(header, body)
    if (wordy[1:] & wordy[:-1]).any():
        if len(wordy) > _MOST_LIST_COLUMNS:
            raise TopologyError(
                "a matrix has one row and one column of labels, so delete any others; "
                "an edge list this wide needs the headings source and target"
            )
        return _as_edge_list(header, body)
    numeric = (~wordy).sum() - (_has_index(header, body) and body.used[0])  # columns of numbers
    wide = numeric > 3
    if wordy[0] or numeric < 2 or (wide and not header):
        return _as_matrix(header, body)
    lists, matrices = [], []
    with suppress(TopologyError):
        lists = _as_edge_list(header, body)
    # Read as a list, a matrix repeats pairs or gives them the weight 0.
    wasteful = not lists or len(lists[0].rows) < body.filled.any(axis=1).sum()
    if wide and wasteful:
        return _as_matrix(header, body)
    with suppress(TopologyError):
        matrices = _as_matrix(header, body)
        if not header and len(body.codes) == len(body.used) > body.used.sum():
            matrices += _matrix(body, (), False)  # an empty column is a neuron without inputs
    if matrices and wasteful and _is_typical(matrices[0]):
        return matrices
    return lists + matrices or _as_edge_list(header, body)


def _is_typical(matrix: Entries) -> bool:
    """Of a matrix and not of a list: only 0 and 1, or a square with an empty diagonal."""
    height, width = matrix.shape
    if (matrix.weights == 1).all():
        return height == width or height > 4  # two neurons have four pairs
    return height == width and not (matrix.rows == matrix.columns).any()


def _header_and_body(path: Path) -> tuple[Names, Cells]:
    grid, cells = read_cells(path)
    used = np.flatnonzero(cells.filled.any(axis=1))
    lower = cells[used[len(used) // 2 :][:1000], :]  # shows what the data looks like
    header, start = tuple(map(name_text, grid.names)), 0
    for row in () if header else used[:_MOST_TITLE_ROWS].tolist():
        own, below = cells[[row], :], cells[used[used > row], :]
        is_title = own.words.sum() == own.filled.sum() == 1 < lower.filled.sum(axis=1).min()
        if is_title and not header:
            start = row + 1
        elif _is_header(own, header, below, lower):
            header, start = own.row(0), row + 1
        else:
            break
    body = cells[start:, :]
    if not body.filled.any():
        raise TopologyError("it lists no connection")
    if not header:
        comment = tuple(map(name_text, grid.commented_header(grid.lengths[-1])))
        names_a_square = len({*filter(is_word, comment)}) == len(comment) == len(body.codes) > 3
        if names_a_square or _end_columns(comment):
            header = comment + ("",) * (len(grid.columns) - len(comment))
    elif header[0] and not header[-1] and body.filled[:, -1].all() and _has_row_names(body):
        header = ("", *header[:-1])  # R's write.table gives them no heading
    return header, body


def _has_row_names(body: Cells) -> bool:
    """Whether the first column counts up, or else has labels that are no neurons of the second."""
    first, second = body.codes.T[:2]
    apart = len({*first}) == len(first) and not np.isin(first, second).any()
    counts_up = (np.diff(body.values[first], prepend=0) > 0).all()
    ends_alike = len({*body.wordy[1:3]}) == 1  # unlike a target and a weight without a heading
    return bool(counts_up or (apart and ends_alike and body.wordy[:2].any()))


def _is_header(row: Cells, above: Names, below: Cells, lower: Cells) -> bool:
    """A line of data with one bad cell must not pass for a header, or it would be lost."""
    headings, numeric = row.row(0), lower.used & ~lower.wordy
    words = row.words[0, numeric].sum()
    if words < 2 and np.isin(row.codes[row.filled & lower.wordy], below.codes).any():
        return False
    if _end_columns(headings) or (lower.wordy.sum() > 1 and _counts(tuple(filter(None, headings)))):
        return True
    if _end_columns(above) or [*map(bool, above)] == [*map(bool, headings)]:
        return False
    if 2 * words > row.filled[0, numeric].sum():
        return True
    # A matrix whose labels are numbers may have a word in its corner.
    return bool(row.words[0, 0]) and {*headings[1:]} == {*below.column(0)}


def _has_index(header: Names, body: Cells) -> bool:
    """Whether the first column numbers the lines. Beside one target, an `id` is the source."""
    if not header or _INDEX.fullmatch(header[0]):
        return bool(header)
    words = _words(header[0])
    ends = [name for name in header[1:] if name and not any(_words(name) & w for w in _WEIGHTS)]
    first = body.values[body.codes[body.filled[:, 0], 0]]
    return bool(words and words <= _COUNTER and len(ends) > 1 and (np.diff(first) > 0).all())


def _words(heading: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", heading)}


def _end_columns(header: Names) -> list[int]:
    """Of the source and the target, if both are headed. `pre_id` is preferred to `pre_type`."""
    words, columns = [*map(_words, header)], []
    for own, other in ((_SOURCE, _TARGET), (_TARGET, _SOURCE)):
        headed = [index for index, each in enumerate(words) if each & own and not each & other]
        columns += sorted(headed, key=lambda i: (bool(words[i] - own), not words[i] & _NEURON))[:1]
    return columns if len(columns) == 2 else []


def _as_edge_list(header: Names, body: Cells) -> list[Entries]:
    used = body.used
    body = body[body.filled.any(axis=1), :]
    indexed = _has_index(header, body) and used.sum() > 2
    columns = [int(column) for column in np.flatnonzero(used) if column or not indexed]
    if len(columns) < 2:
        raise TopologyError("an edge list needs a source and a target on each line")
    wordy = body.wordy
    named = [column for column in columns if wordy[column]]
    by_kind = named[:2] if len(named) > 1 and wordy[columns[:2]].any() else columns[:2]
    ends = _end_columns(header) or by_kind
    others = [column for column in columns if column not in ends and not wordy[column]]
    pairs, weights = body[:, ends], _weights(header, body, others, after=max(ends))
    if not pairs.filled.all():
        pairs.refuse(~pairs.filled, "a neuron")
    pairs, weights = _with_ways_back(pairs, weights, body)
    if 2 * pairs.words.sum() < pairs.codes.size:
        return _numbered(pairs, weights)
    readings = _named(pairs.codes, pairs.texts, weights)
    if not (header or others) and len(weights) > 1:
        # With no numbers to tell it by, the first line may be a header in unknown words.
        first, rest = pairs.codes[0], pairs.codes[1:]
        if not np.isin(first, rest).any():
            without = _named(rest, pairs.texts, weights[1:])
            likely = all(_words(heading) & _NEURON for heading in pairs.row(0))
            return without + readings if likely else readings + without
    return readings


def _with_ways_back(pairs: Cells, weights: np.ndarray, body: Cells) -> tuple[Cells, np.ndarray]:
    """Gephi marks each line that goes both ways as "Undirected"."""
    back = (body.texts == "Undirected")[body.codes].any(axis=1) & np.not_equal(*pairs.codes.T)
    codes = np.r_[pairs.codes, pairs.codes[back, ::-1]]
    lines = np.r_[pairs.lines, pairs.lines[back]]
    return replace(pairs, codes=codes, lines=lines), np.r_[weights, weights[back]]


def _weights(header: Names, body: Cells, columns: list[int], after: int) -> np.ndarray:
    """From the column that is headed as weights, or else from the first that may hold them."""
    words = {column: _words(header[column]) if header else set() for column in columns}
    headed = [column for known in _WEIGHTS for column in columns if words[column] & known]
    possible = [c for c in columns if (header or c > after) and not words[c] & _NO_WEIGHT]
    if not (headed or possible):
        return np.ones(len(body.codes))
    chosen = (headed or sorted(possible, key=lambda column: column < after))[0]
    cells = body[:, [chosen]]
    if cells.words.any():
        cells.refuse(cells.words, "a weight")
    if not headed and len(possible) > 1 and _end_columns(header):
        _log.warning(
            "the weights are taken from '%s'; head another 'weight' to use it", header[chosen]
        )
    return np.where(cells.filled, cells.numbers, 1)[:, 0]


def _numbered(pairs: Cells, weights: np.ndarray) -> list[Entries]:
    numbers = pairs.numbers
    if not (whole := (numbers >= 0) & (numbers == np.floor(numbers))).all():
        pairs.refuse(~whole, "a neuron's number")
    readings = []
    if numbers.max() < _MOST_NEURONS:
        rows, columns = numbers[weights != 0].T
        shape = rows.max(initial=0) + 1, columns.max(initial=0) + 1
        readings.append(
            summed(shape, rows, columns, weights[weights != 0], numbered=True, open_ended=True)
        )
    if numbers.min() > 0 or not readings:  # counted from 1, or identifiers
        readings += _named(pairs.codes, pairs.texts, weights, pairs.values)[:1]
    return readings


def _named(
    pairs: np.ndarray, texts: np.ndarray, weights: np.ndarray, rank: np.ndarray | None = None
) -> list[Entries]:
    """The square matrix over all names; then, if no source is a target, sources by targets."""

    def numbered(codes: np.ndarray) -> tuple[np.ndarray, Names]:
        from pandas import unique

        order = unique(codes.ravel())
        order = order if rank is None else order[np.argsort(rank[order], kind="stable")]
        place = np.empty(len(texts), np.int64)
        place[order] = np.arange(len(order))
        return place[codes], tuple(texts[order])

    places, names = numbered(pairs)
    readings = [summed([len(names)] * 2, places[:, 0], places[:, 1], weights, names=(names, names))]
    if not np.isin(pairs[:, 0], pairs[:, 1]).any():
        (rows, sources), (columns, targets) = map(numbered, pairs.T)
        shape = len(sources), len(targets)
        readings.append(summed(shape, rows, columns, weights, names=(sources, targets)))
    return readings


def _as_matrix(header: Names, body: Cells) -> list[Entries]:
    """Labels may be numbers too, and then the table is read both with and without them."""
    rows, columns = body.filled.any(axis=1), body.used
    if header:
        columns |= np.array([*map(bool, header)])
        header = tuple(heading for heading, kept in zip(header, columns, strict=True) if kept)
    worded = bool(body.wordy[columns][0])
    blank_is_zero = not body.filled[rows][1:, columns].all()
    if blank_is_zero:  # then a blank line is a neuron without connections, unless it lacks a label
        rows |= not (worded or _has_index(header, body))
        columns |= not (header or worded)
    body = body[rows, columns]
    if header:
        labels = worded or _has_index(header, body) or {*body.column(0)} == {*header[1:]}
        return _matrix(body, header[labels:], labels)
    top, side = body.row(0), body.column(0)
    distinct = len({*top}) == len(top) and len({*side}) == len(side)
    if not top[0] and distinct and (_counts(top[1:]) or {*top} == {*side}):
        return _matrix(body[1:, :], top[1:], True) + ([] if worded else _matrix(body, (), False))
    readings = _matrix(body, (), worded)
    if len(top) > 2 and _counts(top):
        readings += _matrix(body[1:, :], (), False)
    if len(top) > 3 and _counts(side):
        readings += _matrix(body, (), True)
    return readings


def _counts(labels: Names) -> bool:
    """Whether they run 0, 1, 2... or 1, 2, 3..., as the default labels of pandas and R do."""
    start = int(labels[:1] == ("1",))
    return all(label == str(number) for number, label in enumerate(labels, start))


def _matrix(body: Cells, column_names: Names, has_labels: bool) -> list[Entries]:
    row_names, cells = body.column(0) if has_labels else (), body[:, has_labels:]
    if cells.words.any():
        cells.refuse(cells.words, "a number")
    if row_names == column_names or {*row_names} != {*column_names}:
        row_names, column_names = (() if _counts(n) else n for n in (row_names, column_names))
    return labelled(entries_of(np.where(cells.filled, cells.numbers, 0)), row_names, column_names)
