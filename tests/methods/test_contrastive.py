"""The contrastive rule against its definition, and the query that goes with it."""

import numpy as np
import pytest
import torch

import pcgraph
from pcgraph import Trainer, UsageError, defaults
from tests.methods.oracle import Oracle, data, network

HEAD = "sensory x[5], y[2]\nneurons a[4], b[3] (activation=tanh)\n"
STIFF = "\nerror forward of a (precision=3)\nerror forward of x (precision=1)"
TOP_DOWN = HEAD + "y -> b -> a -> x\nerror forward of b (precision=7)" + STIFF
STEP_SIZE, STEPS, TEMPERATURE, LR = 0.2, 4, 0.7, 0.5


def relaxed(oracle, x, y):
    """The first sweep from the label, and where descent leads from it."""
    first = {"y": y, "x": x}
    for name in "ba":
        first[name] = oracle.mu(first, name).detach()
    end = first
    for _ in range(STEPS):
        moved = oracle.moved(end, {"x": True, "y": True}, STEP_SIZE)
        end = end | {n: end[n] + (moved[n] - end[n]) / p for n, p in {"a": 3, "b": 7}.items()}
    return first, end


def test_an_update_follows_the_definition():
    net = network(TOP_DOWN)
    x, y = data(net, 6)["x"], torch.eye(2).double()[[0, 1, 1, 0, 1, 0]]
    oracle = Oracle(net)
    (first, true), (_, rival) = relaxed(oracle, x, y), relaxed(oracle, x, 1 - y)
    first, true, rival = (oracle.energy(state, {}) for state in (first, true, rival))
    q = torch.sigmoid((true - rival) / TEMPERATURE).detach()
    oracle.descend((q * (true - rival) + 0.02 * true + 0.1 * first).mean(), LR)

    settings = {"steps": STEPS, "step_size": STEP_SIZE, "temperature": TEMPERATURE, "lr": LR}
    trainer = Trainer(net, rule="contrastive", optimizer="sgd", state_momentum=0, **settings)
    trainer.step({"x": x, "y": y})
    oracle.assert_parameters_of(net)


def test_trying_the_classes_picks_the_one_of_least_energy():
    net = network("sensory x[5], y[4]\ny -> x")
    x = data(net, 20)["x"]
    means = net.get_weight("y", "x").T + net.get_bias("x")
    nearest = torch.cdist(x, means).argmin(1)
    assert len(nearest.unique()) > 1
    assert net.classify(x, try_classes=True).equal(nearest)


@pytest.mark.parametrize(
    ("edges", "rule"),
    [
        ("y -> b -> a -> x", "contrastive"),
        ("b -> a -> x\na -> y", "contrastive"),
        ("y -> b -> a -> x\ntrain (steps=20)", "il"),
        ("y -> b -> a -> x\nx -> b -> y", "il"),
    ],
)
def test_it_is_the_default_of_a_fit_where_no_path_leads_to_the_label(edges, rule):
    topology = pcgraph.parse(HEAD + edges)
    assert defaults.resolve(topology, fit=True).train["rule"] == rule
    assert defaults.resolve(topology).train["rule"] == "il"


@pytest.mark.parametrize("edges", ["y -> a -> x", "b -> a -> x\na -> y"])
def test_a_bare_file_tells_classes_apart_and_numbers_fall_back_to_il(edges):
    random = np.random.default_rng(0)
    y = random.integers(3, size=400)
    x = random.normal(size=(3, 12))[y] + 0.5 * random.normal(size=(400, 12))
    text = f"sensory x[12], y[3]\nneurons {'a[16], b[8]' if 'b' in edges else 'a[16]'}\n{edges}"
    net = pcgraph.Network(pcgraph.parse(text))
    Trainer(net, epochs=40).fit(x[:300], y[:300])
    assert net.topology.train["rule"] == "contrastive"
    assert np.mean(net.classify(x[300:]).numpy() == y[300:]) > 0.9

    net = pcgraph.Network(pcgraph.parse(text))
    Trainer(net, epochs=1).fit(x, x[:, :3] * 2.5)
    assert net.topology.train["rule"] == "il"


def test_it_needs_a_label_and_plain_descent():
    net = network(TOP_DOWN)
    with pytest.raises(UsageError, match="needs solver=gd"):
        Trainer(net, rule="contrastive", solver="epc")
    with pytest.raises(UsageError, match="needs a clamped label"):
        Trainer(net, rule="contrastive").step({"x": data(net)["x"]})
