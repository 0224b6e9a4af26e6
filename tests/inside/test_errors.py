"""`result.errors` and `record=`, against the equations written in plain PyTorch."""

import pytest
import torch

from pcgraph import Trainer, UsageError
from pcgraph.solvers import recording
from pcgraph.system.memory import UsableMemory
from tests.methods.oracle import EXACT, Oracle, data, network
from tests.plan.watching import RUNNERS, running_on
from tests.settling import by_sweeps
from tests.settling.shapes import SHAPES

CHAIN = "sensory x[6], y[3]\nlayers h[2, 2] * 2 (activation=tanh)\nx -> h -> y"
TWO_WAY = SHAPES["two errors"]
SGD = {"optimizer": "sgd", "lr": 0.1, "steps": 3, "step_size": 0.1, "settle": 0}
KNOWN = {"x": torch.arange(6) < torch.tensor([[6], [4], [2]])}


def flat(values):
    return {name: x.flatten(1).double() for name, x in values.items()}


def errors_at(oracle, values):
    x = flat(values)
    return {f"{g}:{e}": (x[g] - oracle.mu(x, g, e)).detach() for g, e in oracle.topology.errors}


def at_step(result, step):
    """The recorded values, and the recorded errors."""
    state = flat({name: states[step] for name, states in result.recording.items()})
    values = {name: x for name, x in state.items() if ":" not in name}
    return values, {name: x for name, x in state.items() if name not in values}


def assert_recording(result, oracle, **tolerance):
    assert {len(states) for states in result.recording.values()} == {result.steps + 1}
    for step in range(result.steps + 1):
        values, errors = at_step(result, step)
        torch.testing.assert_close(errors, errors_at(oracle, values), **tolerance or EXACT)
    last = flat(result.values), flat(result.errors)
    torch.testing.assert_close(at_step(result, -1), last, **tolerance or EXACT)


@pytest.mark.parametrize("solver", ["gd", "cg", "epc", "langevin"])
@pytest.mark.parametrize("shape", ["two errors", "probabilities"])
def test_each_step_of_each_solver(shape, solver):
    net = network(SHAPES[shape])
    given, oracle = data(net, names=["x"]), Oracle(net)
    asked = {"known": KNOWN, "solver": solver, "step_size": 0.05}
    result = net.infer(given, steps=4, record=True, **asked)
    assert_recording(result, oracle)
    shorter = net.infer(given, steps=2, **asked)
    torch.testing.assert_close(at_step(result, 2), (shorter.values, shorter.errors), **EXACT)


@pytest.mark.parametrize("kernels", RUNNERS)
def test_a_recording_is_the_path_of_gradient_descent(kernels):
    net = network(CHAIN, torch.float32)
    given, oracle = data(net, names=["x", "y"]), Oracle(net)
    with running_on(kernels):
        result = net.infer(given, solver="gd", start="zeros", steps=3, step_size=0.2, record=True)
    x = given | dict.fromkeys(["h.1", "h.2"], torch.zeros(3, 4).double())
    for step in range(4):
        torch.testing.assert_close(at_step(result, step)[0], x, rtol=1e-5, atol=1e-5)
        x = oracle.moved(x, {"x": True, "y": True}, 0.2)
    assert_recording(result, oracle, rtol=1e-5, atol=1e-5)
    assert result.recording["h.1:forward"].shape == (4, 3, 2, 2)


@pytest.mark.parametrize("solver", ["gd", "cg", "epc", "langevin"])
def test_the_error_of_a_module_is_from_that_module(solver):
    net = network("sensory x[3, 2], y[3, 2]\nneurons h[3, 2]\nx -> h -> y (connect=attention)")
    given = data(net, names=["x", "y"])
    path = net.infer(given, solver=solver, steps=2, record=["h", "y:forward"]).recording
    assert not torch.equal(path["h"][0], path["h"][2])
    for h, error in zip(path["h"], path["y:forward"], strict=True):
        mu = net.get_module("h", "y")(h.relu()).flatten(1) + net.get_bias("y").flatten()
        torch.testing.assert_close(error.flatten(1), given["y"] - mu, **EXACT)


def test_a_task_refuses_a_recording_that_nobody_could_read():
    with pytest.raises(UsageError, match="infer"):
        network(CHAIN).classify(torch.zeros(1, 6), record=True)


def test_each_sweep_is_recorded():
    net = by_sweeps.network(TWO_WAY)
    given = data(net, names=["x"])
    result = net.infer(given, known=KNOWN, solver="sweep", steps=2, tolerance=1e-30, record=True)
    for step in range(3):
        values, errors = at_step(result, step)
        expected = by_sweeps.Settling(net).settle(step + 1, given, KNOWN)[0]
        torch.testing.assert_close(values, expected, **EXACT)
    # A sweep puts a group with two errors at their weighted mean.
    torch.testing.assert_close(errors["a:forward"], -0.3 * errors["a:backward"], **EXACT)
    squares = (e.precision * errors[e.label].square().sum(1) for e in net.topology.errors.values())
    torch.testing.assert_close(sum(squares) / 2, result.energy, **EXACT)


def test_a_recording_ends_where_the_solver_stops():
    net = network(TWO_WAY)
    given = data(net, names=["x"])
    result = net.infer(given, tolerance=1e-3, record=True)
    assert 0 < result.steps < 100
    assert_recording(result, Oracle(net))
    torch.testing.assert_close(result.values, net.infer(given, tolerance=1e-3).values, **EXACT)
    assert result.recording["a"].untyped_storage().nbytes() == result.recording["a"].nbytes


