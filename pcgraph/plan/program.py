"""A program is what a run computes: a start, a step that repeats, and a finish."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pcgraph.plan.nodes import LEAVES, Node, Value, broadcast, nodes_in

# What a loop hands from one step to the next.
Carry = dict[Any, Value]

# Unrolling follows the wave of errors through a deep net, but tracing takes time too.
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

    @property
    def needs(self) -> set[Node]:
        """What it reads from outside: leaves, and the nodes of the first stage."""
        read = {arg for node in self.nodes for arg in nodes_in(node.args)}
        return read.union(self.results).difference(self.nodes)


class Loop:
    """`count` applications of `step`. `carry` is the state after the last.

    The first steps are traced one by one for as long as each moves something new, so that what is
    still at rest costs nothing. The other `remaining` steps share one trace.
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
    variable = Node("variable", (), size, any(node.batched for node in nodes))
    # Only a value that is computed to replace a stored tensor lets the loop write there.
    homes = (
        node.destination
        for node in nodes
        if node.args and node.destination and node.destination.op == "stored"
    )
    variable.destination = next(homes, variable)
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
    done = set(start.nodes)
    for stage in (step, finish):
        stage.nodes = [node for node in _ancestors(stage.results) if node not in done]
    return [start, step, finish]


def _stage(
    assigned: Mapping[Node, Value], reports: Mapping[Any, Value], *, repeats: bool = False
) -> Stage:
    assignments: dict[Node, Node] = {}
    taken: set[Value] = set()
    for leaf, value in assigned.items():
        if isinstance(value, Node) and value.op in LEAVES and value.destination is leaf.destination:
            continue
        # Each assignment gets a node of its own, computed in this stage, in the leaf's shape.
        if (
            not isinstance(value, Node)
            or value.op in LEAVES
            or value in taken
            or value.destination not in (None, leaf.destination)
            or (value.size, value.batched) != (leaf.size, leaf.batched)
            or (repeats and not value.varying)
        ):
            value = Node("copy", (value,), leaf.size, leaf.batched)
            value.varying |= repeats
        value.destination = leaf.destination
        assignments[leaf] = value
        taken.add(value)
    sizes = {key: value.size if isinstance(value, Node) else 1 for key, value in reports.items()}
    return Stage(
        assignments, {key: broadcast(reports[key], sizes[key]) for key in reports}, repeats
    )


def _ancestors(results: Iterable[Node]) -> list[Node]:
    """All that `results` depend on, in the order in which the equations made it."""
    found, waiting = set(results), list(results)
    while waiting:
        for node in nodes_in(waiting.pop().args):
            if node not in found:
                found.add(node)
                waiting.append(node)
    computed = (node for node in found if node.op not in ("stored", "variable"))
    return sorted(computed, key=lambda node: node.serial)
