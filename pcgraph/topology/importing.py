"""A connection matrix or a NetworkX graph becomes a Topology."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from pcgraph.errors import TopologyError, unknown
from pcgraph.topology.builder import Builder, Size
from pcgraph.topology.lookup import stacks_of
from pcgraph.topology.mask_files import Entries, entries_of, entries_of_graph, node_order, read_mask
from pcgraph.topology.masks import Mask
from pcgraph.topology.options import OPTIONS, shown
from pcgraph.topology.topology import Topology


def from_mask(
    mask: Any,
    groups: Mapping[str, Size],
    *,
    sensory: Sequence[str] = (),
    activation: str | None = None,
) -> Topology:
    """`mask[i, j]` joins neuron i to neuron j, and `groups` gives each run of neurons a shape.

    `sensory` names the groups that take data, and `activation` is that of the others.
    """
    sensory = [sensory] if isinstance(sensory, str) else sensory
    builder = Builder()
    for name in sensory:
        if name not in groups:
            raise TopologyError(f"sensory: {unknown('group', name, groups)}")
    for name, shape in groups.items():
        if name in sensory:
            builder.sensory(name, shape)
        else:
            builder.neurons(name, shape, activation=activation)
    sizes = [group.size for group in builder.build().groups.values()]
    entries = read_mask(Path(mask)) if isinstance(mask, str | os.PathLike) else mask
    entries = entries if isinstance(entries, Entries) else entries_of(entries)
    total = sum(sizes)
    if entries.shape != (total, total) and not (entries.open_ended and max(entries.shape) <= total):
        height, width = entries.shape
        raise TopologyError(f"the mask is {height} x {width}, but the groups hold {total} neurons")
    names = list(groups)
    for source, target, block in _blocks(entries, sizes):
        builder.connect(names[source], names[target], **_edge_options(block, source == target))
    return _with_roles(builder.build(), sensory)


def _with_roles(topology: Topology, sensory: Sequence[str]) -> Topology:
    """The first of `sensory` takes the inputs and the second the labels, wherever they lie."""
    roles = dict(zip(sensory, ("input", "label"), strict=False))
    if all(getattr(topology, role) == name for name, role in roles.items()):
        return topology
    groups = {name: replace(g, field=roles.get(name)) for name, g in topology.groups.items()}
    return replace(topology, groups=groups)


def _blocks(entries: Entries, sizes: list[int]) -> Iterable[tuple[int, int, Entries]]:
    """The entries between each two groups that have any."""
    starts = np.array(list(accumulate(sizes, initial=0)))
    rows, columns = entries.rows, entries.columns
    source, target = (np.searchsorted(starts, ends, "right") - 1 for ends in (rows, columns))
    pair = source * len(sizes) + target
    order = np.argsort(pair, kind="stable")
    for run in np.split(order, np.flatnonzero(np.diff(pair[order])) + 1) if len(order) else ():
        a, b = source[run[0]], target[run[0]]
        yield a, b, Entries((sizes[a], sizes[b]), rows[run] - starts[a], columns[run] - starts[b])


def _edge_options(block: Entries, to_itself: bool) -> dict[str, Any]:
    """The simplest way to say these connections."""
    diagonal = int((block.rows == block.columns).sum())
    loops = to_itself and diagonal > 0
    if len(block.rows) == prod(block.shape) - block.shape[0] * (to_itself and not loops):
        options: dict[str, Any] = {"connect": "dense"}
    elif block.shape == (diagonal, len(block.rows)) and diagonal == len(block.rows):
        options = {"connect": "one_to_one"}
    else:
        options = {"mask": Mask.of(block)}
    return options | ({"self_loops": True} if loops else {})


def from_networkx(
    graph: Any,
    groups: Mapping[str, Iterable[Any]] | None = None,
    *,
    sensory: Sequence[str] | None = None,
    activation: str | None = None,
) -> Topology:
    """Each node is a neuron, and an undirected edge goes both ways.

    `groups` lists each group's nodes; without it a node's `group` attribute says where it belongs.
    Nodes in no group form the group `pool`. If there is neither and every node has a `size`,
    a `shape` or is `sensory`, each node is a whole group, as in `Topology.graph`.
    """
    nodes = dict(graph.nodes(data=True))
    whole = all(
        "group" not in d and ({"size", "shape"} & {*d} or d.get("sensory")) for d in nodes.values()
    )
    if groups is None and whole:
        return _from_group_graph(graph, sensory or (), activation)
    members: dict[str, list[Any]] = {name: list(own) for name, own in (groups or {}).items()}
    placed = set()
    for node in (node for own in members.values() for node in own):
        if node not in nodes or node in placed:
            fault = "in two groups" if node in placed else "not in the graph"
            raise TopologyError(f"the node {shown(node)} is {fault}")
        placed.add(node)
    for node in node_order(node for node in nodes if node not in placed):
        name = nodes[node].get("group", "pool") if groups is None else "pool"
        members.setdefault(_plain_name(name), []).append(node)
    if sensory is None:
        sensory = [
            name for name, own in members.items() if any(nodes[n].get("sensory") for n in own)
        ]
    entries = entries_of_graph(graph, (node for own in members.values() for node in own))
    sizes = {name: len(own) for name, own in members.items()}
    return from_mask(entries, sizes, sensory=sensory, activation=activation)


def _plain_name(name: object) -> str:
    """A community's number or a stack's member, as the name of a group."""
    return f"group_{name}" if str(name).isdecimal() else str(name).replace(".", "_")


def _listed(value: Any) -> Any:
    """GraphML keeps a list as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith("[") else value
    except ValueError:
        return value


def _from_group_graph(graph: Any, sensory: Sequence[str], activation: str | None) -> Topology:
    builder = Builder()
    stacks = stacks_of(map(str, graph))
    for name, data in graph.nodes(data=True):
        options = {k: _listed(v) for k, v in data.items() if k in OPTIONS["group"]}
        shape = _listed(data.get("shape", data.get("size")))
        stack, dot, _ = str(name).partition(".")
        if data.get("sensory") or name in sensory:
            builder.sensory(name, shape, **options)
        elif not dot:
            builder.neurons(name, shape, **{"activation": activation} | options)
        elif name == stacks[stack][0]:
            builder.layers(stack, shape, len(stacks[stack]), **{"activation": activation} | options)
    for source, target, data in graph.edges(data=True):
        if data.get("sliced"):
            raise TopologyError(
                f"a graph of groups does not hold the slices of {source} -> {target}"
            )
        options = {k: _listed(v) for k, v in data.items() if k in OPTIONS["edge"]}
        if data.get("residual"):
            builder.residual(source, target, **options)
        else:
            both = not graph.is_directed() and source != target
            builder.connect(source, target, arrow="<->" if both else "->", **options)
    return builder.build()
