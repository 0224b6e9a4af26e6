"""What is particular to a kind of edge or of error, and how a new predictor fits in."""

from dataclasses import replace
from functools import partial

import pytest
import torch

import pcgraph
from pcgraph import Network, Trainer
from pcgraph.model.autograd import derivative
from pcgraph.model.predictors import PREDICTORS, Predictor
from pcgraph.plan.products import call
from pcgraph.solvers.inference import infer
from tests.methods.oracle import EXACT, Oracle, data, network

GATED = """
    sensory x[3]
    neurons a[4], b[5] (activation=tanh)
    sensory y[2]
    x -> a
    x -> b
    a -> y (connect=gated, init=he)
"""


def gate(u, v, a, b):
    return (a @ u.view(2, 4).T) * (b @ v.view(2, 5).T).sigmoid()


class Gate(Predictor):
    """Has two sources and two weights."""

    linear = False

    def __init__(self, edge, topology):
        super().__init__(replace(edge, others=("b",)), topology)
        self.add_weight((2, 4))
        self.add_weight((2, 5), "opening")

    def predict(self, weights, activities):
        return call(gate, *weights, *activities, size=2, batched=True)

    def by_activity(self, weights, activities, dE_dmu, source):
        by, size = partial(derivative, gate, 2 + source), activities[source].size
        return call(by, dE_dmu, *weights, *activities, size=size, batched=True)

    def by_weight(self, weights, activities, dE_dmu, weight):
        by, size = partial(derivative, gate, weight), weights[weight].size
        return call(by, dE_dmu, *weights, *activities, size=size, batched=False)


@pytest.fixture
def gated(monkeypatch):
    monkeypatch.setitem(PREDICTORS, "own", Gate)
    return Network(pcgraph.parse(GATED), dtype=torch.float64)


@pytest.mark.parametrize("solver", ["gd", "epc"])
def test_a_predictor_with_two_sources_and_two_weights_equals_autograd(gated, solver):
    batch = data(gated, names=["x", "y"])
    weights = [weight.detach().clone().requires_grad_() for weight in gated.edges.parameters()]
    to_a, to_b, u, v = weights
    mu = {"a": batch["x"] @ to_a.T, "b": batch["x"] @ to_b.T}

    def energy(x):
        errors = [
            x["a"] - mu["a"],
            x["b"] - mu["b"],
            batch["y"] - gate(u, v, *map(torch.tanh, x.values())),
        ]
        return sum(error.square().sum() for error in errors) / 2

    # With the input clamped, a step on these errors is a step on the values.
    x = {name: torch.zeros_like(value, requires_grad=True) for name, value in mu.items()}
    for _ in range(3):
        gradients = torch.autograd.grad(energy(x), list(x.values()), retain_graph=True)
        x = {
            n: (x[n] - 0.2 * g).detach().requires_grad_() for n, g in zip(x, gradients, strict=True)
        }
    gradients = torch.autograd.grad(energy(x) / 3, weights)

    settings = {"solver": solver, "start": "zeros", "steps": 3, "step_size": 0.2}
    result = Trainer(gated, optimizer="sgd", lr=0.5, **settings).step(batch)

    torch.testing.assert_close(result.values, batch | x, **EXACT)
    for found, before, gradient in zip(gated.edges.parameters(), weights, gradients, strict=True):
        assert gradient.any()
        torch.testing.assert_close(found, before - 0.5 * gradient, **EXACT)


def test_a_predictor_with_two_weights_is_searched_through_and_stored(gated):
    batch = data(gated, names=["x", "y"])
    Trainer(gated).step(batch)
    twin = Network(gated.topology, dtype=torch.float64, stored=gated.tensors())
    searched = infer(twin, batch, tolerance=1e-14).values
    descended = infer(gated, batch, solver="gd", steps=200, step_size=0.3).values
    torch.testing.assert_close(searched, descended, rtol=1e-5, atol=1e-5)


ROWS = "sensory x[4], y[5, 3]\nx -> y\nerror forward (loss=cross_entropy)"


def test_cross_entropy_is_a_choice_in_each_row():
    net, x = network(ROWS), torch.linspace(-2, 2, 8).view(2, 4).double()
    logits = (x @ net.get_weight("x", "y").T + net.get_bias("y")).view(2, 5, 3)
    classes = torch.arange(10).view(2, 5) % 3
    expected = torch.nn.functional.cross_entropy(logits.mT, classes, reduction="none").sum(1)
    torch.testing.assert_close(net.infer({"x": x}).prediction("y"), logits.softmax(2))
    torch.testing.assert_close(net.infer({"x": x, "y": torch.eye(3)[classes]}).energy, expected)


def test_flat_cross_entropy_is_one_choice_however_the_group_is_shaped():
    flat, topology = network(ROWS.replace("5, 3", "15")), pcgraph.parse(ROWS)
    errors = {key: replace(e, loss="flat_cross_entropy") for key, e in topology.errors.items()}
    net = Network(replace(topology, errors=errors), dtype=torch.float64, stored=flat.tensors())
    batch = data(flat)
    expected = Oracle(flat).energy(batch, {"y": True}).detach()
    torch.testing.assert_close(infer(net, batch).energy, expected)


def test_cross_entropy_refuses_a_last_axis_of_one():
    with pytest.raises(pcgraph.UsageError, match="last axis"):
        network(ROWS.replace("5, 3", "5, 1")).infer({"x": torch.ones(1, 4)})


@pytest.mark.parametrize("backend", ["dense", "sparse"])
def test_a_mask_file_gives_the_first_weights_and_the_names(backend, tmp_path):
    path = tmp_path / "synapses.csv"
    path.write_text("pre,post,weight\nASH,AVA,3\nAVA,DA1,-2\nASH,DA1,0.5\n")
    names = {"n": ["ASH", "AVA", "DA1"]}
    topology = pcgraph.Topology.from_mask(path, names, init="mask")
    net = pcgraph.Network(topology, backend=backend)
    assert net.get_weight("n", "n").tolist() == [[0, 0, 0], [3, 0, 0], [0.5, -2, 0]]
    assert net.infer({"n": torch.ones(1, 3)}).names == {"n": ("ASH", "AVA", "DA1")}
