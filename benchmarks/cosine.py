"""How like backprop a feed-forward network's learning rule is."""

import copy
from collections.abc import Mapping
from typing import Any

import torch

import pcgraph

_OF_THE_RULE = ("rule", "solver", "steps", "step_size", "nudge", "centred", "state_momentum")


def cosine_with_backprop(net: pcgraph.Network, batch: Mapping[str, Any]) -> dict[str, float]:
    """Between the gradients of its own rule and of backprop, on one batch in the neurons' units.

    There is one for each edge. Adam scales each weight's step apart, so their `mean` says more
    than the cosine of `all` gradients together, which the largest edge's decides.
    """
    own = {key: value for key, value in net.topology.train.items() if key in _OF_THE_RULE}
    pairs: dict[str, list[torch.Tensor]] = {}
    for settings in (own, {"rule": "backprop"}):
        twin = copy.deepcopy(net)
        pcgraph.Trainer(twin, **settings).gradients(batch)
        for edge, predictor in twin.predictors.items():
            if found := [w.grad.flatten() for w in predictor.weights if w.grad is not None]:
                pairs.setdefault(edge.ends, []).append(torch.cat(found).double())

    def cosine(a: torch.Tensor, b: torch.Tensor) -> float:
        return float(a @ b / (a.norm() * b.norm()).clamp(min=1e-300))

    cosines = {name: cosine(*pair) for name, pair in pairs.items()}
    whole = cosine(*map(torch.cat, zip(*pairs.values(), strict=True)))
    return cosines | {"mean": sum(cosines.values()) / len(cosines), "all": whole}
