"""Read a connection matrix from a file of arrays, a graph or a table."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.system.tables import SUFFIXES, read_text
from pcgraph.topology import limits
from pcgraph.topology.entries import (
    Entries,
    are_counted,
    entries_of,
    entries_of_graph,
    labelled,
    node_names,
    node_order,
)
from pcgraph.topology.mask_tables import read_edge_list, read_table
from pcgraph.topology.names import name_text

_WITH_VARIABLE = re.compile(r"(.*\.(?:mat|npz)):([\w.]+)", re.IGNORECASE)


def read_mask(file: str) -> list[Entries]:
    """Each thing that the file may mean, likeliest first."""
    name, *variable = match.groups() if (match := _WITH_VARIABLE.fullmatch(file)) else [file]
    path = Path(name)
    reader = next((read for end, read in _READERS.items() if name.lower().endswith(end)), None)
    if reader is None:
        plain = ", ".join(end for end in _READERS if not end.endswith(".gz"))
        raise TopologyError(f"the mask {path} must end in one of {plain}")
    try:
        if not path.is_file():
            raise TopologyError("there is no such file")
        if path.stat().st_size > limits.MASK_FILE_BYTES:
            raise TopologyError(f"it is over the limit of {limits.MASK_FILE_BYTES // 2**30} GB")
        return reader(path, *variable)
    except Exception as error:  # the library of each format raises kinds of its own
        cause = str(error).removeprefix(f"cannot read {path}: ")
        raise TopologyError(f"cannot read the mask {path}: {cause}") from None


def _read_npy(path: Path) -> list[Entries]:
    return [entries_of(np.lib.format.open_memmap(path, mode="r"))]


def _read_npz(path: Path, variable: str = "") -> list[Entries]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        if "format" in arrays and "shape" in arrays:
            from scipy.sparse import load_npz

            return _from_variables(path, {"mask": load_npz(path)}, "")
        readable = {}
        for key in arrays:
            try:
                readable[key] = arrays[key]
            except ValueError:  # Python objects, which only pickle could load
                continue
        return _from_variables(path, readable, variable)


def _read_mat(path: Path, variable: str = "") -> list[Entries]:
    from scipy.io import loadmat

    try:
        loaded = loadmat(path, spmatrix=False)
    except NotImplementedError:
        raise TopologyError("it is a v7.3 file; save it in MATLAB with the option -v7") from None
    variables = {key: value for key, value in loaded.items() if key[0] != "_"}
    for key, value in list(variables.items()):
        if value.dtype.names and value.size == 1:  # a struct
            variables |= {f"{key}.{field}": value[field].item() for field in value.dtype.names}
    return _from_variables(path, variables, variable)


def _from_variables(path: Path, variables: Mapping[str, Any], chosen: str) -> list[Entries]:
    """The matrix among a file's variables, named by the first list of as many distinct names."""
    matrices = {k: v for k, v in variables.items() if v.ndim == 2 and v.dtype.kind in "biuf"}
    square = [key for key, matrix in matrices.items() if matrix.shape[0] == matrix.shape[1] > 1]
    likely = [chosen] if chosen else ["mask"] if "mask" in matrices else square or [*matrices]
    if not matrices or (len(variables) > 1 and all(m.shape == (1, 1) for m in matrices.values())):
        raise TopologyError("it holds no two-dimensional matrix of numbers")
    if len(likely) > 1 or likely[0] not in matrices:
        example = f"{path.name}:{(square or [*matrices])[0]}"
        raise TopologyError(f'it holds {", ".join(matrices)}; choose one, as in "{example}"')
    matrix = matrices[likely[0]]
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    entries = entries_of(matrix)
    for value in (value for value in variables.values() if value.dtype.kind in "OU"):
        texts = [np.ravel(cell) for cell in value.ravel()]
        names = tuple(name_text(t[0]) for t in texts if t.size == 1 and t.dtype.kind == "U")
        if entries.shape == (len(texts), len({*names} - {""})) == entries.shape[::-1]:
            return labelled(entries, names, names)
    return [entries]


def _read_graphml(path: Path) -> list[Entries]:
    import networkx

    return _from_graph(networkx.read_graphml(path))


def _read_gml(path: Path) -> list[Entries]:
    import networkx

    # NetworkX refuses a repeated edge unless the file says `multigraph`, which few do.
    start = re.compile(r"(^|\s)graph\s*\[")
    text = start.sub("\\g<0> multigraph 1 ", read_text(path), count=1)
    graph = networkx.parse_gml(text, label=None)
    for *_, data in graph.edges(data=True):
        data.setdefault("weight", data.get("value"))
    return _from_graph(graph)


def _from_graph(graph: Any) -> list[Entries]:
    nodes = node_order(graph)
    names = node_names(graph, nodes, are_counted(nodes))
    if names and are_counted(names):
        nodes, names = [nodes[index] for index in np.argsort([*map(int, names)])], ()
    return [entries_of_graph(graph, nodes, names=(names, names), numbered=not names)]


_READERS: dict[str, Callable[..., list[Entries]]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".mat": _read_mat,
    ".graphml": _read_graphml,
    ".gml": _read_gml,
    **dict.fromkeys((".edges", ".edgelist", ".edges.gz", ".edgelist.gz"), read_edge_list),
    **dict.fromkeys(SUFFIXES, read_table),
}
