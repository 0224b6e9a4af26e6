"""The description of a network: checked, immutable and free of torch."""

from pcgraph.topology.builder import Builder
from pcgraph.topology.parts import Decision, Edge, Error, Group
from pcgraph.topology.pattern import Pattern
from pcgraph.topology.plugins import (
    register_activation,
    register_edge,
    register_loss,
    register_module,
)
from pcgraph.topology.topology import Topology

__all__ = [
    "Builder",
    "Decision",
    "Edge",
    "Error",
    "Group",
    "Pattern",
    "Topology",
    "register_activation",
    "register_edge",
    "register_loss",
    "register_module",
]
