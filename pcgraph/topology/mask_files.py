"""Read a connection matrix from an array, a NumPy or SciPy file, GraphML or an edge list."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.topology import limits
from pcgraph.topology.edge_lists import read_pairs


@dataclass(frozen=True, eq=False)
class Entries:
    """Where a matrix is not zero. The readers here give them in row order."""

    shape: tuple[int, int]
    rows: np.ndarray
    columns: np.ndarray
    open_ended: bool = False  # a list of numbered pairs does not say how many neurons there are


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
    if matrix.dtype.kind == "f" and np.isnan(matrix.data if sparse else matrix).any():
        raise TopologyError("the mask holds NaN; write 0 where there is no connection")
    return _in_row_order(matrix.shape, *matrix.nonzero())


def _in_row_order(shape: tuple[int, int], rows: np.ndarray, columns: np.ndarray) -> Entries:
    height, width = map(int, shape)
    keys = np.sort(rows.astype(np.int64) * width + columns)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return Entries((height, width), *np.divmod(keys, max(width, 1)))


def entries_of_graph(graph: Any, nodes: Iterable[Any]) -> Entries:
    """Of a NetworkX graph, with its nodes in the given order. An undirected edge goes both ways."""
    place = {node: index for index, node in enumerate(nodes)}
    pairs = [(place[node], place[other]) for node, others in graph.adjacency() for other in others]
    rows, columns = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    return _in_row_order((len(place), len(place)), rows, columns)


def node_order(nodes: Iterable[Any]) -> list[Any]:
    """Numbered nodes go by their numbers, and others stay as the graph lists them."""
    listed = list(nodes)
    return sorted(listed, key=int) if all(str(node).isdecimal() for node in listed) else listed


def read_mask(path: Path) -> Entries:
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise TopologyError(f"the mask {path} must end in one of {', '.join(_READERS)}")
    try:
        if not path.is_file():
            raise TopologyError("there is no such file")
        if path.stat().st_size > limits.MASK_FILE_BYTES:
            raise TopologyError(f"it is over the limit of {limits.MASK_FILE_BYTES // 2**30} GB")
        return reader(path)
    except UnicodeDecodeError:
        raise TopologyError(f"cannot read the mask {path}: save it as UTF-8 text") from None
    except Exception as cause:  # NumPy, zipfile and the XML parser each raise kinds of their own
        raise TopologyError(f"cannot read the mask {path}: {cause}") from None


def _read_npy(path: Path) -> Entries:
    return entries_of(np.lib.format.open_memmap(path, mode="r"))


def _read_npz(path: Path) -> Entries:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        if "format" in arrays and "shape" in arrays:
            from scipy.sparse import load_npz

            matrix = load_npz(path)
            if hasattr(matrix, "check_format"):
                matrix.check_format()
            return entries_of(matrix)
        if "mask" not in arrays and len(arrays) != 1:
            raise TopologyError(f"it holds {arrays.files}; keep one array, or name one 'mask'")
        return entries_of(arrays["mask" if "mask" in arrays else arrays.files[0]])


def _read_graphml(path: Path) -> Entries:
    import networkx

    graph = networkx.read_graphml(path)
    return entries_of_graph(graph, node_order(graph))


def _read_edge_list(path: Path) -> Entries:
    with path.open(encoding="utf-8-sig") as lines:
        rows, columns = np.array(read_pairs(lines)).T
    entries = _in_row_order((rows.max() + 1, columns.max() + 1), rows, columns)
    return replace(entries, open_ended=True)


_READERS = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".graphml": _read_graphml,
    **dict.fromkeys((".csv", ".tsv", ".txt", ".edges", ".edgelist"), _read_edge_list),
}
