"""The examples and the topologies that show the methods."""

import runpy
from pathlib import Path

import pytest
import torch

import pcgraph
from pcgraph import defaults

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_sequence_memory_replays_every_frame():
    found = runpy.run_path(str(EXAMPLES / "sequence_memory.py"))
    assert len(found["replay"]) == 20
    torch.testing.assert_close(torch.cat(found["replay"]), found["frames"], atol=0.01, rtol=0)


def test_plug_ins_learn_digits(capsys):
    runpy.run_path(str(EXAMPLES / "plugins.py"))
    assert float(capsys.readouterr().out.split()[-1].rstrip("%")) > 88


@pytest.mark.parametrize(
    "name", ["mlp", "conv", "conv_bidirectional", "vgg5", "deep", "assemblies", "sampler"]
)
def test_a_topology_gets_no_warning_and_prints_as_itself(name):
    groups = pcgraph.load(name).groups
    shapes = {"image": (28, 28), "label": (10,)}
    topology = pcgraph.load(name, shapes={k: v for k, v in shapes.items() if not groups[k].shape})
    assert [*topology.notes, *defaults.advice(defaults.resolve(topology, fit=True))] == []
    assert pcgraph.parse(str(topology)) == topology
