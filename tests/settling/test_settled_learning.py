"""Inference learning from a settled state, against its definition."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcgraph import Trainer
from pcgraph.plan import ops
from pcgraph.strategies import topologies
from tests.methods import oracle as textbook
from tests.methods.oracle import EXACT, data
from tests.plan.watching import ROUNDING_RUNNERS, RUNNERS, running_on
from tests.settling.by_sweeps import PLAIN, Settling, assert_values, flags, learn, network, sensory
from tests.settling.shapes import SHAPES, WIDE

SOLVERS = ["gd", "epc"]


def trainer_of(net, solver="gd", steps=3, **more):
    return Trainer(net, **PLAIN | {"solver": solver, "steps": steps} | more)


def batch(net, count=4):
    """The truth, where it is known, and where it is shown. As in a fit, only loops hide."""
    truth, feeds = data(net, count, names=sensory(net)), {e.source for e in net.topology.edges}
    shown = {n: m for n, m in flags(truth, seed=4).items() if n in feeds & net.topology.predicted}
    return truth, flags(truth, 0.8), shown


def assert_step(trainer, *batch, **tolerance):
    oracle = Settling(trainer.net)
    settled, end, energy = oracle.settled_il(trainer, *batch)
    result = learn(trainer, *batch)
    oracle.assert_parameters_of(trainer.net, **tolerance)
    assert_values(result, {name: end[name] for name in oracle.order}, **tolerance)
    torch.testing.assert_close(result.energy.double(), energy, **tolerance or EXACT)
    return result, settled


def parameters(net):
    return torch.cat([parameter.flatten() for parameter in net.parameters()])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", SHAPES)
def test_an_update_with_hidden_and_missing_entries(shape, solver):
    net = network(SHAPES[shape])
    before = parameters(net)
    assert_step(trainer_of(net, solver), *batch(net))
    assert parameters(net).dist(before) > 0.01


@settings(max_examples=20)
@given(topologies(min_hidden=1, max_hidden=3), st.sampled_from(SOLVERS))
def test_random_topologies(topology, solver):
    net = network(topology.to_pct())
    assert_step(trainer_of(net, solver), *batch(net))


@pytest.mark.parametrize("settle", [1, 2, 5])
def test_batch_after_batch_with_only_the_label_withheld(settle):
    net = network(SHAPES["assembly"])
    trainer = trainer_of(net, settle=settle)
    for seed in range(4):
        result, settled = assert_step(trainer, data(net, seed=seed, names=["x", "y"]))
        torch.testing.assert_close(result.first_guess("y"), settled["y"], **EXACT)


def test_hidden_entries_may_start_from_given_values():
    net = network(SHAPES["assembly"])
    assert_step(trainer_of(net), *batch(net), data(net, 4, seed=1, names=["x"]))


def test_a_batch_may_lack_a_sensory_group_or_clamp_a_latent_one():
    net = network(SHAPES["two errors"])
    truth = data(net, names=["x"])
    assert_step(trainer_of(net), truth, None, flags(truth))
    assert_step(trainer_of(net), data(net, names=["x", "a", "y"]))


def test_an_output_that_feeds_nothing_is_withheld_like_the_label():
    net = network("sensory x[4], y[2], z[3]\nneurons a[5]\nx -> a -> y\na -> z\nrecurrent a")
    before = net.get_weight("a", "z")
    assert_step(trainer_of(net), data(net, names=["x", "y", "z"]))
    assert not net.get_weight("a", "z").equal(before)


def test_step_learns_from_the_masks_that_it_draws(monkeypatch):
    net = network(SHAPES["assembly"])
    trainer, (truth, known, _) = trainer_of(net, hide=0.9), batch(net, 60)
    oracle, learn_from = Settling(net), trainer._learn

    def watched(clamps, inputs, *more, **keywords):
        shown = {name: inputs["shown", name] > 0 for name in ("x", "y")}
        assert 0 < shown["x"].double().mean() < 1
        oracle.settled_il(trainer, truth, known, shown, {"x": inputs["start", "x"]})
        return learn_from(clamps, inputs, *more, **keywords)

    monkeypatch.setattr(trainer, "_learn", watched)
    trainer.step({name: x.where(known[name], torch.nan) for name, x in truth.items()}, known=known)
    oracle.assert_parameters_of(net)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", ["assembly", "two errors", "probabilities", "plug-in loss"])
def test_what_is_shown_or_missing_teaches_nothing(shape, solver):
    net = network(SHAPES[shape])
    (truth, known, _), before = batch(net), parameters(net)
    learn(trainer_of(net, solver), truth, known, known)
    torch.testing.assert_close(parameters(net), before, rtol=0, atol=1e-14)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("masked", [False, True])
def test_on_a_chain_it_is_the_textbook_rule(solver, masked):
    text = "sensory x[6], y[3]\nneurons a[5], b[4] (activation=tanh)\nx -> a -> b -> y"
    plain, settling = textbook.network(text), textbook.network(text)
    truth = data(plain, names=["x", "y"])
    trainer_of(plain, solver, settle=0).step(truth)
    known = {"x": torch.ones(6, dtype=torch.bool)} if masked else None
    trainer_of(settling, solver, settle=1).step(truth, known=known)
    torch.testing.assert_close(parameters(settling), parameters(plain), **EXACT)


@pytest.mark.parametrize("shape", ["recurrent", "assembly", "tied", "conv"])
def test_one_short_step_of_epc_tends_to_backpropagation_through_the_last_sweep(shape):
    net, short = network(f"{SHAPES[shape]}\nerror forward (precision=1)"), 1e-6
    trainer, oracle = trainer_of(net, "epc", 1, step_size=short, lr=1.0), Settling(net)
    truth = data(net, names=["x", "y"])
    cue = {"x": truth["x"]}
    _, sent = oracle.settle(trainer._sweeps(), cue, {})
    loss = ((oracle.sweep(sent, cue, {})["y"] - truth["y"]) ** 2).sum(1).mean() / 2
    gradients = torch.autograd.grad(loss, list(oracle.weights.values()), materialize_grads=True)
    trainer.step(truth)
    for (edge, before), gradient in zip(oracle.weights.items(), gradients, strict=True):
        change = before.detach() - net.get_weight(edge.source, edge.target, edge.error)
        scale = 1 if edge.target == "y" else short
        torch.testing.assert_close(change / scale, gradient, rtol=1e-3, atol=1e-4)


def test_a_trace_follows_the_relaxation_and_changes_nothing():
    net, traced = network(SHAPES["two errors"]), network(SHAPES["two errors"])
    result = learn(trainer_of(net), *batch(net))
    trace = learn(trainer_of(traced), *batch(net), trace=True).trace
    torch.testing.assert_close(parameters(traced), parameters(net), **EXACT)
    assert [len(curve) for curve in trace.values()] == [4] * 6
    assert trace["a:forward"][0] == 0 < trace["a:forward"][-1]
    torch.testing.assert_close(sum(curve[-1] for curve in trace.values()), result.energy.mean())


def test_a_step_that_raises_the_taught_error_is_taken_again_shorter():
    text = SHAPES["recurrent"].replace("tanh", "identity")
    net = network(text)
    trainer = trainer_of(net, step_size=30.0, least_step_size=0.01)
    truth, oracle = data(net, names=["x", "y"]), Settling(net)
    trainer.step(truth)
    assert 0.01 < trainer.step_size < 10
    again = trainer_of(network(text), step_size=trainer.step_size)
    oracle.settled_il(again, truth)
    oracle.assert_parameters_of(net)


@pytest.mark.parametrize("gain", [0.01, 1.5])
def test_closing_edges_are_weakened_until_the_sweeps_come_to_rest(gain):
    net, upper = network(SHAPES["recurrent"]), torch.ones(5, 5).triu(1)
    net.set_weight("a", "a", gain * (upper - upper.T))  # an antisymmetric loop rotates
    net.set_weight("b", "b", net.get_weight("b", "b") * 0.01)
    truth = data(net, names=["x", "y"])
    before = {edge: net.get_weight(edge.source, edge.target) for edge in net.topology.edges}

    def rests():
        return net.infer({"x": truth["x"]}, steps=12, tolerance=0.01).converged.all()

    assert rests() == (gain < 1)
    trainer = trainer_of(net, lr=1e-12, settle=6, settle_tolerance=0.01)
    for _ in range(150):
        trainer.step(truth)
    assert rests()
    for edge, weight in before.items():
        factor = net.get_weight(edge.source, edge.target).norm() / weight.norm()
        if gain > 1 and edge.source == edge.target:
            assert 0.05 < factor < 0.9
        else:
            assert factor == pytest.approx(1)


@pytest.mark.parametrize("kernels", RUNNERS)
@pytest.mark.parametrize(("backend", "solver"), [("dense", "gd"), ("sparse", "epc")])
def test_the_fast_paths_agree(kernels, backend, solver):
    net = network(WIDE, dtype=torch.float32, backend=backend)
    with running_on(kernels) as ran:
        assert_step(trainer_of(net, solver, 2), *batch(net), rtol=1e-4, atol=1e-5)
    assert any(node.op is ops.SPARSE_PRODUCT for node in ran) == (backend == "sparse")


@pytest.mark.parametrize("kernels", ROUNDING_RUNNERS)
def test_bfloat16_does_not_drown_the_small_errors(kernels):
    exact, start = network(WIDE), parameters(network(WIDE))
    learn(trainer_of(exact, "epc", 2), *batch(exact))
    with running_on(kernels, rounded=True):
        rounded = network(WIDE, dtype=torch.float32, products="bfloat16")
        learn(trainer_of(rounded, "epc", 2), *batch(exact))
    sizes = [parameter.numel() for parameter in exact.parameters()]
    changes = ((parameters(net) - start).split(sizes) for net in (exact, rounded))
    for expected, found in zip(*changes, strict=True):
        assert found.dist(expected) <= 0.05 * expected.norm()
