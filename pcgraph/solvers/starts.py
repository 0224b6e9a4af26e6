"""Where a relaxation begins."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from pcgraph.model.clamps import Clamps
from pcgraph.model.energy import bound, mu_from, readout, shrink
from pcgraph.model.graph import EnergyGraph
from pcgraph.model.initial import generator
from pcgraph.model.state import State
from pcgraph.plan.nodes import Node, Value, minimum, stored, sum_neurons, where
from pcgraph.solvers.rewrites.bfloat16 import with_bfloat16
from pcgraph.solvers.rewrites.stretches import Stretches
from pcgraph.topology.order import sweep_order

# Standard deviations: of the `random` start, and for a group that a sweep cannot reach.
_RANDOM, _UNREACHED = 0.1, 0.01


@dataclass
class Start:
    state: State
    clamps: Clamps
    known: dict[str, Node]  # 1 where a partly clamped group is clamped
    guesses: dict[str, Value]  # what the sweep predicted for the clamped groups outside the cue
    cue: Collection[str]
    order: Sequence[str] = ()  # of the latent groups, if the state was reached by settling

    @property
    def movable(self) -> list[str]:
        return [name for name in self.state.x if name not in self.clamps.whole]

    def hold(self, group: str, clamped: Value, free: Value) -> Value:
        """`clamped` at the group's clamped neurons and `free` at the others."""
        if group in self.known:
            return where(self.known[group], clamped, free)
        return clamped if group in self.clamps.whole else free

    def shrink(self, group: str, x: Value, step_size: Value) -> Value:
        return self.hold(group, x, shrink(self.state, group, x, step_size))


def begin(
    graph: EnergyGraph,
    clamps: Clamps,
    how: str,
    cue: Collection[str],
    *,
    weights_move: bool = False,
    values: dict[str, Node] | None = None,
) -> Start:
    """Start from `zeros`, `random` or a `sweep` from the `cue` and the given first values.

    `values` are clamped in place of those that a run gives for the same groups.
    """
    sizes = graph.sizes
    known = {name: graph.given("known", name) for name in sorted(clamps.partial)}
    shown = {name: graph.given("value", name) for name in sizes} | (values or {})
    x: dict[str, Value] = {}
    products = graph.products()
    if clamps.stretches:
        products = Stretches(products, graph, dict(clamps.stretches), shown)
    # The anchor is `x` itself, which is filled below. It holds only while the weights stand still.
    products = with_bfloat16(products, graph, anchor=None if weights_move else x)
    flags: dict[str, Value] = {**dict.fromkeys(clamps.whole, 1.0), **known}
    start = Start(State(graph, x, graph.weights, products, flags), clamps, known, {}, cue)
    if graph.topology.delays and not clamps.whole:  # a missing frame must not teach
        counts = (sum_neurons(mask, sizes[name]) for name, mask in known.items())
        start.state.importance = minimum(sum(counts, 0.0), 1.0)

    sources = {*cue, *clamps.started}
    order = sweep_order(graph.topology, sources, flags.keys() - sources) if how == "sweep" else []
    reached = {*order, *flags}
    for name in sizes:
        free: Value = 0.0
        if name in clamps.started:
            free = graph.given("start", name)
        elif how == "random" and name not in clamps.whole:
            free = _noise(graph, name, _RANDOM)
        elif how == "sweep" and name not in reached:
            free = _noise(graph, name, _UNREACHED)
        x[name] = start.hold(name, shown[name], bound(start.state, name, free))
    _sweep(start, order, sources)
    return start


def _sweep(start: Start, order: list[str], sources: set[str]) -> None:
    """Set each group in turn to its prediction from `sources`, which the free ones then join."""
    state, clamps = start.state, start.clamps
    for name in order:
        if name in clamps.started or (name in start.cue and name in clamps.whole):
            continue
        ready = ((term, term.predictors_within(sources)) for term in state.graph.terms_of[name])
        if mus := {term: mu_from(state, term, edges) for term, edges in ready if edges}:
            prediction = readout(state, name, mus)
            state.x[name] = start.hold(name, state.x[name], prediction)
            if name in state.clamped:
                start.guesses[name] = prediction
            else:
                sources.add(name)


def _noise(graph: EnergyGraph, group: str, deviation: float) -> Node:
    """The same for every sample, so that a sample's path does not depend on its batch."""
    numbers = generator(graph.circuit.seed, "start", group).standard_normal(graph.sizes[group])
    return stored(graph.circuit.as_tensor(np.float32(deviation) * numbers, "noise"))
