"""How many sweeps a signal needs to reach each neuron of a wiring that lies in one group."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from pcgraph.topology.parts import Edge
from pcgraph.topology.pattern import Pattern
from pcgraph.topology.structure import Structure

PatternOf = Callable[[Edge], Pattern]
_MOST_SWEEPS = 50


class Levels:
    """An edge with a mask, slices or a local pattern is followed neuron by neuron.

    Any other counts as complete, since even a thin random edge soon reaches all of its targets.
    """

    def __init__(self, topology: Structure, order: Sequence[str], pattern_of: PatternOf) -> None:
        self._topology, self._order = topology, order
        self.pairs: dict[Edge, tuple[np.ndarray, np.ndarray]] = {}
        """The source and the target of each connection of those edges."""
        for edge in topology.edges:
            structured = edge.mask or edge.sliced or edge.connect in ("local", "one_to_one")
            if structured and (keys := (pattern := pattern_of(edge)).keys) is not None:
                self.pairs[edge] = keys % pattern.shape[1], keys // pattern.shape[1]

    def of(self, sources: Collection[str], *, back: bool = False) -> dict[str, np.ndarray]:
        """The sweep that first reaches each latent neuron, or 0. `back` goes against the edges."""
        groups, order = self._topology.groups, self._order[::-1] if back else self._order
        reached = {name: np.full(group.size, name in sources) for name, group in groups.items()}
        levels = {name: np.zeros(groups[name].size, int) for name in order}
        arriving: dict[str, list[Edge]] = {name: [] for name in groups}
        for edge in self._topology.present_links:
            arriving[edge.source if back else edge.target].append(edge)
        for sweep in range(1, _MOST_SWEEPS + 1):
            for name in order:
                new = np.zeros_like(reached[name])
                for edge in arriving[name]:
                    sent = reached[edge.target if back else edge.source]
                    if edge in self.pairs:
                        starts, ends = self.pairs[edge][::-1] if back else self.pairs[edge]
                        new[ends[sent[starts]]] = True
                    else:
                        new |= sent.any()
                levels[name][new & ~reached[name]] = sweep
                reached[name] |= new
            if not any((level == sweep).any() for level in levels.values()):
                break
        return levels
