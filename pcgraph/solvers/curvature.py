"""Step sizes from the curvature of the energy, with every activation at its steepest.

The curvature where a relaxation starts is no guide: a ReLU that is off there may turn on.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from pcgraph.model.initial import generator
from pcgraph.model.predictors import Link
from pcgraph.model.state import State
from pcgraph.model.wiring import Term, Wiring
from pcgraph.plan.nodes import Value, given, maximum, share, sqrt, stored, sum_neurons, sum_samples
from pcgraph.plan.program import Carry, Loop, assemble
from pcgraph.plan.runners import make_runner

_PROBES, _ITERATIONS, _SAFETY = 32, 6, 0.9


@dataclass
class _Linear(State):
    """Its `gradient` is the Hessian times its values, unless `errors` replace its own."""

    errors: Mapping[Term, Value] = field(default_factory=dict)

    def slope(self, link: Link) -> Value:
        return 1.0 if link.edge.residual else self.wiring.activations[link.edge.source].steepest

    def activity(self, link: Link, values: Mapping[str, Value] | None = None) -> Value:
        return self.values[link.edge.source] * self.slope(link)

    def push(self, term: Term) -> Value:
        if self.errors:
            return self.errors[term]
        mu = sum(map(self.message, term.links), 0.0) * term.loss.steepest
        return (self.values[term.group] - mu) * self.precision(term)

    def pull(self, term: Term) -> Value:
        return self.push(term) * term.loss.steepest


class Curvature:
    """Keeps `step_sizes` for the `moving` groups in step with the weights.

    With `per_neuron`, a neuron's step is inverse to its own curvature, estimated from how it
    responds to random errors. A power iteration then scales all steps to be stable.
    """

    def __init__(
        self, wiring: Wiring, moving: list[str], silent: set[str], *, per_neuron: bool
    ) -> None:
        self._circuit, sizes = wiring.circuit, wiring.sizes
        self._inputs: dict[Any, Tensor] = {}
        self._version: object = None
        like = self._circuit.as_tensor([], "")
        steps = {name: like.new_ones(sizes[name]) for name in moving}
        self._largest_step = like.new_ones(1)
        self.largest_step = stored(self._largest_step)
        self.step_sizes = {name: stored(t) * self.largest_step for name, t in steps.items()}
        rest = _Linear(wiring, dict.fromkeys(sizes, 0.0), wiring.weights)
        rest.shortcuts = {
            link: 0.0 for term in wiring.terms if term.group in silent for link in term.links
        }

        scales: dict[str, Value] = dict.fromkeys(moving, 1.0)
        if per_neuron:
            errors = {
                t: self._probe(t.label, t.size) * sqrt(rest.precision(t)) for t in wiring.terms
            }
            shaken, part = rest.at({}, errors=errors), share()
            for name in moving:
                response = shaken.feedback(name)
                own = sum(map(rest.precision, wiring.terms_of[name]), 0.0)
                total = sum_samples(response * response * part, sizes[name]) + own
                scales[name] = 1.0 / maximum(total, 1e-12)

        def multiply(carry: Carry) -> Carry:
            roots = {name: sqrt(scales[name]) for name in moving}
            state = rest.at({name: carry[name] * roots[name] for name in moving})
            images = {name: state.gradient(name) * roots[name] for name in moving}
            squares = (sum_neurons(image * image, sizes[name]) for name, image in images.items())
            length = maximum(sqrt(sum(squares, 0.0)), 1e-12)
            return {**{name: image / length for name, image in images.items()}, 0: length}

        probes: Carry = {name: self._probe(name, sizes[name]) for name in moving}
        loop = Loop(multiply, {**probes, 0: 0.0}, _ITERATIONS, unroll=False)
        updates = {stored(steps[name]): scales[name] for name in moving}
        self._runner = make_runner(
            assemble({"largest": loop.carry[0]}, updates, loop), _PROBES, like
        )

    def _probe(self, name: str, size: int) -> Value:
        signs = generator(0, "probe", name).integers(0, 2, (_PROBES, size), np.int8) * 2 - 1
        self._inputs[name] = self._circuit.as_tensor(signs, "probes")
        return given(name, size)

    def refresh(self) -> None:
        version = self._circuit.version()
        if version == self._version:
            return
        self._runner.run(0, 1, self._inputs)
        self._runner.run(1, _ITERATIONS, self._inputs)
        largest = self._runner.run(2, 1, self._inputs)["largest"].max()
        self._largest_step.copy_(_SAFETY / largest)
        self._version = version
