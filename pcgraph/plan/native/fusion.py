"""Gathers a stage's element-wise nodes into passes, each of which becomes one kernel."""

from dataclasses import dataclass, field

from pcgraph.plan.native.elementwise import OPERATIONS, Formula, Reach
from pcgraph.plan.nodes import REDUCTIONS, Node, Value, nodes_in

# Longer passes save little more, and no two of them would share a kernel.
_MOST_OUTPUTS = 3


@dataclass(eq=False)
class Pass:
    """One node that is not element-wise, or several that are."""

    nodes: list[Node]
    outputs: list[Node] = field(default_factory=list)

    @property
    def elementwise(self) -> bool:
        return self.nodes[0].op in OPERATIONS

    @property
    def extent(self) -> tuple[bool, int]:
        return _extent(self.nodes[0])

    @property
    def inputs(self) -> list[Value]:
        inside = set(self.nodes)
        return list({arg: None for node in self.nodes for arg in node.args if arg not in inside})

    def formula(self) -> Formula:
        inputs = self.inputs
        number = {value: index for index, value in enumerate([*inputs, *self.nodes])}
        return Formula(
            self.extent[0],
            tuple(self._reach(value) for value in inputs),
            tuple((node.op, tuple(number[arg] for arg in node.args)) for node in self.nodes),
            tuple((number[n], n.op if n.op in REDUCTIONS else "") for n in self.outputs),
        )

    def _reach(self, value: Value) -> Reach:
        if not isinstance(value, Node):
            return Reach.NOTHING
        if value.batched:
            return Reach.BOTH if value.size > 1 else Reach.SAMPLE
        return Reach.NEURON if value.size > 1 else Reach.NOTHING


def _extent(node: Node) -> tuple[bool, int]:
    """What the loop that computes `node` runs over."""
    looped = nodes_in(node.args)[0] if node.op in REDUCTIONS else node
    return looped.batched, looped.size


def fuse(nodes: list[Node], needed_later: set[Node]) -> list[Pass]:
    # A node joins the pass of its readers if they are all in one.
    passes: list[Pass] = []
    readers: dict[Node, set[Pass]] = {node: set() for node in nodes}
    for node in reversed(nodes):
        own = next(iter(readers[node])) if len(readers[node]) == 1 else None
        inner = node.op in OPERATIONS and node.op not in REDUCTIONS and node not in needed_later
        if own is None or not (inner and own.elementwise and own.extent == _extent(node)):
            own = Pass([], [node])
            passes.append(own)
        own.nodes.append(node)
        for arg in nodes_in(node.args):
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
            last.nodes, last.outputs = last.nodes + following.nodes, kept + following.outputs
        else:
            merged.append(following)
    return merged


def _can_follow(first: Pass, second: Pass) -> bool:
    """Whether `second` can use what `first` computes while it is still in a register."""
    if not (first.elementwise and second.elementwise and first.extent == second.extent):
        return False
    read = set(second.inputs)
    if any(node.op in REDUCTIONS and node in read for node in first.outputs):
        return False
    touched = first.outputs + [node for node in nodes_in(first.inputs) if node.size > 1]
    return len(first.outputs) < _MOST_OUTPUTS and not read.isdisjoint(touched)


def in_phases(passes: list[Pass]) -> list[Pass]:
    """Reorder so that work on panels and work across them alternate, and threads wait, seldom."""
    phases: dict[Value, int] = {}
    for each in passes:
        first = each.nodes[0]
        on_panels = first.batched or first.op == "by_sample"
        phase = max((phases.get(value, 0) for value in each.inputs), default=0)
        phases.update(dict.fromkeys(each.nodes, phase + (phase % 2 != on_panels)))
    return sorted(passes, key=lambda each: phases[each.nodes[0]])
