"""Milliseconds a training batch for each method, and a convolutional batch beside pcx.

    python benchmarks/methods.py [--cores 2] [--rival ENVIRONMENT_WITH_PCX]

Each figure is the best of several rounds, on random data, in float32 and with AdamW. On one core
it is CPU time, which other work on the machine disturbs less.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import numpy as np

BATCH, ROUNDS, ROUND_SECONDS = 128, 8, 0.05
MLP = """
    sensory image[28, 28], label[10]
    layers hidden[128] * 3 ({group})
    {edges}
    train (steps=3)
"""


def mlp(line: str = "", group: str = "", edges: str = "image -> hidden -> label") -> str:
    return MLP.format(group=group, edges=edges) + line


METHODS = {
    "plain il": mlp(),
    "backprop": mlp("train (rule=backprop)"),
    "activation after the sum": mlp("error forward (activation=relu)", "activation=identity"),
    "cross-entropy": mlp("error forward of label (loss=cross_entropy)"),
    "Bernoulli": mlp("error forward of label (loss=bernoulli)"),
    "ePC": mlp("train (solver=epc)"),
    "nudging": mlp("train (nudge=0.1)"),
    "centred nudging": mlp("train (nudge=0.1, centred=true)"),
    "Langevin": mlp("train (solver=langevin)"),
    "learned precisions": mlp("error forward (precision=learned)"),
    "top-k": mlp(group="top_k=0.2"),
    "plug-in activation": mlp(group="activation=silu"),
    "bidirectional": mlp(edges="bidirectional image -> hidden -> label"),
    "bidirectional, tied": mlp(edges="bidirectional image -> hidden -> label (tied=true)"),
}
SHIPPED = ("mlp", "deep", "assemblies", "sampler", "conv", "conv_bidirectional", "vgg5")


def batch_of(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    labels = np.eye(10, dtype=np.float32)[random.integers(10, size=BATCH)]
    return random.random((BATCH, *shape), np.float32), labels


def report(name: str, step: Callable[[], object]) -> None:
    clock = process_time if len(os.sched_getaffinity(0)) == 1 else perf_counter
    step()  # plans or compiles
    times: list[float] = []
    while len(times) < ROUNDS and sum(times) < 2:
        count, began = 0, clock()
        while (seconds := clock() - began) < ROUND_SECONDS:
            step()
            count += 1
        times.append(seconds / count)
    print(f"{name:<28}{1000 * min(times):9.2f}", flush=True)


def time_pcgraph(cores: int) -> None:
    import torch

    import pcgraph
    from pcgraph.topology import register_activation

    torch.set_num_threads(cores)
    register_activation("silu", torch.nn.functional.silu)
    topologies = {name: pcgraph.parse(text) for name, text in METHODS.items()}
    for name in SHIPPED:
        waiting = {group.name for group in pcgraph.load(name).groups.values() if not group.shape}
        shapes = {"image": (28, 28), "label": (10,)}
        topologies[f"{name}.pct"] = pcgraph.load(name, shapes={key: shapes[key] for key in waiting})
    as_in_pcx = {"train.solver": "gd", "train.steps": 3}
    topologies["conv.pct, 3 steps of gd"] = pcgraph.parse(
        str(topologies["conv.pct"]), params=as_in_pcx
    )
    for name, topology in topologies.items():
        images, labels = batch_of(topology.groups["image"].known_shape)
        trainer = pcgraph.Trainer(pcgraph.Network(topology))
        report(name, partial(trainer.step, {"image": images, "label": labels}))


def time_pcx() -> None:
    """The network of conv.pct, with the steps unrolled under `jit` and the buffers donated."""
    import jax
    import optax
    import pcx as px
    import pcx.functional as pxf
    import pcx.nn as pxnn
    import pcx.predictive_coding as pxc
    import pcx.utils as pxu

    class Net(pxc.EnergyModule):
        def __init__(self) -> None:
            super().__init__()
            self.convs = [pxnn.Conv2d(1, 16, 3, padding=1), pxnn.Conv2d(16, 32, 3, padding=1)]
            self.pool = pxnn.MaxPool2d(2, 2)
            self.dense = [pxnn.Linear(32 * 7 * 7, 128), pxnn.Linear(128, 10)]
            self.vodes = [pxc.Vode(), pxc.Vode(), pxc.Vode(), pxc.Vode(pxc.ce_energy)]
            self.vodes[-1].h.frozen = True

        def __call__(self, x: Any, y: Any) -> None:
            for conv, vode in zip(self.convs, self.vodes, strict=False):
                x = jax.nn.relu(vode(self.pool(conv(x))))
            x = jax.nn.relu(self.vodes[2](self.dense[0](x.ravel())))
            self.vodes[3](self.dense[1](x))
            if y is not None:
                self.vodes[3].set("h", y)

    batched = pxu.M(pxc.VodeParam | pxc.VodeParam.Cache).to((None, 0))

    @pxf.vmap(batched, in_axes=(0, 0), out_axes=0)
    def sweep(x: Any, y: Any, *, model: Any) -> Any:
        model(x, y)
        return y

    @pxf.vmap(batched, in_axes=(0,), out_axes=None, axis_name="batch")
    def energy(x: Any, *, model: Any) -> Any:
        model(x, None)
        return jax.lax.psum(model.energy(), "batch")

    def gradient(mask: Any, x: Any, model: Any) -> Any:
        with pxu.step(model, clear_params=pxc.VodeParam.Cache):
            return pxf.value_and_grad(mask.to([False, True]))(energy)(x, model=model)[1]["model"]

    @pxf.jit(donate_argnames=("model", "learning"))
    def train(x: Any, y: Any, *, model: Any, learning: Any) -> None:
        free = partial(pxu.M_hasnot, pxc.VodeParam, frozen=True)
        with pxu.step(model, (pxc.STATUS.INIT, pxc.STATUS.NONE), clear_params=pxc.VodeParam.Cache):
            sweep(x, y, model=model)
        descent = pxu.Optim(lambda: optax.sgd(0.01), free()(model))
        for _ in range(3):
            descent.step(model, gradient(free(), x, model))
        learning.step(model, gradient(pxu.M(pxnn.LayerParam), x, model), scale_by=1 / BATCH)

    px.RKG.seed(0)
    net = Net()
    learning = pxu.Optim(lambda: optax.adamw(1e-3), pxu.M(pxnn.LayerParam)(net))
    images, labels = map(jax.numpy.asarray, batch_of((1, 28, 28)))

    def step() -> None:
        train(images, labels, model=net, learning=learning)
        net.clear_params(pxc.VodeParam)  # or the next batch would compile again
        net.convs[0].nn.weight.get().block_until_ready()

    report("the same in pcx", step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rival", type=Path, help="a virtual environment that has pcx")
    parser.add_argument("--as-rival", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_rival:
        time_pcx()
        return
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    time_pcgraph(arguments.cores)
    if arguments.rival:
        python = arguments.rival / "bin" / "python"
        sys.exit(subprocess.run([python, __file__, "--as-rival"], check=False).returncode)


if __name__ == "__main__":
    main()
