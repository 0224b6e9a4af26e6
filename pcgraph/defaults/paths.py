"""How far signals and errors have to travel in a topology. The defaults follow from that."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from pcgraph.topology import Edge, Pattern, Topology
from pcgraph.topology.order import closing_edges, distances, settling_order

PatternOf = Callable[[Edge], Pattern]
_MOST_SWEEPS = 50


class Paths:
    def __init__(self, topology: Topology, pattern_of: PatternOf) -> None:
        self.topology, self._pattern_of = topology, pattern_of
        self.sensory = [name for name, group in topology.groups.items() if group.sensory]
        self.inputs = [name for name in self.sensory if name != topology.label]
        self.two_way = {topology.input, topology.label} <= topology.predicted
        """Whether both the input and the label are predicted."""
        self.error_counts = Counter(group for group, _ in topology.errors)

    @cached_property
    def order(self) -> list[str]:
        return settling_order(self.topology)

    @cached_property
    def closing(self) -> list[Edge]:
        return closing_edges(self.topology, self.order)

    def leads(self, sources: Collection[str | None], targets: Collection[str | None]) -> bool:
        """Whether a directed path leads from some of the `sources` to each of the `targets`."""
        return distances(self.topology, [s for s in sources if s]).keys() >= set(targets)

    @cached_property
    def hops(self) -> dict[str, int]:
        """Each group's distance from the errors that teach: the label's, or else the data's."""
        topology = self.topology
        data = [name for name in self.sensory if name in topology.predicted]
        return distances(topology, [topology.label] if topology.label in data else data, back=True)

    @cached_property
    def depth(self) -> int:
        """The most `hops` of a latent group that an edge enters."""
        latent = self.topology.predicted.difference(self.sensory)
        return max((self.hops.get(name, 0) for name in latent), default=0)

    @cached_property
    def sweeps_from_inputs(self) -> int:
        return self._sweeps(self.inputs, back=False)

    @cached_property
    def sweeps_from_label(self) -> int:
        return self._sweeps([self.topology.label or ""], back=False)

    @cached_property
    def sweeps_back(self) -> int:
        """How many sweeps in reverse carry the label's error to all latent neurons."""
        return self._sweeps([self.topology.label or ""], back=True)

    def _sweeps(self, sources: Collection[str], back: bool) -> int:
        """Sweep a flag for each neuron, until it has reached all the latent neurons that it can."""
        groups, order = self.topology.groups, self.order[::-1] if back else self.order
        reached = {name: np.full(g.size, name in sources) for name, g in groups.items()}
        arriving: dict[str, list[Edge]] = {name: [] for name in groups}
        for edge in self.topology.edges:
            arriving[edge.source if back else edge.target].append(edge)
        for count in range(_MOST_SWEEPS):
            before = sum(map(np.sum, reached.values()))
            for name in order:
                flags = [self._carried(edge, reached, back) for edge in arriving[name]]
                reached[name] = np.logical_or.reduce([reached[name], *flags])
            if sum(map(np.sum, reached.values())) == before:
                return max(count, 1)
        return _MOST_SWEEPS

    def _carried(self, edge: Edge, reached: dict[str, np.ndarray], back: bool) -> np.ndarray:
        start, end = (edge.target, edge.source) if back else (edge.source, edge.target)
        pairs = self._pairs.get(edge)
        flags = np.full(len(reached[end]), pairs is None and reached[start].any())
        if pairs is not None:
            sources, targets = pairs[::-1] if back else pairs
            flags[targets[reached[start][sources]]] = True
        return flags

    @cached_property
    def _pairs(self) -> dict[Edge, tuple[np.ndarray, np.ndarray]]:
        """The sources and targets of each structured edge. A random one counts as complete."""
        pairs = {}
        for edge in self.topology.edges:
            planned = edge.mask or edge.sliced or edge.connect in ("local", "one_to_one")
            if planned and (keys := (pattern := self._pattern_of(edge)).keys) is not None:
                pairs[edge] = keys % pattern.shape[1], keys // pattern.shape[1]
        return pairs
