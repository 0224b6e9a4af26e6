"""Step sizes, stalls and rejected batches, on networks small enough to work out by hand."""

import pytest
import torch

from pcgraph import Network, Trainer, parse
from tests.methods.oracle import EXACT, Oracle, data, network


def test_cg_scales_its_first_step_to_each_neurons_own_curvature():
    text = "sensory x[3]\nneurons h[3] (activation=identity, prior=normal)\nh -> x"
    net = Network(parse(f"{text}\nerror forward (precision=1)\nerror prior (precision=1)")).double()
    weights, x = torch.tensor([0.1, 3.0, 100.0]).double(), torch.ones(1, 3).double()
    net.set_weight("h", "x", weights.diag())
    found = net.infer({"x": x}, solver="cg", steps=1, start="zeros").values["h"]
    # Each neuron's energy is h^2 / 2 + (x - w h)^2 / 2, and all go the same share of the way.
    shares = (found / (weights * x / (1 + weights**2)))[0].tolist()
    assert shares == pytest.approx([shares[0]] * 3)
    assert 0.5 < shares[0] <= 1


@pytest.mark.parametrize(("steps", "stalled"), [(4, False), (5, True)])
def test_cg_has_stalled_after_five_steps_that_gain_less_than_the_tolerance(steps, stalled):
    net = network("sensory x[9], y[7]\nneurons a[8], b[8] (activation=tanh)\nx -> a -> b -> y")
    result = net.infer(data(net, names=["x", "y"]), solver="cg", steps=steps, tolerance=0.99)
    assert result.converged.tolist() == [stalled] * 3


def step_size_after_a_batch(**settings):
    """`E = h^2 / 2 + (1 - h)^2 / 2`, from `h = 0`. A first step of `s` leads to `h = s`."""
    text = "sensory x[1], y[1]\nneurons h[1] (activation=identity)\nx -> h -> y"
    net = Network(parse(f"{text}\nerror forward (precision=1)"), dtype=torch.float64)
    net.set_weight("h", "y", [[1.0]])
    trainer = Trainer(net, solver="gd", optimizer="sgd", lr=1e-9, least_step_size=0.01, **settings)
    trainer.step({"x": [[0.0]], "y": [[1.0]]})
    return trainer.step_size


@pytest.mark.parametrize(("step_size", "kept"), [(0.9, True), (1.002, True), (1.02, False)])
def test_il_forgives_only_a_rise_of_the_size_of_rounding(step_size, kept):
    # The energy changes by a factor of 0.82, 1.004 or 1.04.
    assert (step_size_after_a_batch(rule="il", steps=1, step_size=step_size) == step_size) == kept


def test_cpc_rejects_a_batch_whose_energy_soared_even_if_it_came_down_again():
    # With this momentum the energy swings up to 7 times its start, and has calmed by the end.
    assert step_size_after_a_batch(rule="cpc", steps=80, step_size=1.8, state_momentum=0.9) < 1.8


def test_gram_does_not_fold_an_error_that_a_sparse_edge_feeds_too():
    net = network("sensory x[200]\nneurons a[3], b[30]\na -> x\nb -> x (density=0.02)")
    assert [type(edge).__name__ for edge in net.edges] == ["Dense", "Sparse"]
    x = start = data(net, batch=8)
    for _ in range(12):
        x = Oracle(net).moved(x, {"x": True}, 0.1)
    result = net.infer({"x": start["x"]}, start=start, solver="gd", steps=12, step_size=0.1)
    torch.testing.assert_close(result.values, x, **EXACT)


def test_setting_a_tied_weight_sets_its_transpose():
    net = network("sensory x[3]\nneurons h[2]\nx -> h\nh -> x (tied=true)")
    weight = torch.arange(6.0).view(3, 2).double()
    net.set_weight("h", "x", weight)
    assert net.get_weight("x", "h").equal(weight.T)
