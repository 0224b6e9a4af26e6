"""Keeps the sweeps coming to rest, by weakening the connections that close a cycle."""

from collections.abc import Set
from functools import cached_property

import numpy as np
from torch import Tensor

from pcgraph.errors import DivergenceError
from pcgraph.learning.settings import TrainSettings
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import Inputs
from pcgraph.solvers.inference import infer
from pcgraph.topology import Edge
from pcgraph.topology.levels import Levels
from pcgraph.topology.order import closing_edges, settling_order

_PROBED_ITEMS, _MOST_WEAKENING = 16, 0.2


class Cycles:
    """A loop through a group that training shows is left alone: its guesses are damped already."""

    def __init__(self, circuit: Circuit, settings: TrainSettings) -> None:
        self._circuit, self._settings, topology = circuit, settings, circuit.topology
        self._order = settling_order(topology, settings.order)
        self.closing = closing_edges(topology, self._order)
        sensory = topology.groups.keys() - {*self._order}
        self._inputs = sensory - {topology.label}
        self._shown = (
            sensory if settings.hide or topology.label not in topology.predicted else self._inputs
        )

    def keep_contracting(self, inputs: Inputs, frozen: Set[Tensor]) -> None:
        """Let a few items settle for twice as long, and weaken by the share that do not rest."""
        if not self._weakened:
            return
        values = {
            name: rows[:_PROBED_ITEMS] for (role, name), rows in inputs.items() if role == "value"
        }
        given = {name: values[name].nan_to_num(0, 0, 0) for name in self._shown & values.keys()}
        steps, tolerance = 2 * self._settings.settle, self._settings.settle_tolerance
        try:
            result = infer(self._circuit, given, solver="sweep", steps=steps, tolerance=tolerance)
            unsettled = 1 - float(result.converged.float().mean())
        except DivergenceError:
            unsettled = 1.0
        lesioned = dict(self._circuit.cuts)
        for edge, onward in self._weakened.items():
            predictor = self._circuit.predictors[edge].core
            if not unsettled or edge in lesioned or not frozen.isdisjoint(predictor.weights):
                continue
            weights = predictor.values()
            weaker = weights * (1 - _MOST_WEAKENING * unsettled)
            predictor.set_values(
                weaker if onward is None else weights.where(onward.to(weights.device), weaker)
            )
        self._circuit.constrain()
        self._circuit.note_update()

    @cached_property
    def _weakened(self) -> dict[Edge, Tensor | None]:
        """Each edge, and its connections that are spared since they lead away from the input."""
        circuit, topology = self._circuit, self._circuit.topology
        levels = Levels(topology, self._order, circuit.pattern)
        level = levels.of(self._inputs)
        weakened: dict[Edge, Tensor | None] = {}
        for edge in self.closing:
            if edge.source not in self._shown and not edge.residual and edge.lr_scale != 0:
                weakened[edge] = None
                if edge in levels.pairs and edge.source in level and edge not in topology.lenders:
                    sources, targets = levels.pairs[edge]
                    onward = np.greater(level[edge.target][targets], level[edge.source][sources])
                    weakened[edge] = circuit.as_tensor(onward, edge.name) > 0
        return weakened
