"""A connection matrix as the list of its entries, with its neurons' names if it has them."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.topology.names import Names, name_text

Side = int | Names  # the neurons at one end of an edge: their names, or else how many they are


@dataclass(frozen=True, eq=False)
class Entries:
    """The weights that are not 0. `summed` puts them in row order, which `window` needs."""

    shape: tuple[int, int]
    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    names: tuple[Names, Names] = ((), ())  # of the rows and of the columns
    numbered: bool = False  # the file calls its neurons 0, 1, 2..., so groups can too
    open_ended: bool = False  # a list of numbered pairs does not say how many neurons there are

    @cached_property
    def _indices(self) -> list[dict[str, int]]:
        return [{name: index for index, name in enumerate(names)} for names in self.names]

    def find(self, axis: int, side: Side) -> np.ndarray | None:
        """Each name's row (axis 0) or column, or -1. None if neurons are matched by position."""
        if isinstance(side, int):
            return None
        if indices := self._indices[axis]:
            return np.array([indices.get(name, -1) for name in side])
        if self.numbered and all(name.isdecimal() for name in side):
            return np.array([n if n < self.shape[axis] else -1 for n in map(int, side)])
        return None

    def fits(self, axis: int, side: Side, offset: tuple[int, int] | None) -> bool:
        length, wanted = self.shape[axis], size_of(side)
        if offset:
            return self.open_ended or offset[axis] + wanted <= length
        if (found := self.find(axis, side)) is not None:
            return bool((found >= 0).any())
        return length <= wanted if self.open_ended else length == wanted

    def window(self, sides: tuple[Side, Side], offset: tuple[int, int] | None = None) -> Entries:
        """The entries between two sets of neurons. With an `offset`, their names are not used."""
        (top, left), (height, width) = offset or (0, 0), map(size_of, sides)
        found = [None if offset else self.find(axis, side) for axis, side in enumerate(sides)]
        kept: slice | np.ndarray
        if found[0] is None:
            kept = slice(*np.searchsorted(self.rows, [top, top + height]))
            rows = self.rows[kept] - top
        else:
            starts, stops = np.searchsorted(self.rows, [found[0], found[0] + 1])
            rows, kept = spanned(starts, stops)
        columns = self.columns[kept] - left
        if found[1] is not None:
            order = np.argsort(found[1])
            place = order[np.searchsorted(found[1], columns, sorter=order).clip(max=width - 1)]
            columns = np.where(found[1][place] == columns, place, -1)
        inside = (columns >= 0) & (columns < width)
        names = self.names[0][top : top + height], self.names[1][left : left + width]
        weights = self.weights[kept][inside]
        return Entries((height, width), rows[inside], columns[inside], weights, names)

    def transposed(self) -> Entries:
        return Entries(self.shape[::-1], self.columns, self.rows, self.weights, self.names[::-1])


def size_of(side: Side) -> int:
    return side if isinstance(side, int) else len(side)


