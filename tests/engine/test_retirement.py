"""Samples that have converged cost no more steps, and nothing else changes."""

from contextlib import nullcontext

import pytest
import torch

from pcgraph import DataError, DivergenceError, Network, UsageError, parse
from pcgraph.plan import ops, runners
from pcgraph.solvers import retirement
from pcgraph.solvers.inference import infer
from tests.engine.by_autograd import Reference, random_values, with_random_biases
from tests.plan.watching import RUNNERS, needs_native, running_on

BATCH = 259
LAYERS = "sensory x[64], y[3]\nlayers h[9] * 2 (activation=tanh)\nbidirectional x -> h -> y"
PICTURES = """
    sensory x[8, 8], y[3]
    neurons h[4, 4, 2] (activation=tanh), k[2, 2, 2] (top_k=0.5)
    x -> h -> k (connect=conv, kernel=3, pool=max)
    h -> x (connect=conv, kernel=4, stride=2, error=backward)
    k -> y
"""


@pytest.fixture
def sample_steps(monkeypatch):
    """The size of the batch at each step that is taken."""
    sizes, run = [], runners.Runner.run

    def counted(runner, index, times, inputs):
        reports = run(runner, index, times, inputs)
        if "stop" in reports:
            sizes.extend([len(reports["stop"])] * times)
        return reports

    monkeypatch.setattr(runners.Runner, "run", counted)
    return sizes


def ask(text, dtype, **settings):
    """Most samples are wholly known, so they converge sooner than the rest."""
    net = with_random_biases(Network(parse(text), dtype=dtype))
    x = random_values(net.topology, BATCH, names=["x"])["x"].float().flatten(1)
    known = x > torch.linspace(-4, 0.5, BATCH)[torch.arange(BATCH) * 100 % BATCH, None]
    result = infer(net, {"x": x}, known={"x": known}, **{"tolerance": 1e-3} | settings)
    answers = {"energy": result.energy, "converged": result.converged, "y": result.prediction("y")}
    return result.values | answers


# PyTorch's rounding depends on the batch's size, so its runner is compared in float64.
@pytest.mark.parametrize("dtype", [pytest.param(torch.float32, marks=needs_native), torch.float64])
@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (LAYERS, {"solver": "cg"}),
        (LAYERS, {"solver": "gd"}),
        (LAYERS, {"solver": "epc"}),
        (LAYERS, {"solver": "sweep", "tolerance": 1e-4, "steps": 40}),
        (PICTURES, {"solver": "cg"}),
    ],
)
def test_retiring_saves_steps_and_changes_no_answer(
    dtype, text, settings, sample_steps, monkeypatch
):
    with running_on("native") if dtype == torch.float32 else nullcontext():
        monkeypatch.setattr(retirement, "_SMALLEST_STEP", 0)
        retired = ask(text, dtype, **settings)
        sizes = list(sample_steps)
        monkeypatch.setattr(retirement, "_SMALLEST_STEP", float("inf"))
        plain = ask(text, dtype, **settings)
    assert set(sample_steps[len(sizes) :]) == {BATCH}
    assert sizes == sorted(sizes, reverse=True)
    assert len(set(sizes)) > 2
    assert sum(sizes) < 0.85 * BATCH * len(sizes)
    torch.testing.assert_close(retired, plain)


def test_the_energy_that_the_solver_carries_is_that_of_the_answer(sample_steps, monkeypatch):
    monkeypatch.setattr(retirement, "_SMALLEST_STEP", 0)
    net = with_random_biases(Network(parse(LAYERS), dtype=torch.float64))
    x = random_values(net.topology, BATCH, names=["x"])["x"]
    result = infer(net, {"x": x}, known={"x": x > -1}, tolerance=1e-3)
    torch.testing.assert_close(result.energy, Reference(net).energy(result.values).detach())
    assert result.converged.all()
    assert sample_steps[-1] < BATCH
    assert result.steps == len(sample_steps)


@pytest.mark.parametrize("solver", ["cg", "sweep"])
def test_without_diagnostics_an_edge_that_only_the_energy_reads_is_left_out(solver):
    net, products, answers = Network(parse(LAYERS)), {}, []
    x = random_values(net.topology, 2, names=["x"])
    for diagnostics in (True, False):
        with running_on("torch") as ran:
            result = infer(net, x, solver=solver, read=["y"], diagnostics=diagnostics)
        products[diagnostics] = [n for n in ran if n.op is ops.PRODUCT and n.size == 64]
        answers.append(result.prediction("y"))
    assert products[True]
    assert bool(products[False]) == (solver == "cg")  # whose gradient needs it
    torch.testing.assert_close(*answers)
    with pytest.raises(UsageError, match="diagnostics=False"):
        _ = result.energy


def test_without_diagnostics_what_is_not_finite_is_still_refused():
    net = Network(parse(LAYERS.replace("tanh", "identity")))
    with pytest.raises(DataError, match="given nan"):
        infer(net, {"x": torch.full((1, 64), torch.nan)}, solver="sweep", diagnostics=False)
    with pytest.raises(DivergenceError, match="lower step_size"):
        infer(net, {"x": torch.ones(1, 64)}, solver="gd", steps=99, step_size=99, diagnostics=False)


@pytest.mark.parametrize("kernels", RUNNERS)
@pytest.mark.parametrize("loss", ["squared", "cross_entropy"])
def test_a_sweep_predicts_only_the_unknown_stretch(kernels, loss):
    net = with_random_biases(Network(parse(f"{LAYERS}\nerror backward of x (loss={loss})")))
    x = random_values(net.topology, 3, names=["x"])["x"]
    known = (torch.arange(64) < 32).repeat(3, 1)
    with running_on(kernels) as ran:
        alike = infer(net, {"x": x[:2]}, known={"x": known[:2]}, solver="sweep", steps=9)
    outputs = {n.detail.outputs for n in ran if n.op is ops.PRODUCT and n.size == 64}
    assert (range(32, 64) in outputs) or loss != "squared"
    known[2, 0] = False  # with masks that differ, there is no stretch
    mixed = infer(net, {"x": x}, known={"x": known}, solver="sweep", steps=9)
    torch.testing.assert_close(alike.values["x"], mixed.values["x"][:2])
    torch.testing.assert_close(alike.prediction("x"), mixed.prediction("x")[:2])
