"""How like backprop a settled network's update is. For dense edges and squared errors."""

import copy

import torch
from torch.nn import functional

import pcgraph
from pcgraph import data

_ACTIVATIONS = {"identity": torch.clone, "relu": torch.relu, "leaky_relu": functional.leaky_relu}
_BATCH = 512


class Watched(pcgraph.Trainer):
    """Keeps what the last batch showed the network."""

    def _learn(self, clamps, inputs, *more, **kept):
        self.inputs, self.sweeps = inputs, self._sweeps()
        return super()._learn(clamps, inputs, *more, **kept)


def cosines_with_backprop(net: pcgraph.Network, train: data.Dataset, hide: float) -> dict:
    """Between the rule's gradient and that of the hidden entries' energy through all sweeps."""
    edges, learner = net.topology.edges, copy.deepcopy(net)
    plain = {"optimizer": "sgd", "lr": 100, "momentum": 0, "weight_decay": 0}
    kept = {key: net.topology.train[key] for key in ("settle", "solver", "steps", "step_size")}
    trainer = Watched(learner, **plain, **kept, hide=hide, settle_tolerance=1e9)
    learner.adopt(net.topology)  # with the precisions of its fit
    trainer.step(net.encoding.encode(train, slice(_BATCH))[0])

    weights = {e: net.get_weight(e.source, e.target, e.error).requires_grad_() for e in edges}
    energy(net, weights, trainer.inputs, trainer.sweeps).backward()
    pairs = {}
    for edge, weight in weights.items():
        moved = weight.detach() - learner.get_weight(edge.source, edge.target, edge.error)
        if weight.grad is not None and weight.grad.any():
            gradient = weight.grad * (weight != 0)
            pairs[f"{edge.source} -> {edge.target}"] = torch.stack([moved, gradient])
    pairs["all"] = torch.cat([pair.flatten(1) for pair in pairs.values()], dim=1)
    return {n: torch.cosine_similarity(*p.flatten(1).double(), 0, 1e-30) for n, p in pairs.items()}


def energy(net: pcgraph.Network, weights: dict, inputs: dict, sweeps: int) -> torch.Tensor:
    topology, groups, order = net.topology, net.topology.groups, net.topology.train["order"]
    sensory = {}  # each group's truth, what is shown of it, and where the rest starts
    for name, fill in net.fills().items():
        shown = inputs.get(("shown", name), torch.tensor([[name != topology.label]])) > 0
        sensory[name] = inputs["value", name], shown, inputs.get(("start", name), fill)

    def predictions(name: str, x: dict) -> list[tuple[float, torch.Tensor]]:
        found = []
        for error in (error for error in topology.errors.values() if error.group == name):
            mu = net.get_bias(name, error.name)
            for edge in (e for e in weights if (e.target, e.error) == (name, error.name)):
                mu = (
                    mu
                    + _ACTIVATIONS[groups[edge.source].activation](x[edge.source]) @ weights[edge].T
                )
            found.append((error.precision, mu))
        return found

    def readout(name: str, x: dict) -> torch.Tensor:
        found = predictions(name, x)
        return sum(p * mu for p, mu in found) / sum(p for p, _ in found)

    x = {name: torch.zeros(1, groups[name].size) for name in order}
    x |= {name: truth.where(shown, start) for name, (truth, shown, start) in sensory.items()}
    for _ in range(sweeps):
        for name in order:
            x = x | {name: readout(name, x)}
        last = x
        for name, (truth, shown, start) in sensory.items():
            counts = topology.train["guess_weight"] * (
                shown.any(1, True) | (name == topology.label)
            )
            guess = start + counts * (readout(name, last).clamp(*groups[name].range) - start)
            x = x | {name: truth.where(shown, guess)}
    return sum(
        (precision / 2 * (truth - mu) ** 2 * ~shown).sum()
        for name, (truth, shown, _) in sensory.items()
        for precision, mu in predictions(name, last)
    )