def test_a_forward_pass_has_no_error_and_no_step():
    net = network(CHAIN)
    result = net.infer(data(net, names=["x"]), record=True)
    assert torch.equal(result.errors["h.1:forward"], torch.zeros(3, 2, 2).double())
    assert_recording(result, Oracle(net))


def test_errors_outlive_the_lesion_and_the_weights_that_they_came_from():
    net, cut = network(TWO_WAY), network(TWO_WAY)
    cut.set_weight("b", "a", torch.zeros(5, 4))
    with net.lesion("b -> a"):
        result = net.infer(data(net, names=["x"]), steps=3, record=True)
    Trainer(net, **SGD).step(data(net, names=["x", "y"]))
    net.infer(data(net, seed=1, names=["x"]), steps=3, record=True)
    assert_recording(result, Oracle(cut))


@pytest.mark.parametrize("kernels", RUNNERS)
@pytest.mark.parametrize("rule", [{}, {"solver": "epc"}, {"rule": "zil"}])
def test_training_gives_the_errors_from_before_its_update(rule, kernels):
    nets = network(CHAIN, torch.float32), network(CHAIN, torch.float32)
    given, before = data(nets[0], names=["x", "y"]), Oracle(nets[0])
    with running_on(kernels):
        plain = Trainer(nets[0], **SGD | rule).step(given)
        recorded = Trainer(nets[1], **SGD | rule).step(given, record=True)
    close = {"rtol": 1e-5, "atol": 1e-5}
    torch.testing.assert_close(flat(plain.errors), errors_at(before, plain.values), **close)
    assert_recording(recorded, before, **close)
    Oracle(nets[0]).assert_parameters_of(nets[1], **close)


def test_training_keeps_only_the_groups_that_are_read():
    net = network(CHAIN)
    result = Trainer(net, **SGD).step(data(net, names=["x", "y"]), read=["h.last"])
    assert (list(result.values), list(result.errors)) == (["x", "y", "h.2"], ["h.2:forward"])


def test_cpc_records_each_step_under_the_weights_of_that_step():
    net = network(CHAIN)
    first = Oracle(net)
    result = Trainer(net, **SGD, rule="cpc").step(data(net, names=["x", "y"]), record=True)
    for step, oracle in ((0, first), (3, Oracle(net))):
        values, errors = at_step(result, step)
        torch.testing.assert_close(errors, errors_at(oracle, values), **EXACT)


def test_settled_learning_is_recorded_from_the_settled_state_on():
    net = by_sweeps.network(SHAPES["recurrent"])
    trainer = Trainer(net, **by_sweeps.PLAIN | {"solver": "gd", "steps": 3})
    given = data(net, names=["x", "y"])
    settled, end, _ = by_sweeps.Settling(net).settled_il(trainer, given)
    path = trainer.step(given, record=["a", "y:forward"]).recording
    torch.testing.assert_close([*path["a"][[0, 3]]], [settled["a"], end["a"]], **EXACT)
    torch.testing.assert_close(path["y:forward"][0], given["y"] - settled["y"], **EXACT)


@pytest.mark.parametrize(
    ("record", "names"),
    [
        (False, []),
        ("h.last", ["h.2"]),
        (["h", "h.1", "y:forward"], ["h.1", "h.2", "y:forward"]),
        (("h:forward",), ["h.1:forward", "h.2:forward"]),
    ],
)
def test_only_what_is_named_is_recorded(record, names):
    net = network(CHAIN)
    result = net.infer(data(net, names=["x"]), record=record, read=["y"])
    assert (list(result.recording), list(result.errors)) == (names, ["y:forward"])


@pytest.mark.parametrize(
    ("record", "message"),
    [("y:forwards", "mean 'y:forward'"), (["hh"], "unknown group 'hh'"), (3, "True, or names")],
)
def test_wrong_names_are_refused(record, message):
    net = network(CHAIN)
    with pytest.raises(UsageError, match=message):
        net.infer(data(net, names=["x"]), record=record)


def test_too_large_a_recording_is_refused_before_any_step(monkeypatch):
    net = network(CHAIN)
    given, before = data(net, names=["x", "y"]), Oracle(net)
    monkeypatch.setattr(recording, "usable_memory", lambda: UsableMemory(10**9, 4 * 3 * 4 * 8))
    with pytest.raises(UsageError, match="up to 3 steps of 3 samples needs"):
        Trainer(net, **SGD).step(given, record="h")
    before.assert_parameters_of(net)
    with pytest.raises(UsageError, match="up to 1,000 steps"):
        net.infer(given, record="h.1")
    assert len(net.infer(given, steps=3, record="h.1").recording["h.1"]) == 4


@pytest.mark.cuda
def test_a_gpu_records_what_the_cpu_does():
    def recorded(device):
        net = network(TWO_WAY, torch.float32).to(device)
        given = data(net, names=["x", "y"])
        results = (
            Trainer(net, **SGD).step(given, record=True),
            net.infer(given, steps=3, record=True),
        )
        return [(result.errors, result.recording) for result in results]

    close = {"rtol": 1e-3, "atol": 1e-4, "check_device": False}
    torch.testing.assert_close(recorded("cuda"), recorded("cpu"), **close)
