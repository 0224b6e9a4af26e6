"""Each way to train, on a small network that it suits."""

import torch

from pcgraph import Trainer
from tests.methods import oracle

_HEAD = "sensory x[2, 3], y[3]\nneurons a[12], b[12] (activation=tanh)\n"
CHAIN = _HEAD + "x -> a (density=0.6)\na -> b (density=0.2)\nb -> y\n"
# Masked, sparse, tied, residual and slowed edges, and a cycle.
LOOPS = CHAIN + "y -> b (tied=true)\na -> a (lr_scale=0.5)\nresidual a -> b\na -> x\n"
WAYS = {
    "il": (LOOPS + "error forward of y (precision=learned)", {"steps": 3}),
    "epc": (CHAIN, {"solver": "epc", "steps": 2}),
    "langevin": (LOOPS, {"solver": "langevin", "steps": 3}),
    "centred": (CHAIN, {"nudge": 0.3, "centred": True, "steps": 3}),
    "settled": (LOOPS, {"settle": 3, "hide": 0.5, "flip": True, "settle_tolerance": 1e9}),
    "contrastive": (_HEAD + "y -> b -> a -> x", {"rule": "contrastive", "steps": 3}),
    "backprop": (CHAIN, {"rule": "backprop"}),
    "cpc": (LOOPS, {"rule": "cpc", "steps": 4}),
}


def setting(way, optimizer=lambda parameters: "sgd", dtype=torch.float64, device="cpu", **more):
    """A network, its trainer and a batch."""
    text, settings = WAYS[way]
    net = oracle.network(text, dtype).to(device)
    trainer = Trainer(net, optimizer=optimizer(net.parameters()), **settings | more)
    return net, trainer, oracle.data(net, 5, names="xy")


def weight_of(net, source, target):
    return net.predictors[net.topology.edge(source, target)].weight


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
