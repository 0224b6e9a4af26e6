"""How far signals and errors have to travel in a topology. The defaults follow from that."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property

import numpy as np

from pcgraph.topology import Edge, Topology
from pcgraph.topology.levels import Levels, PatternOf
from pcgraph.topology.order import closing_edges, distances, settling_order

_MOST_NEURONS = 0.9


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
    def typical_fan_in(self) -> float:
        topology, groups = self.topology, self.topology.groups
        learning = [edge for edge in topology.edges if not edge.residual]
        inputs = sum(topology.fans(edge)[0] * groups[edge.target].size for edge in learning)
        neurons = sum(groups[name].size for name in {edge.target for edge in learning})
        return max(inputs / max(neurons, 1), 1)

    @cached_property
    def sweeps_from_inputs(self) -> int:
        return self._sweeps(self.inputs, back=False)

    @cached_property
    def sweeps_from_label(self) -> int:
        return self._sweeps([self.topology.label or ""], back=False)

    @cached_property
    def detours(self) -> int:
        """How many edges that close a cycle the label's error must cross to reach the neurons.

        It is capped, since a way that is longer than that from the input adds only noise.
        """
        back = self._sweeps([self.topology.label or ""], back=True)
        return min(back - 1, self.sweeps_from_inputs)

    def _sweeps(self, sources: Collection[str], back: bool) -> int:
        """Enough for each group, but for a few neurons at the end of long chains."""
        reached = (level[level > 0] for level in self._levels.of(sources, back=back).values())
        most = (np.quantile(each, _MOST_NEURONS, method="higher") for each in reached if len(each))
        return int(max(most, default=1))

    @cached_property
    def _levels(self) -> Levels:
        return Levels(self.topology, self.order, self._pattern_of)
