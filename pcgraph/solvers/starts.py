"""Where a relaxation begins."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from pcgraph.defaults import sweep_order
from pcgraph.model.clamps import Clamps
from pcgraph.model.initial import generator
from pcgraph.model.state import State
from pcgraph.model.wiring import Wiring
from pcgraph.plan.nodes import Node, Value, given, stored, where

# Standard deviations: of the `random` start, and for a group that a sweep cannot reach.
_RANDOM, _UNREACHED = 0.1, 0.01


@dataclass
class Start:
    state: State
    clamps: Clamps
    known: dict[str, Node]  # 1 where a partly clamped group is clamped
    guesses: dict[str, Value]  # what the sweep predicted for the clamped groups outside the cue
    cue: Collection[str]

    @property
    def movable(self) -> list[str]:
        return [name for name in self.state.values if name not in self.clamps.whole]

    def hold(self, group: str, clamped: Value, free: Value) -> Value:
        """`clamped` at the group's clamped neurons and `free` at the others."""
        if group in self.known:
            return where(self.known[group], clamped, free)
        return clamped if group in self.clamps.whole else free


def begin(
    wiring: Wiring, clamps: Clamps, how: str, cue: Collection[str], *, weights_move: bool = False
) -> Start:
    """Start from `zeros`, `random` or a `sweep` from the `cue` and the given first values."""
    sizes = wiring.sizes
    values: dict[str, Value] = {}
    known = {name: given(("known", name), sizes[name]) for name in sorted(clamps.partial)}
    anchored = wiring.rounded and not weights_move
    # The anchor is `values` itself, which the sweep goes on to fill.
    flags: dict[str, Value] = {**dict.fromkeys(clamps.whole, 1.0), **known}
    shown = {name: given(("value", name), size) for name, size in sizes.items()}
    # Under top_k a clamped neuron's activity depends on the free ones.
    gaps = {
        name: (gap, shown[name])
        for name, gap in clamps.gaps
        if not wiring.rounded and wiring.topology.groups[name].top_k == 1
    }
    anchor = values if anchored else None
    state = State(wiring, values, wiring.weights, anchor, clamped=flags, gaps=gaps)
    start = Start(state, clamps, known, {}, cue)
    clamped = clamps.whole | clamps.partial
    sources = {*cue, *clamps.started}
    order = sweep_order(wiring.topology, sources, clamped - sources) if how == "sweep" else []
    reached = set(order)

    for name, size in sizes.items():
        free: Value = 0.0
        if name in clamps.started:
            free = given(("start", name), size)
        elif how == "random" and name not in clamps.whole:
            free = _noise(wiring, name, _RANDOM)
        elif how == "sweep" and name not in reached and name not in clamped:
            free = _noise(wiring, name, _UNREACHED)
        values[name] = start.hold(name, shown[name], free)

    for name in order:
        if name in clamps.started or (name in cue and name in clamps.whole):
            continue
        if (prediction := _predict(start.state, name, sources)) is not None:
            values[name] = start.hold(name, values[name], prediction)
            if name in clamped:
                start.guesses[name] = prediction
            else:
                sources.add(name)
    return start


def _predict(state: State, group: str, sources: set[str]) -> Value | None:
    """The prediction from `sources` alone, over the errors that have one."""
    drives = {}
    for term in state.wiring.terms_of[group]:
        if links := [link for link in term.links if link.edge.source in sources]:
            drives[term] = state.drive_of(term, links)
    return state.blend(drives) if drives else None


def _noise(wiring: Wiring, group: str, deviation: float) -> Node:
    """The same for every sample, so that a sample's path does not depend on its batch."""
    numbers = generator(wiring.circuit.seed, "start", group).standard_normal(wiring.sizes[group])
    return stored(wiring.circuit.as_tensor(np.float32(deviation) * numbers, "noise"))
