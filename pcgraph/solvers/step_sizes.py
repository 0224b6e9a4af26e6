"""Step sizes: given, or from the curvature of the energy with every activation at its steepest.

The curvature where a relaxation starts is no guide: a ReLU that is off there may turn on.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from pcgraph.model.activations import Activation
from pcgraph.model.energy import dE_dx, dE_dx_through_edges
from pcgraph.model.graph import EnergyGraph, Term
from pcgraph.model.initial import generator
from pcgraph.model.losses import Activated
from pcgraph.model.priors import SparsePrior
from pcgraph.model.state import State
from pcgraph.plan.nodes import Value, given, maximum, sqrt, stored, sum_neurons
from pcgraph.plan.program import Carry, Loop, assemble
from pcgraph.plan.runners import Runner
from pcgraph.solvers.rewrites.bfloat16 import with_bfloat16
from pcgraph.solvers.starts import Start

_PROBES, _ITERATIONS, _SAFETY = 32, 6, 0.9


class StepSizes:
    """A `common` step size, times a factor for the neurons of some groups."""

    def __init__(self, common: Value, factors: Mapping[str, Value] | None = None) -> None:
        self.common, self._factors = common, factors or {}

    def of(self, group: str) -> Value:
        return self._factors.get(group, 1.0) * self.common

    def refresh(self) -> None:
        """Called before each run that takes steps."""


def step_sizes(
    start: Start,
    moving: list[str],
    asked: Value | None,
    *,
    per_neuron: bool,
    temperature: float = 0.0,
) -> StepSizes:
    if asked is None and moving:
        return Curvature(start, moving, temperature, per_neuron=per_neuron)
    return StepSizes(asked or 0.0)


class Curvature(StepSizes):
    """Stable step sizes for the `moving` groups, measured again whenever the weights change.

    With `per_neuron`, a neuron's step is inverse to its own curvature, estimated from how it
    responds to random errors. A power iteration then scales all steps to be stable.
    """

    def __init__(
        self, start: Start, moving: list[str], temperature: float, *, per_neuron: bool
    ) -> None:
        self._temperature = temperature
        self._start, self._moving, graph = start, moving, start.state.graph
        self._circuit, self._sizes = graph.circuit, graph.sizes
        self._probes: dict[Any, Tensor] = {}
        self._revision: int | None = None
        self._common = self._circuit.like.new_ones(1)
        scaled = moving if per_neuron else []
        self._stored = {name: stored(self._common.new_ones(self._sizes[name])) for name in scaled}
        super().__init__(stored(self._common), self._stored)

    def refresh(self) -> None:
        if self._revision != self._circuit.revision:
            self._runner.run(0, 1, self._probes)
            self._runner.run(1, _ITERATIONS, self._probes)
            largest = self._runner.run(2, 1, self._probes)["eigenvalue"].max()
            self._common.copy_(_SAFETY / largest)
            self._revision = self._circuit.revision

    @cached_property
    def _runner(self) -> Runner:
        graph = _linearised(self._start.state.graph, self._temperature)
        moving, sizes = self._moving, self._sizes
        # A free group that does not move sits at its prediction, so its error stays zero.
        leaves = set(self._start.movable).difference(moving, self._start.known)
        silent = {term: 0.0 for term in graph.terms if term.group in leaves}
        products = with_bfloat16(graph.products(), graph, anchor=None)
        origin = State(graph, dict.fromkeys(sizes, 0.0), graph.weights, products, imposed=silent)
        factors = dict.fromkeys(moving, 1.0) | self._inverse_diagonal(origin)

        def multiply(carry: Carry) -> Carry:
            roots = {name: sqrt(factors[name]) for name in moving}
            state = origin.at({name: carry[name] * roots[name] for name in moving})
            images = {name: dE_dx(state, name) * roots[name] for name in moving}
            squares = (sum_neurons(image * image, sizes[name]) for name, image in images.items())
            length = maximum(sqrt(sum(squares, 0.0)), 1e-12)
            return {**{name: image / length for name, image in images.items()}, 0: length}

        first: Carry = {name: self._probe(name, sizes[name]) for name in moving}
        loop = Loop(multiply, {**first, 0: 0.0}, _ITERATIONS, unroll=False)
        updates = {leaf: factors[name] for name, leaf in self._stored.items()}
        stages = assemble({"eigenvalue": loop.carry[0]}, updates, loop)
        return Runner(stages, _PROBES, self._circuit.like)

    def _inverse_diagonal(self, origin: State) -> dict[str, Value]:
        """Of the Hessian. Errors of random sign make all of its other entries average out."""
        graph, inverses = origin.graph, {}
        random = {
            t: self._probe(t.label, t.size) * sqrt(origin.precision(t)) * t.loss.steepest
            for t in (graph.terms if self._stored else ())
        }
        shaken = origin.at({}, imposed={**random, **origin.imposed})
        for name in self._stored:
            response = dE_dx_through_edges(shaken, name)
            own = sum(map(origin.precision, graph.terms_of[name]), 0.0)
            diagonal = graph.batch_mean(response * response, self._sizes[name]) + own
            inverses[name] = 1.0 / maximum(diagonal, 1e-12)
        return inverses

    def _probe(self, name: str, size: int) -> Value:
        signs = generator(0, "probe", name).integers(0, 2, (_PROBES, size), np.int8) * 2 - 1
        self._probes[name] = self._circuit.as_tensor(signs, "probes")
        return given(name, size)


def _linearised(graph: EnergyGraph, temperature: float) -> EnergyGraph:
    """With straight activations and no constant terms, `dE_dx` is the Hessian times `x`."""

    def line(slope: float) -> Activation:
        return Activation(lambda x: x * slope, lambda x: slope, slope)

    def curvature(term: Term) -> float:
        if isinstance(term.loss, SparsePrior):
            return term.loss.curvature(term.precision, temperature)
        return term.precision

    groups = graph.topology.groups
    terms = [
        replace(
            term,
            precision=curvature(term),
            bias=None,
            loss=Activated(groups[term.group], line(term.loss.steepest)),
            predictors=[p for p in term.predictors if not p.edge.delay],
        )
        for term in graph.terms
    ]
    return EnergyGraph(
        graph.circuit, terms, {n: line(f.steepest) for n, f in graph.activations.items()}
    )
