"""State a connection matrix or a NetworkX graph as groups and edges."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from math import prod
from typing import Any

import numpy as np

from pcgraph.errors import TopologyError, unknown
from pcgraph.topology.entries import (
    Entries,
    are_counted,
    entries_of,
    entries_of_graph,
    labelled,
    node_names,
    node_order,
    summed,
    weight_of,
)
from pcgraph.topology.lookup import Stacks, stack_of
from pcgraph.topology.masks import Mask, available_names, known_names
from pcgraph.topology.names import Names, check_known, escaped, name_text, select
from pcgraph.topology.options import OPTIONS, shown
from pcgraph.topology.statements import Statements

_REST = "pool"


def from_mask(
    matrix: Any,
    groups: Mapping[str, Any],
    sensory: Sequence[str],
    activation: str | None,
    options: dict[str, Any],
) -> Statements:
    mask = Mask(str(matrix) if isinstance(matrix, str | os.PathLike) else _from_memory(matrix))
    if all(map(_is_names, groups.values())):
        names = _named_groups(mask, groups)
        everyone = tuple(chain(*names.values()))
        window = mask.among(everyone).window((everyone, everyone))
        entries = summed(window.shape, window.rows, window.columns, window.weights)
        shapes: Mapping[str, Any] = {group: len(own) for group, own in names.items()}
        return _network(entries, shapes, names, sensory, activation, options)
    if any(map(_is_names, groups.values())):
        raise TopologyError("give every group the names of its neurons, or every group a size")
    sizes = _sizes(groups)
    entries = mask.among(sum(sizes))
    stops = zip(groups, sizes, accumulate(sizes), strict=True)
    names = {group: entries.names[0][stop - size : stop] for group, size, stop in stops}
    return _network(entries, groups, names, sensory, activation, options)


def _from_memory(matrix: Any) -> Entries:
    entries = entries_of(matrix)
    axes = getattr(matrix, "axes", ())  # of a data frame
    rows, columns = [
        tuple(map(name_text, axis)) if all(isinstance(label, str) for label in axis) else ()
        for axis in axes
    ] or [(), ()]
    return labelled(entries, rows, columns)[0]


def _is_names(value: Any) -> bool:
    return isinstance(value, Iterable) and any(isinstance(item, str) for item in value)


def _named_groups(mask: Mask, groups: Mapping[str, Any]) -> dict[str, Names]:
    if not (available := available_names([mask])):
        raise TopologyError("this mask does not name its neurons, so give each group a size")
    known = known_names([mask]) or {*available}
    names: dict[str, Names] = {}
    taken: set[str] = set()
    for group, given in groups.items():
        items = map(name_text, [given] if isinstance(given, str) else given)
        names[group] = select([escaped(i) if i in known else i for i in items], available, taken)
        check_known(names[group], known)
        if twice := [name for name in names[group] if name in taken]:
            raise TopologyError(f"the neuron '{twice[0]}' is in two groups")
        taken.update(names[group])
    if rest := tuple(name for name in available if name not in taken):
        names[_REST] = names.get(_REST, ()) + rest
    return names


def _sizes(shapes: Mapping[str, Any]) -> list[int]:
    groups = Statements()
    for name, shape in shapes.items():
        groups.neurons(name, shape)
    return [group.size for group in groups.checked().groups.values()]


def _network(
    entries: Entries,
    shapes: Mapping[str, Any],
    names: Mapping[str, Names],
    sensory: Sequence[str],
    activation: str | None,
    options: dict[str, Any],
) -> Statements:
    sensory = [sensory] if isinstance(sensory, str) else list(sensory)
    for name in sensory:
        if name not in shapes:
            raise TopologyError(f"sensory: {unknown('group', name, shapes)}")
    # The first of `sensory` takes the inputs and the second the labels, wherever they lie.
    in_order = [name for name in shapes if name in sensory][:2] == sensory[:2]
    fields = {} if in_order else dict(zip(sensory, ("input", "label"), strict=False))
    network, groups = Statements(), list(shapes)
    for name, shape in shapes.items():
        own = [*map(escaped, names[name])] or None
        if name in sensory:
            network.sensory(name, shape, names=own, field=fields.get(name))
        else:
            network.neurons(name, shape, names=own, activation=activation)
    weighted = str(options.get("init")).lower() == "mask"
    for source, target, block in _blocks(entries, _sizes(shapes)):
        connections = _edge_options(block, source == target, weighted)
        network.connect(groups[source], groups[target], **connections | options)
    return network


def _blocks(entries: Entries, sizes: list[int]) -> Iterator[tuple[int, int, Entries]]:
    """The entries between each two groups that have any."""
    starts = np.array(list(accumulate(sizes, initial=0)))
    rows, columns = entries.rows, entries.columns
    source, target = (np.searchsorted(starts, ends, "right") - 1 for ends in (rows, columns))
    pair = source * len(sizes) + target
    order = np.argsort(pair, kind="stable")
    for run in np.split(order, np.flatnonzero(np.diff(pair[order])) + 1) if len(order) else ():
        a, b = source[run[0]], target[run[0]]
        places = rows[run] - starts[a], columns[run] - starts[b]
        yield a, b, Entries((sizes[a], sizes[b]), *places, entries.weights[run])


def _edge_options(block: Entries, to_itself: bool, weighted: bool) -> dict[str, Any]:
    """The simplest way to state these connections."""
    count, diagonal = len(block.rows), int((block.rows == block.columns).sum())
    loops = {"self_loops": True} if to_itself and diagonal else {}
    if not weighted and count == prod(block.shape) - block.shape[0] * (to_itself and not loops):
        return loops
    if not weighted and block.shape == (count, count) and diagonal == count:
        return loops | {"connect": "one_to_one"}
    return loops | {"mask": Mask.of(block)}


def from_networkx(
    graph: Any,
    groups: Mapping[str, Iterable[Any]] | None,
    sensory: Sequence[str] | None,
    activation: str | None,
    options: dict[str, Any],
) -> Statements:
    nodes = dict(graph.nodes(data=True))
    whole = all(
        "group" not in d and ({"size", "shape"} & {*d} or d.get("sensory")) for d in nodes.values()
    )
    if groups is None and whole:
        return _from_group_graph(graph, sensory or (), activation, options)
    members: dict[str, list[Any]] = {name: list(own) for name, own in (groups or {}).items()}
    placed = set()
    for node in chain(*members.values()):
        if node in placed:
            raise TopologyError(f"the node {shown(node)} is in two groups")
        if node not in nodes:
            hint = f": {unknown('node', node, map(str, nodes))}" if isinstance(node, str) else ""
            raise TopologyError(f"the node {shown(node)} is not in the graph{hint}")
        placed.add(node)
    for node in node_order(node for node in nodes if node not in placed):
        name = nodes[node].get("group", _REST) if groups is None else _REST
        members.setdefault(_plain_name(name), []).append(node)
    if sensory is None:
        sensory = [
            name for name, own in members.items() if any(nodes[n].get("sensory") for n in own)
        ]
    entries = entries_of_graph(graph, list(chain(*members.values())))
    sizes = {name: len(own) for name, own in members.items()}
    counted = are_counted(nodes)
    names = {name: node_names(graph, own, counted) for name, own in members.items()}
    return _network(entries, sizes, names, sensory, activation, options)


def _plain_name(name: object) -> str:
    """A community's number or a stack's member, as the name of a group."""
    return f"group_{name}" if str(name).isdecimal() else str(name).replace(".", "_")


def _listed(value: Any) -> Any:
    """GraphML keeps a list as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith("[") else value
    except ValueError:
        return value


