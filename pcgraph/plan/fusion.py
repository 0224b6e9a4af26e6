"""Gathers a stage's element-wise nodes into passes, each of which becomes one kernel."""

from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

from pcgraph.plan import ops
from pcgraph.plan.nodes import Node, Value, nodes_in
from pcgraph.plan.ops import Extent, Kind, Op

# Longer passes save little more time, and each would need a kernel of its own.
_MOST_OUTPUTS = 3


class Varies(IntEnum):
    """What an operand varies with."""

    NOTHING = auto()
    NEURON = auto()
    SAMPLE = auto()
    BOTH = auto()


class Formula(NamedTuple):
    """A pass without its sizes. Values are numbered: the inputs, then each operation's result."""

    batched: bool
    inputs: tuple[Varies, ...]
    operations: tuple[tuple[Op, tuple[int, ...]], ...]
    outputs: tuple[tuple[int, Op], ...]  # a value, and the operation that made it

    @property
    def reduces(self) -> bool:
        return any(op.kind is Kind.REDUCTION for _, op in self.outputs)


class Pass:
    """One node that is not element-wise, or several that are."""

    def __init__(self, nodes: list[Node], outputs: list[Node]) -> None:
        self.nodes, self.outputs, self.extent = nodes, outputs, _extent(outputs[0])
        self.elementwise = outputs[0].op.kind in (Kind.ELEMENTWISE, Kind.REDUCTION)

    @cached_property
    def inputs(self) -> list[Value]:
        inside = set(self.nodes)
        return list({arg: None for node in self.nodes for arg in node.args if arg not in inside})

    def formula(self) -> Formula:
        number = {value: index for index, value in enumerate([*self.inputs, *self.nodes])}
        return Formula(
            self.extent.batched,
            tuple(map(_varies, self.inputs)),
            tuple((node.op, tuple(map(number.__getitem__, node.args))) for node in self.nodes),
            tuple((number[node], node.op) for node in self.outputs),
        )


def _varies(value: Value) -> Varies:
    size, batched = value.extent if isinstance(value, Node) else (1, False)
    if batched:
        return Varies.BOTH if size > 1 else Varies.SAMPLE
    return Varies.NEURON if size > 1 else Varies.NOTHING


def _extent(node: Node) -> Extent:
    """What the loop that computes `node` runs over."""
    return nodes_in(node.args)[0].extent if node.op.kind is Kind.REDUCTION else node.extent


def fuse(nodes: list[Node], needed_later: set[Node]) -> list[Pass]:
    """A node joins the pass of its readers if they are all in one. Then neighbours merge."""
    passes: list[Pass] = []
    readers: dict[Value, set[Pass]] = {node: set() for node in nodes}
    for node in reversed(nodes):
        own = next(iter(readers[node])) if len(readers[node]) == 1 else None
        inner = node.op.kind is Kind.ELEMENTWISE and node not in needed_later
        if own is None or not (inner and own.elementwise and own.extent == _extent(node)):
            own = Pass([], [node])
            passes.append(own)
        own.nodes.append(node)
        for arg in node.args:
            if arg in readers:
                readers[arg].add(own)

    merged: list[Pass] = []
    for following in reversed(passes):
        following.nodes.reverse()
        if merged and _can_follow(merged[-1], following):
            last = merged[-1]
            for node in last.outputs:
                readers[node].discard(following)
            kept = [node for node in last.outputs if readers[node] or node in needed_later]
            merged[-1] = Pass(last.nodes + following.nodes, kept + following.outputs)
        else:
            merged.append(following)
    return merged


def _can_follow(first: Pass, second: Pass) -> bool:
    """Whether `second` can use what `first` computes while it is still in a register."""
    if not (first.elementwise and second.elementwise and first.extent == second.extent):
        return False
    read = set(second.inputs)
    if any(node.op.kind is Kind.REDUCTION and node in read for node in first.outputs):
        return False
    touched = first.outputs + [node for node in nodes_in(first.inputs) if node.size > 1]
    return len(first.outputs) < _MOST_OUTPUTS and not read.isdisjoint(touched)


def in_phases(passes: list[Pass]) -> list[Pass]:
    """Gather work on single samples apart from work across samples: threads wait at each switch."""
    phases: dict[Value, int] = {}
    for each in passes:
        first = each.nodes[0]
        by_sample = first.batched or first.op is ops.STACK
        phase = max((phases.get(value, 0) for value in each.inputs), default=0)
        phases.update(dict.fromkeys(each.nodes, phase + (phase % 2 != by_sample)))
    return sorted(passes, key=lambda each: phases[each.nodes[0]])
