"""How like backprop a network's learning rule is."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import networkx as nx
import torch

import pcgraph
from pcgraph import defaults

_OF_THE_RULE = ("rule", "solver", "steps", "step_size", "nudge", "centred", "state_momentum")
_OF_SETTLING = ("settle", "least_settle", "order", "guess_weight", "settle_tolerance", "hide")


def way_up(topology: pcgraph.Topology) -> pcgraph.Topology:
    """What backprop can train of a two-way net: the groups between its input and its label."""
    if topology.input not in topology.predicted:
        return topology
    graph = topology.graph
    graph.remove_edges_from([*graph.in_edges(topology.input), *graph.out_edges(topology.label)])
    kept = nx.ancestors(graph, topology.label) | {topology.label}
    entered = kept - {topology.input}
    return replace(
        topology,
        groups={name: group for name, group in topology.groups.items() if name in kept},
        edges=tuple(edge for edge in topology.edges if edge.target in entered),
        errors={key: error for key, error in topology.errors.items() if error.group in entered},
        train={key: value for key, value in topology.train.items() if key not in _OF_SETTLING},
        modes={},
    )


def _by_backprop(net: pcgraph.Network) -> pcgraph.Trainer:
    twin = pcgraph.Network(
        way_up(defaults.unresolved(net.topology)), dtype=net.dtype, device=net.device
    )
    for edge, predictor in twin.predictors.items():
        predictor.load_state_dict(net.predictors[edge].state_dict())
    for key in twin.topology.errors:
        if twin.topology.groups[key[0]].bias:
            twin.set_bias(key[0], net.get_bias(*key), key[1])
    return pcgraph.Trainer(twin, rule="backprop")


def cosine_with_backprop(net: pcgraph.Network, batch: Mapping[str, Any]) -> dict[str, float]:
    """Between the gradients of its own rule and of backprop, on one batch in the neurons' units.

    There is one for each edge. Adam scales each weight's step apart, so their `mean` says more
    than the cosine of `all` gradients together, which the largest edge's decides.
    """
    own = {key: value for key, value in net.topology.train.items() if key in _OF_THE_RULE}
    two_way = net.topology.input in net.topology.predicted
    if two_way:  # with nothing hidden, only the label teaches
        own |= {"settle": net.topology.train["settle"], "hide": 0}
    backprop = (
        _by_backprop(net) if two_way else pcgraph.Trainer(copy.deepcopy(net), rule="backprop")
    )
    pairs: dict[str, list[torch.Tensor]] = {}
    for trainer in (pcgraph.Trainer(copy.deepcopy(net), **own), backprop):
        trainer.gradients(batch)
        for edge in backprop.net.predictors:
            predictor = trainer.net.predictors[edge]
            if found := [w.grad.flatten() for w in predictor.weights if w.grad is not None]:
                pairs.setdefault(edge.ends, []).append(torch.cat(found).double())

    def cosine(a: torch.Tensor, b: torch.Tensor) -> float:
        return float(a @ b / (a.norm() * b.norm()).clamp(min=1e-300))

    cosines = {name: cosine(*pair) for name, pair in pairs.items()}
    whole = cosine(*map(torch.cat, zip(*pairs.values(), strict=True)))
    return cosines | {"mean": sum(cosines.values()) / len(cosines), "all": whole}