def _from_group_graph(
    graph: Any, sensory: Sequence[str], activation: str | None, shared: dict[str, Any]
) -> Statements:
    network = Statements()
    stacks = Stacks(map(str, graph))
    for name, data in graph.nodes(data=True):
        options = {k: _listed(v) for k, v in data.items() if k in OPTIONS["group"]}
        shape = _listed(data.get("shape", data.get("size")))
        stack = stack_of(str(name))
        if data.get("sensory") or name in sensory:
            network.sensory(name, shape, **options)
        elif not stack:
            network.neurons(name, shape, **{"activation": activation} | options)
        elif name == stacks[stack][0]:
            network.layers(stack, shape, len(stacks[stack]), **{"activation": activation} | options)
    for source, target, data in graph.edges(data=True):
        if data.get("sliced"):
            raise TopologyError(
                f"a graph of groups does not hold the slices of {source} -> {target}"
            )
        options = {k: _listed(v) for k, v in data.items() if k in OPTIONS["edge"]}
        options |= dict(_listed(data.get("options", ())))
        sources = _listed(data.get("sources", [source]))
        if not weight_of(data) or source != sources[0]:
            continue
        if data.get("residual"):
            network.residual(source, target, **options)
        else:
            both = not graph.is_directed() and source != target
            network.connect(
                sources if sources[1:] else source,
                target,
                arrow="<->" if both else "->",
                **shared | options,
            )
    return network
