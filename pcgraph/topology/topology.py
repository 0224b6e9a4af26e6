"""A network's description, with its ways in and out: text, graphs, matrices and pictures."""

from __future__ import annotations  # or inspect.signature fails on names imported for mypy alone

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

from pcgraph.topology import exports, importing, printing
from pcgraph.topology.structure import Structure

if TYPE_CHECKING:
    from networkx import DiGraph, MultiDiGraph


@dataclass(frozen=True, eq=False, repr=False)
class Topology(Structure):
    """Groups, edges, errors and settings. Make one with `parse`, `load` or a `Builder`."""

    @classmethod
    def of(cls, structure: Structure) -> Self:
        return cls(*(getattr(structure, field.name) for field in fields(structure)))

    def to_pct(self, *, masks: bool = True, reasons: bool = False) -> str:
        """The text that parses back to this topology, with its params worked out.

        `masks=False` writes a placeholder for each mask from memory. That suits a saved model,
        which holds the connections as tensors. `reasons` adds a comment on each decided option.
        """
        return printing.to_pct(self, masks, reasons)

    __str__ = to_pct

    @property
    def graph(self) -> MultiDiGraph:
        """A new NetworkX graph whose nodes are the groups."""
        return exports.group_graph(self)

    def to_networkx(self, *, neurons: bool = False, seed: int = 0) -> DiGraph:
        """The graph of the groups, or with `neurons` that of `mask(seed)`."""
        return exports.neuron_graph(self, seed) if neurons else self.graph

    def to_graphml(self, *, neurons: bool = False, seed: int = 0) -> str:
        return exports.graphml(self.to_networkx(neurons=neurons, seed=seed))

    def to_dot(self) -> str:
        """The graph of the groups, for Graphviz."""
        return exports.dot(self)

    @classmethod
    def from_mask(
        cls,
        mask: Any,
        groups: Mapping[str, Any],
        *,
        sensory: Sequence[str] = (),
        activation: str | None = None,
        init: str | float | None = None,
        scale: float | None = None,
    ) -> Self:
        """A network from a matrix or a mask file, where `[i, j]` joins neuron i to neuron j.

        `groups` gives each group a shape, and so the next neurons in order, or else the names of
        its neurons; those that no group names form the group `pool`. `sensory` lists the groups
        that take data, and `activation` is that of the others. `init` and `scale` go on every
        edge: `init="mask"` starts from the mask's weights.
        """
        options = {"init": init, "scale": scale}
        return cls.of(importing.from_mask(mask, groups, sensory, activation, options).checked())

    @classmethod
    def from_networkx(
        cls,
        graph: Any,
        groups: Mapping[str, Iterable[Any]] | None = None,
        *,
        sensory: Sequence[str] | None = None,
        activation: str | None = None,
        init: str | float | None = None,
        scale: float | None = None,
    ) -> Self:
        """As `from_mask`, where each node is a neuron and an undirected edge goes both ways.

        `groups` lists each group's nodes; without it, a node's `group` attribute decides. If there
        is neither and every node has a `size`, a `shape` or is `sensory`, each node is a whole
        group, as in `Topology.graph`.
        """
        options = {"init": init, "scale": scale}
        return cls.of(
            importing.from_networkx(graph, groups, sensory, activation, options).checked()
        )

    def _repr_png_(self) -> bytes:
        from pcgraph.topology.drawing import figure  # matplotlib is slow to import

        return figure(self).rendered()
