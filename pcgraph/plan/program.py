"""A program is what a run computes: a start, a step that repeats, and a finish."""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pcgraph.plan import ops
from pcgraph.plan.nodes import Node, Value, broadcast, nodes_in

# What a loop hands from one step to the next.
Carry = dict[Any, Value]

# Unrolled steps skip the layers that no error has reached yet, but each takes time to trace.
_MOST_UNROLLED = 2500


@dataclass
class Stage:
    """Compute `nodes` in order, report some, then give all `assignments` their new values."""

    assignments: dict[Node, Node]
    reports: dict[Hashable, Node]
    repeats: bool = False
    nodes: list[Node] = field(default_factory=list)

    @property
    def results(self) -> list[Node]:
        return [*self.assignments.values(), *self.reports.values()]

    @cached_property
    def needs(self) -> set[Node]:
        """What it reads from outside: leaves, and the nodes of the first stage."""
        read = {arg for node in self.nodes for arg in nodes_in(node.args)}
        return read.union(self.results).difference(self.nodes)


class Loop:
    """`count` applications of `step`. `carry` is the state after the last.

    The first steps are unrolled (traced one by one) for as long as each sets a new value moving,
    so that values at rest cost nothing. The `remaining` steps share one trace, in which each
    moving value is a variable: it begins as `first[variable]`, and becomes `next[variable]`.
    """

    def __init__(
        self, step: Callable[[Carry], Carry], carry: Carry, count: int, *, unroll: bool = True
    ) -> None:
        self.first: dict[Node, Value] = {}
        self.next: dict[Node, Value] = {}
        self.carry, self.remaining = carry, count
        moving: set[Hashable] = set()
        traced = 0
        while self.remaining:
            following = step(self.carry)
            changed = _changed(self.carry, following)
            traced += len(changed) + len(carry) // 2
            if not changed and unroll:
                self.remaining = 0
            elif unroll and (self.remaining == 1 or (changed - moving and traced < _MOST_UNROLLED)):
                self.carry, self.remaining, moving = following, self.remaining - 1, moving | changed
            else:
                self._roll(step, following, moving | changed)
                break

    def _roll(
        self, step: Callable[[Carry], Carry], following: Carry, moving: set[Hashable]
    ) -> None:
        while True:
            inside = dict(self.carry)
            inside.update({key: _variable(self.carry[key], following[key]) for key in moving})
            following = step(inside)
            changed = _changed(inside, following)
            if changed <= moving and all(_fits(following[key], inside[key]) for key in moving):
                break
            moving = set(inside) if changed - moving else moving
        for key, variable in inside.items():
            if key in moving and isinstance(variable, Node):
                self.first[variable], self.next[variable] = self.carry[key], following[key]
        self.carry = inside


def _changed(before: Carry, after: Carry) -> set[Hashable]:
    return {key for key in before if after[key] != before[key]}


def _fits(value: Value, variable: Value) -> bool:
    if not isinstance(value, Node):
        return True
    return isinstance(variable, Node) and (
        value.size <= variable.size and value.batched <= variable.batched
    )


def _variable(*values: Value) -> Node:
    nodes = nodes_in(values)
    size = max((node.size for node in nodes), default=1)
    variable = Node(ops.VARIABLE, detail=ops.Extent(size, any(node.batched for node in nodes)))
    # The loop may write into a stored tensor only if it computes that tensor's new value.
    targets = (node.destination for node in nodes if node.args and node.destination)
    variable.destination = next((leaf for leaf in targets if leaf.op is ops.STORED), variable)
    return variable


def assemble(
    reports: Mapping[Any, Value],
    updates: Mapping[Node, Value] | None = None,
    loop: Loop | None = None,
    step_reports: Mapping[Any, Value] | None = None,
) -> list[Stage]:
    """One stage, or three if `loop` has steps left. `updates` are new values of stored tensors."""
    finish = _stage(updates or {}, reports)
    if loop is None or not loop.remaining:
        finish.nodes = _ancestors(finish.results)
        return [finish]
    start, step = _stage(loop.first, {}), _stage(loop.next, step_reports or {}, repeats=True)
    early = start.results + step.results
    if any(variable.destination is not variable for variable in loop.next):
        early += finish.results  # the loop overwrites stored tensors, so read them all before it
    start.nodes = [node for node in _ancestors(early) if not node.varying]
    done = {node for node in start.nodes if node.op is not ops.OBJECT}
    for stage in (step, finish):
        stage.nodes = _ancestors(stage.results, done)
    return [start, step, finish]


def _stage(
    assigned: Mapping[Node, Value], reports: Mapping[Any, Value], *, repeats: bool = False
) -> Stage:
    assignments: dict[Node, Node] = {}
    taken: set[Value] = set()
    for leaf, value in assigned.items():
        is_leaf = isinstance(value, Node) and value.op.kind is ops.Kind.LEAF
        if isinstance(value, Node) and is_leaf and value.destination is leaf.destination:
            continue  # it is there already
        # Each assignment gets a node of its own, computed in this stage, in the leaf's shape.
        if (
            not isinstance(value, Node)
            or is_leaf
            or value in taken
            or value.destination not in (None, leaf.destination)
            or value.extent != leaf.extent
            or (repeats and not value.varying)
        ):
            value = Node(ops.COPY, (value,), leaf.extent)
            value.varying |= repeats
        value.destination = leaf.destination
        assignments[leaf] = value
        taken.add(value)
    rows = {k: broadcast(v, v.size if isinstance(v, Node) else 1) for k, v in reports.items()}
    return Stage(assignments, rows, repeats)


def _ancestors(results: Iterable[Node], done: Container[Node] = ()) -> list[Node]:
    """All that `results` need besides what is `done`, in the order in which it was made."""
    waiting = [node for node in results if node not in done]
    found = set(waiting)
    while waiting:
        for node in nodes_in(waiting.pop().args):
            if node not in found and node not in done:
                found.add(node)
                waiting.append(node)
    computed = (node for node in found if node.op not in (ops.STORED, ops.VARIABLE))
    return sorted(computed, key=lambda node: node.serial)
