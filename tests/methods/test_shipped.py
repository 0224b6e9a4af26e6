"""The examples and the topologies that show the methods."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import pcgraph
from benchmarks.cosine import cosine_with_backprop
from pcgraph import defaults

EXAMPLES = Path(__file__).parents[2] / "examples"
FOR_CIFAR = ("resnet", "vgg5", "hourglass")


def test_sequence_memory_replays_every_frame():
    found = runpy.run_path(str(EXAMPLES / "sequence_memory.py"))
    assert len(found["replay"]) == 20
    torch.testing.assert_close(torch.cat(found["replay"]), found["frames"], atol=0.01, rtol=0)


def test_plug_ins_learn_digits(capsys):
    runpy.run_path(str(EXAMPLES / "plugins.py"))
    assert float(capsys.readouterr().out.split()[-1].rstrip("%")) > 88


@pytest.mark.parametrize(
    "name", ["mlp", "conv", "conv_bidirectional", "deep", "assemblies", "sampler", *FOR_CIFAR]
)
def test_a_topology_gets_no_warning_and_prints_as_itself(name):
    groups = pcgraph.load(name).groups
    shapes = {"image": (28, 28), "label": (10,)}
    topology = pcgraph.load(name, shapes={k: v for k, v in shapes.items() if not groups[k].shape})
    assert [*topology.notes, *defaults.advice(defaults.resolve(topology, fit=True))] == []
    assert pcgraph.parse(str(topology)) == topology


@pytest.mark.parametrize("name", FOR_CIFAR)
def test_a_topology_for_cifar_learns_as_backprop_would(name):
    topology = pcgraph.load(name, params={"width": 2}, shapes={"label": (2,)})
    net = pcgraph.Network(topology, dtype=torch.float64)
    batch = {
        "image": np.random.default_rng(0).uniform(-1, 1, (4, 32, 32, 3)),
        "label": np.eye(2)[[0, 1, 1, 0]],
    }
    cosines = cosine_with_backprop(net, batch)
    del cosines["all"]  # the edges' gradients differ in size
    assert min(cosines.values()) > 0.9
