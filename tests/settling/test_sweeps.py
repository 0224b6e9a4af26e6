"""The solver `sweep` against its definition."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings

from pcgraph import Network, parse
from pcgraph.errors import DivergenceError
from pcgraph.plan import ops
from pcgraph.strategies import topologies
from tests.methods.oracle import EXACT, data
from tests.plan.watching import ROUNDING_RUNNERS, RUNNERS, running_on
from tests.settling.by_sweeps import Settling, assert_values, flags, network, with_nan
from tests.settling.shapes import SHAPES, WIDE


def swept(net, values, known=None, steps=3, tolerance=1e-30, **more):
    values = with_nan(values, known or {})
    return net.infer(values, known=known, solver="sweep", steps=steps, tolerance=tolerance, **more)


def cue(net, batch=3):
    values = data(net, batch, names=["x"])
    return values, flags(values)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_step_is_a_sweep_and_the_answer_is_one_more(shape):
    net = network(SHAPES[shape])
    values, known = cue(net)
    assert_values(swept(net, values, known), Settling(net).settle(4, values, known)[0])


@settings(max_examples=15)
@given(topologies(min_hidden=1, max_hidden=3))
def test_random_topologies(topology):
    net = network(topology.to_pct())
    values, known = cue(net)
    assert_values(swept(net, values, known), Settling(net).settle(4, values, known)[0])


@pytest.mark.parametrize("steps", [0, 1, 7])
@pytest.mark.parametrize("clamped", ["x", "y", "b", "x y"])
def test_any_groups_can_be_clamped(clamped, steps):
    net = network(SHAPES["two errors"])
    values = data(net, names=clamped.split())
    result = swept(net, values, steps=steps)
    assert_values(result, Settling(net).settle(steps + 1, values, {})[0])
    assert result.steps == steps or result.converged.all()


def test_the_order_is_the_one_that_was_written():
    net = network(SHAPES["assembly"], order=["b", "a"])
    values, known = cue(net)
    assert_values(swept(net, values, known), Settling(net).settle(4, values, known)[0])


def test_a_group_with_only_a_prior_comes_to_rest_wherever_the_order_has_it():
    text = "sensory x[3]\nneurons a[4], z[2] (prior=learned)\nz -> a -> x\nx -> a"
    net = network(text, order=["a", "z"])
    values, start = data(net, names=["x"]), data(net, names=["z"])
    assert_values(swept(net, values, start=start), Settling(net).settle(4, values, {}, start)[0])


def test_start_values_replace_the_zeros_and_the_fills():
    net = network(SHAPES["assembly"])
    (values, known), start = cue(net), data(net, seed=1)
    result = swept(net, values, known, start=start)
    assert_values(result, Settling(net).settle(4, values, known, start)[0])


def test_a_guess_is_kept_within_its_range():
    net = network("sensory x[4] (range=[0.1, 0.2])\nneurons a[3] (activation=tanh)\nx <-> a")
    values, known = cue(net)
    expected, _ = Settling(net).settle(4, values, known)
    assert expected["x"][~known["x"]].min() < 0.1 < 0.2 < expected["x"][~known["x"]].max()
    assert_values(swept(net, values, known), expected)


def test_a_linear_loop_settles_where_its_equations_hold():
    text = (
        "sensory x[6] (range=[-99, 99])\nneurons a[5] (activation=identity)\nx <-> a\nrecurrent a"
    )
    net, random = network(text), np.random.default_rng(0)
    up, down = random.normal(0, 0.2, (5, 6)), random.normal(0, 0.2, (6, 5))
    loop = random.normal(0, 0.2, (5, 5)) * (1 - np.eye(5))
    for *ends, weight in [("x", "a", up), ("a", "x", down), ("a", "a", loop)]:
        net.set_weight(*ends, weight)
    bias_a, bias_x, fill = net.get_bias("a").numpy(), net.get_bias("x").numpy(), net.fill.numpy()
    x, known = random.normal(size=6), np.arange(6) % 2 == 0

    # x sends `constant + gain * (down a + bias_x)`, and `a = up sent + loop a + bias_a`.
    constant, gain = np.where(known, x, 0.4 * fill), 0.6 * ~known
    matrix = np.eye(5) - loop - up @ (gain[:, None] * down)
    a = np.linalg.solve(matrix, up @ (constant + gain * bias_x) + bias_a)
    result = net.infer({"x": x[None]}, known={"x": known}, steps=500, tolerance=1e-12)
    expected = {"a": a, "x": np.where(known, x, down @ a + bias_x)}
    assert_values(result, {name: torch.from_numpy(v[None]) for name, v in expected.items()})
    assert result.converged.all()
    assert result.steps < 100


def halving():
    """`a = x + a / 2`, so the k-th sweep changes `a` by `x / 2^(k-1)`."""
    text = "sensory x[1]\nneurons a[1] (activation=identity)\nx -> a\na -> a (self_loops=true)"
    net = Network(parse(f"{text}\ntrain (settle=2)"), dtype=torch.float64)
    net.set_weight("x", "a", [[1.0]])
    net.set_weight("a", "a", [[0.5]])
    return net


@pytest.mark.parametrize(("steps", "converged"), [(5, False), (6, True), (50, True)])
def test_it_stops_once_a_sweep_changes_less_than_the_tolerance(steps, converged):
    # Sweep k changes `a` by 1 / (2^k - 1) of its value, so the seventh is the first below 0.01.
    result = swept(halving(), {"x": torch.tensor([[3.0]])}, steps=steps, tolerance=0.01)
    assert result.converged.tolist() == [converged]
    assert result.values["a"].item() == pytest.approx(6 * (1 - 0.5 ** (min(steps, 6) + 1)))
    assert result.steps < 20


def test_a_loop_that_grows_is_reported():
    net = halving()
    net.set_weight("a", "a", [[4.0]])
    assert not swept(net, {"x": torch.ones(1, 1)}, steps=10, tolerance=0.01).converged.any()
    with pytest.raises(DivergenceError, match="scale the data or the weights down"):
        swept(net, {"x": torch.ones(1, 1)}, steps=100, tolerance=0.01)


def test_without_a_cycle_one_sweep_is_the_answer():
    net = network("sensory x[4], y[2]\nneurons a[3]\nx -> a -> y")
    values = data(net, names=["x"])
    result = swept(net, values, steps=9)
    assert_values(result, Settling(net).settle(1, values, {})[0])
    assert (result.steps, result.converged.all()) == (0, True)


def test_an_answer_depends_neither_on_its_batch_nor_on_what_unknown_entries_hold():
    net = network(SHAPES["assembly"])
    values, known = cue(net, batch=6)
    together = swept(net, values, known, steps=60, tolerance=1e-3)
    steps = set()
    for row in range(6):
        mask = known["x"][[row]]
        x = values["x"][[row]].where(mask, 1e6)
        alone = net.infer({"x": x}, known={"x": mask}, solver="sweep", steps=60, tolerance=1e-3)
        assert_values(alone, {name: v[[row]] for name, v in together.values.items()})
        steps.add(alone.steps)
    assert len(steps) > 1


def test_a_trace_has_the_energies_of_each_sweep():
    net = network(SHAPES["two errors"])
    (values, known), oracle = cue(net), Settling(net)
    result = swept(net, values, known, trace=True)
    assert_values(result, oracle.settle(4, values, known)[0])
    for key, error in net.topology.errors.items():
        states = (oracle.settle(sweeps, values, known) for sweeps in (1, 2, 3, 4))
        errors = torch.stack([x[key[0]] - oracle.predicted(key, x, sent) for x, sent in states])
        expected = (errors**2).sum(2).mean(1) * error.precision / 2
        torch.testing.assert_close(result.trace[error.label], expected, **EXACT)
    torch.testing.assert_close(result.energy.mean(), sum(t[-1] for t in result.trace.values()))


def sweep_with_a_stretch(tolerance, **options):
    net = network(WIDE, dtype=torch.float32, **options)
    values, known = data(net, 5, names=["x"]), {"x": torch.arange(80) < 50}
    expected, _ = Settling(net).settle(9, values, known)
    assert_values(swept(net, values, known, steps=8), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kernels", RUNNERS)
@pytest.mark.parametrize("backend", ["dense", "sparse"])
def test_the_fast_paths_agree(kernels, backend):
    with running_on(kernels) as ran:
        sweep_with_a_stretch(1e-4, backend=backend)
    assert any(node.op is ops.SPARSE_PRODUCT for node in ran) == (backend == "sparse")
    if backend == "dense":  # a product with only the 30 unknown neurons of x
        assert any(node.op is ops.PRODUCT and range(50, 80) in node.detail for node in ran)


@pytest.mark.parametrize("kernels", ROUNDING_RUNNERS)
def test_bfloat16_agrees(kernels):
    with running_on(kernels, rounded=True):
        sweep_with_a_stretch(3e-2, products="bfloat16")
