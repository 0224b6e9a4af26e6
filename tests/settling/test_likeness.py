"""The benchmark's backprop goes through the very sweeps that the rule settles by."""

import copy

import numpy as np
import pytest

import pcgraph
from benchmarks import likeness

HEAD = "sensory image[4, 4], label[3]\nneurons a[9], b[7]\n"


def fitted(edges, **settings):
    random = np.random.default_rng(0)
    train = pcgraph.data.as_dataset((random.random((64, 4, 4)), random.integers(3, size=64)))
    net = pcgraph.Network(pcgraph.parse(HEAD + edges))
    pcgraph.Trainer(net, epochs=3, step_size=1e-4, **settings).fit(train)
    return net, train


@pytest.mark.parametrize(
    "edges", ["bidirectional image -> a -> b -> label", "assembly image, a, b, label"]
)
def test_both_have_one_energy_and_after_a_single_sweep_one_gradient(edges):
    net, train = fitted(edges)
    before = copy.deepcopy(net)
    weights = {e: net.get_weight(e.source, e.target, e.error) for e in net.topology.edges}
    trainer = likeness.Watched(net, hide=0.6, step_size=1e-6, settle_tolerance=1e9)
    trainer.prepare(train)
    result = trainer.step(net.encoding.encode(train, slice(None))[0])
    assert trainer.sweeps > 2
    energy = likeness.energy(before, weights, trainer.inputs, trainer.sweeps)
    assert float(result.energy.sum()) == pytest.approx(float(energy), rel=1e-3)

    cosines = likeness.cosines_with_backprop(*fitted(edges, settle=1), hide=0.6)
    assert min(cosines["image -> a"], cosines["b -> label"]) > 0.99
