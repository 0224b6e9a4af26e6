"""Which neurons are excitatory, and which priors and constraints cannot hold."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.topology.parts import PRIOR, Edge, Error, Group


def signs_of_neurons(group: Group, edges: Iterable[Edge]) -> np.ndarray:
    """1 or -1. The neurons of a channel share a convolution's weights, and so their sign."""
    kinds = group.size
    if any(edge.source == group.name and edge.connect == "conv" for edge in edges):
        kinds = (*group.known_shape, 1)[2]
    return np.where(np.arange(group.size) % kinds < round((group.excitatory or 0) * kinds), 1, -1)


def check_constraint(edge: Edge, reverse: Iterable[Edge]) -> None:
    what = f"{edge.ends} cannot have constraint={edge.constraint}"
    if cause := _without_connections(edge):
        raise TopologyError(f"{what}: {cause}")
    if edge.constraint != "unit_norm":
        return
    if edge.init in ("zeros", 0):
        raise TopologyError(f"{what}: its first weights are all 0")
    if any(other.constraint == "unit_norm" and (edge.tied or other.tied) for other in reverse):
        raise TopologyError(f"{what}: it is tied to an edge that has it too; `tune` one direction")


def check_excitatory(group: Group, edge: Edge) -> None:
    cause = _without_connections(edge)
    if edge.scale < 0:
        cause = "its scale is negative"
    elif edge.norm:
        cause = f"norm={edge.norm} can turn a neuron's effect round"
    elif edge.residual and group.excitatory != 1:
        cause = "it is residual, so it carries the inhibitory neurons with a weight of +1"
    if cause:
        raise TopologyError(f"{edge.ends} cannot obey excitatory= of '{group.name}': {cause}")


def _without_connections(edge: Edge) -> str | None:
    known = edge.is_matrix or edge.connect == "conv"
    return None if known else f"connect={edge.connect} does not say which neuron sends each weight"


def check_bound(options: Mapping[str, Any]) -> None:
    """Of a group. Data is scaled into its range, so that must begin where the bound lies."""
    if options.get("nonnegative") and options.get("range", Group.range)[0] != 0:
        raise TopologyError("nonnegative=true needs a range that starts at 0")


def check_prior(error: Error, group: Group) -> None:
    plain = error.loss == "squared" and error.activation == "identity" and not error.learned
    if error.name == PRIOR and group.has_sparse_prior and not plain:
        raise TopologyError(
            f"prior={group.prior} of '{group.name}' takes a number as its precision, "
            "and no loss= or activation="
        )
