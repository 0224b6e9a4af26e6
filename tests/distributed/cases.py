"""Run by two processes: each writes what it has after each way of training."""

import sys
from pathlib import Path

import torch

import pcgraph
from tests.app.samples import FEED_FORWARD, SETTLING, network, stripes

SGD = {"optimizer": "sgd", "lr": 0.05, "momentum": 0.5, "epochs": 2}
# 33 items: batches of 16 leave one process without a sample, and those of 7 are dealt unevenly.
CASES = {
    "il": ({"dtype": torch.float64}, {"batch": 7, "epochs": 2, "eps": 1e-8}),
    "cpc": ({}, {**SGD, "rule": "cpc", "batch": 16}),
    "zil": ({"text": FEED_FORWARD}, {**SGD, "rule": "zil", "batch": 16, "flip": True, "shift": 1}),
    "settled": ({"text": SETTLING, "dtype": torch.float64}, {"batch": 7, "eps": 1e-8}),
    "gaps": ({}, {**SGD, "batch": 33}),
    "lbfgs": ({"text": FEED_FORWARD, "dtype": torch.float64}, {"batch": 16, "epochs": 2}),
}


def train(case, peers=None, **fit):
    options, settings = CASES[case]
    images, labels = stripes(33)
    images = images / 255
    if case == "gaps":  # only one process gets the item with an empty cell
        images[0, 0, 0] = float("nan")
    net = network(**options)
    if case == "lbfgs":  # its line search needs the same energy in each process
        search = {"max_iter": 2, "line_search_fn": "strong_wolfe"}
        settings = settings | {"optimizer": torch.optim.LBFGS(net.parameters(), **search)}
    history = pcgraph.Trainer(net, peers=peers, **settings).fit(images, labels, **fit)
    return net.tensors(), [[epoch.energy, epoch.accuracy, epoch.items] for epoch in history]


class Masked(torch.nn.Module):
    def __init__(self, sources, target):
        super().__init__()
        self.register_buffer("mask", torch.tensor([0.1, -torch.inf, 0.7]))

    def forward(self, x):
        return (x + self.mask).softmax(1)


def buffers(peers=None):
    """After a batch that is dealt unevenly, and one that leaves a process without a sample."""
    pcgraph.register_module("masked", Masked)
    groups = "sensory x[4, 2], y[3]\nneurons h[4, 3], k[3]\n"
    edges = "x -> h (connect=pointwise, norm=batch)\nh -> k\nk -> y (connect=masked)"
    net = pcgraph.Network(pcgraph.parse(groups + edges))
    trainer = pcgraph.Trainer(net, peers=peers, lr=0)
    for count in (7, 1):
        x = torch.rand(count, 4, 2, generator=torch.Generator().manual_seed(count))
        trainer.step({"x": x, "y": x[:, :3, 0]})
    return {name.rpartition(".")[2]: each for name, each in net.edges.named_buffers()}


def bytes_of_a_batch(peers, **settings):
    trainer = pcgraph.Trainer(network(FEED_FORWARD), peers=peers, **settings)
    before = peers.bytes_pooled
    trainer.step({"image": torch.rand(4, 6, 6), "label": torch.rand(4, 3)})
    return peers.bytes_pooled - before


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with pcgraph.distributed.joined() as peers:
        results = {case: train(case, peers) for case in CASES if case != "lbfgs"}
        # The leader alone stops the fit, and has the checkpoint.
        saving = {"checkpoint": folder / f"checkpoint-{peers.rank}", "resume": True}
        train("il", peers, callbacks=[lambda trainer, _: trainer.stop()] * peers.leads, **saving)
        results["resumed"] = train("il", peers, **saving)
        saving["checkpoint"] = folder / f"lbfgs-{peers.rank}"
        train("lbfgs", peers, callbacks=[lambda trainer, _: trainer.stop()], **saving)
        results["lbfgs"] = train("lbfgs", peers, **saving)
        results["buffers"] = buffers(peers)
        results["bytes"] = [bytes_of_a_batch(peers, rule=rule) for rule in ("il", "zil", "cpc")]
        try:
            pcgraph.Trainer(network(seed=peers.rank), peers=peers).fit(*stripes(8))
        except pcgraph.UsageError as error:
            results["refusal"] = str(error)
        torch.save(results, folder / f"{peers.rank}.pt")