def spanned(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair (i, j) with `starts[i] <= j < stops[i]`, as two arrays."""
    lengths = stops - starts
    spans = np.repeat(np.arange(len(starts)), lengths)
    return spans, np.arange(len(spans)) + (stops - lengths.cumsum())[spans]


def summed(shape: Sequence[int], rows: Any, columns: Any, weights: Any, **others: Any) -> Entries:
    """Repeated pairs add up, and a weight of 0 is no connection."""
    height, width = map(int, shape)
    keys = np.asarray(rows, np.int64) * width + np.asarray(columns, np.int64)
    weights = np.asarray(weights)
    if np.isnan(weights).any():
        raise TopologyError("the mask holds NaN; write 0 where there is no connection")
    if not (keys[1:] > keys[:-1]).all():
        keys, pair = np.unique(keys, return_inverse=True)
        weights = np.bincount(pair, weights)
    kept = weights != 0
    rows, columns = np.divmod(keys[kept], max(width, 1))
    return Entries((height, width), rows, columns, weights[kept], **others)


def entries_of(matrix: Any) -> Entries:
    """Of an array, nested lists or a SciPy sparse matrix."""
    sparse = hasattr(matrix, "tocoo")
    try:
        matrix = matrix.tocoo() if sparse else np.asarray(matrix)
    except ValueError:
        raise TopologyError("a mask is a matrix, but these rows differ in length") from None
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise TopologyError(
            f"a mask is a matrix of numbers, not {matrix.dtype} of shape {list(matrix.shape)}"
        )
    if sparse:
        return summed(matrix.shape, matrix.row, matrix.col, matrix.data)
    rows, columns = matrix.nonzero()
    return summed(matrix.shape, rows, columns, matrix[rows, columns])


def labelled(matrix: Entries, row_names: Names, column_names: Names) -> list[Entries]:
    """The square matrix over all names and then, if it has another meaning, the one as written."""
    for names in (row_names, column_names):
        seen: set[str] = set()
        for name in names:
            if not name or name in seen:
                fault = f"names two neurons {name!r}" if name else "leaves a neuron without a name"
                raise TopologyError(f"the matrix {fault}")
            seen.add(name)
    square = matrix.shape[0] == matrix.shape[1]
    if [*map(_as_r_heads, row_names)] == [*column_names]:
        column_names = row_names
    if square:
        row_names, column_names = row_names or column_names, column_names or row_names
    written = replace(matrix, names=(row_names, column_names))
    if not (row_names and column_names):
        return [written]
    names = tuple(dict.fromkeys(row_names + column_names))
    index = {name: place for place, name in enumerate(names)}
    columns = np.array([index[name] for name in column_names])[matrix.columns]
    whole = summed([len(names)] * 2, matrix.rows, columns, matrix.weights, names=(names, names))
    shared = len(row_names) + len(column_names) > len(names)
    return [whole] if square and shared else [whole, written]


def _as_r_heads(name: str) -> str:
    """R's read.csv makes each heading a variable's name, so "9/46d" becomes "X9.46d"."""
    return re.sub(r"\W", ".", name if name[0].isalpha() else f"X{name}")


def entries_of_graph(graph: Any, nodes: Sequence[Any], **others: Any) -> Entries:
    """Of a NetworkX graph, with its nodes in the given order. An undirected edge goes both ways."""
    place = {node: index for index, node in enumerate(nodes)}
    parallel, rows, columns, weights = graph.is_multigraph(), [], [], []
    for node, neighbours in graph.adjacency():
        for other, data in neighbours.items():
            rows.append(place[node])
            columns.append(place[other])
            weights.append(sum(map(weight_of, data.values())) if parallel else weight_of(data))
    return summed([len(place)] * 2, rows, columns, np.array(weights, float), **others)


def weight_of(attributes: dict[str, Any]) -> float:
    weight = attributes.get("weight", attributes.get("Weight"))
    try:
        return 1.0 if weight is None else float(weight)
    except TypeError, ValueError:
        raise TopologyError(f"an edge's weight must be a number, not {weight!r}") from None


def node_order(nodes: Iterable[Any]) -> list[Any]:
    """Numbered nodes go by their numbers, and others stay as the graph lists them."""
    listed = list(nodes)
    return sorted(listed, key=int) if all(str(node).isdecimal() for node in listed) else listed


def node_names(graph: Any, nodes: Sequence[Any], counted: bool) -> Names:
    """Their `name` or `label` attributes, or else the nodes themselves unless `counted`."""
    for key in ("name", "label") if counted else ("name", "label", None):
        names = tuple(name_text(graph.nodes[n].get(key, "") if key else n) for n in nodes)
        if len({*names} - {""}) == len(nodes):
            return names
    return ()


def are_counted(names: Collection[Any]) -> bool:
    """Whether these are just 0, 1, 2... in some order."""
    return {*map(str, names)} == {*map(str, range(len(names)))}
