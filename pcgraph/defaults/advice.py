"""Why a file cannot learn, and the line that mends it."""

from collections import Counter
from collections.abc import Iterator

import networkx as nx

from pcgraph.defaults.order import hops_to_errors
from pcgraph.defaults.precision import automatic, precisions, predicts_input_and_label
from pcgraph.defaults.training import train_settings
from pcgraph.errors import TopologyError
from pcgraph.topology import Topology

# Measured on MNIST: an input's errors that weigh this much beside the label's cost whole points.
_DROWNING = 5.0


def refuse_for_zil(topology: Topology, rule: str = "zil") -> None:
    for group, count in Counter(group for group, _ in topology.errors).items():
        if count > 1:
            names = " and ".join(name for owner, name in topology.errors if owner == group)
            raise TopologyError(
                f"rule {rule} needs one error a group, but '{group}' has {names}; use il or cpc"
            )
    if not nx.is_directed_acyclic_graph(topology.graph):
        cycle = [source for source, *_ in nx.find_cycle(topology.graph)]
        path = " -> ".join([*cycle, cycle[0]])
        raise TopologyError(
            f"rule {rule} needs a graph with no cycle, but {path} is one; use il or cpc"
        )


def advice(topology: Topology) -> list[str]:
    return [*_unreached_edges(topology), *_drowned_label(topology)]


def _unreached_edges(topology: Topology) -> Iterator[str]:
    """A sweep leaves a free group no error, and each step carries one over a single edge."""
    settings, hops = train_settings(topology), hops_to_errors(topology)
    free = (edge for edge in topology.edges if not topology.groups[edge.target].sensory)
    learning = [edge for edge in free if edge.lr_scale and not edge.residual]
    if settings.rule not in ("il", "cpc") or settings.start != "sweep" or not learning:
        return
    farthest = max(learning, key=lambda edge: hops.get(edge.target, 0))
    distance = hops.get(farthest.target, 0)
    # Under cpc the weights move before the last step's errors have.
    needed = (min(distance, 1) if settings.solver == "epc" else distance) + (settings.rule == "cpc")
    if settings.steps < needed:
        yield (
            f"{farthest.source} -> {farthest.target} cannot learn: it lies {distance} hops from "
            f"the errors that teach, and training takes {settings.steps} steps. "
            f"Write `train (steps={needed})`"
        )


def _drowned_label(topology: Topology) -> Iterator[str]:
    source, label = topology.input, topology.label
    if source is None or label is None or not predicts_input_and_label(topology):
        return
    if any(topology.groups[name].shape is None for name in (source, label)):
        return
    resolved, small = precisions(topology), automatic(topology)
    weights = {key: value * topology.groups[key[0]].size for key, value in resolved.items()}
    taught = sum(weight for (group, _), weight in weights.items() if group == label)
    for (group, name), weight in weights.items():
        if group == source and weight > _DROWNING * taught:
            line = f"error {name}" if name == "backward" else f"error {name} of {group}"
            yield (
                f"the {topology.groups[group].size:,} errors of '{group}' drown the "
                f"{topology.groups[label].size:,} of '{label}', so it will classify poorly. "
                f"Write `{line} (precision={small[group, name]:g})`"
            )
