"""Each rewrite runs on each kind of edge that can gain from it, and changes no answer."""

from contextlib import contextmanager

import pytest
import torch
from torch.nn import functional

from pcgraph import Network, Trainer, parse
from pcgraph.plan import ops
from pcgraph.solvers import inference, relaxation
from pcgraph.solvers.inference import infer
from tests.engine.by_autograd import random_values, with_random_biases
from tests.methods.oracle import EXACT, Oracle
from tests.plan.watching import ROUNDING_RUNNERS, RUNNERS, running_on

FLOAT32 = {"rtol": 1e-4, "atol": 1e-4, "check_dtype": False}
BFLOAT16 = {"rtol": 2e-2, "atol": 2e-2, "check_dtype": False}
DESCENT = {"solver": "gd", "steps": 12, "step_size": 0.1}


def circuit_of(text, **options):
    return with_random_biases(Network(parse(text), **options))


@contextmanager
def recorded():
    """Gives a list of the stages of the relaxations that are planned inside."""
    stages, make = [], relaxation.Runner
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(relaxation, "Runner", lambda s, *a: stages.extend(s) or make(s, *a))
        yield stages


def uses(stages, op):
    return any(node.op is op for stage in stages for node in stage.nodes)


def multiplications_a_step(stages):
    [step] = [stage for stage in stages if stage.repeats]
    dense = (len(n.detail[2]) * len(n.detail[3]) for n in step.nodes if n.op is ops.PRODUCT)
    sparse = (len(n.detail.columns) for n in step.nodes if n.op is ops.SPARSE_PRODUCT)
    return sum(dense) + sum(sparse)


def by_autograd(net, x, known, steps=12):
    oracle = Oracle(net)
    for _ in range(steps):
        x = oracle.moved(x, known, 0.1)
    return x


# In each, a step multiplies 4 times by a matrix between x and h; 2 of these have x as their source.
FROM_X = {
    "dense": "bidirectional x -> h (scale=0.7)",
    "masked": "bidirectional x -> h (density=0.6)",
    "sparse": "bidirectional x -> h (density=0.2)",
    "lending": "x -> h\nh -> x (tied=true)",
    "tied": "h -> x\nx -> h (tied=true, scale=0.7)",
    "tied sparse": "h -> x (density=0.2)\nx -> h (tied=true, density=0.2)",
}


def ask_with_a_stretch(kind, unknown, **options):
    net = circuit_of(f"sensory x[80]\nneurons h[30] (activation=tanh)\n{FROM_X[kind]}", **options)
    x, known = random_values(net.topology, 5), torch.ones(80, dtype=torch.bool)
    known[unknown] = False
    given = {"x": x["x"].where(known, torch.nan)}
    with recorded() as stages:
        found = infer(net, given, known={"x": known}, start=x, **DESCENT).values
    return found, by_autograd(net, x, {"x": known}), multiplications_a_step(stages)


@pytest.mark.parametrize("kernels", RUNNERS)
@pytest.mark.parametrize("kind", FROM_X)
def test_a_stretch_of_unknown_neurons(kind, kernels):
    with running_on(kernels):
        *_, whole = ask_with_a_stretch(kind, slice(0, 80, 79))
        for quarter in (slice(0, 20), slice(26, 44), slice(60, 80)):
            found, expected, work = ask_with_a_stretch(kind, quarter)
            torch.testing.assert_close(found, expected, **FLOAT32)
            assert work == pytest.approx(whole * (2 + 2 / 4) / 4, rel=0.05)


@pytest.mark.parametrize("kernels", ROUNDING_RUNNERS)
@pytest.mark.parametrize("kind", ["dense", "tied"])
def test_a_stretch_in_bfloat16(kind, kernels):
    with running_on(kernels, rounded=True):
        found, expected, work = ask_with_a_stretch(kind, slice(26, 44), products="bfloat16")
    torch.testing.assert_close(found, expected, **BFLOAT16)
    assert work == 2 * 80 * 30 + 2 * 20 * 30


@pytest.mark.parametrize("solver", ["cg", "epc", "langevin"])
def test_a_stretch_under_the_other_solvers(solver, monkeypatch):
    def ask():
        net = circuit_of(f"sensory x[80]\nneurons h[30]\n{FROM_X['tied']}", dtype=torch.float64)
        x, known = random_values(net.topology, 3, names=["x"]), {"x": torch.arange(80) < 40}
        with recorded() as stages:
            values = infer(net, x, known=known, solver=solver, steps=6).values
        return values, multiplications_a_step(stages)

    found, less = ask()
    monkeypatch.setattr(inference, "find_stretches", lambda clamps, inputs: clamps)
    expected, more = ask()
    torch.testing.assert_close(found, expected, **EXACT)
    assert less < 0.8 * more


def test_top_k_has_no_stretch_since_known_neurons_compete_with_free_ones():
    text = "sensory x[80] (top_k=0.3)\nneurons h[30]\nbidirectional x -> h"
    net, known = circuit_of(text, dtype=torch.float64), {"x": torch.arange(80) < 40}
    x = random_values(net.topology, 3)
    found = infer(net, {"x": x["x"]}, known=known, start=x, **DESCENT).values
    torch.testing.assert_close(found, by_autograd(net, x, known), **EXACT)


WIDE = "sensory x[3], y[90]\nneurons h[4], k[3] (activation=tanh)\nx -> h\nx -> k\n"
INTO_Y = {
    "dense": "h -> y (scale=0.7)\nerror forward of y (precision=1.5)",
    "masked": "h -> y (density=0.6)\nx -> y",
    "two": "h -> y (scale=0.7)\nk -> y",
    "tied": "y -> h (error=backward)\nh -> y (tied=true, scale=0.7)\nk -> y",
}
CLAMPS_OF_Y = {"whole": True, "free": False, "partial": torch.arange(90) % 3 > 0}


def ask_with_a_wide_target(edges, clamp, **options):
    net = circuit_of(WIDE + edges, **options)
    x, known = random_values(net.topology, 6), {"x": True, "y": CLAMPS_OF_Y[clamp]}
    given = {name: x[name] for name in known if known[name] is not False}
    masks = {"y": known["y"]} if clamp == "partial" else None
    with recorded() as stages:
        found = infer(net, given, known=masks, start=x, **DESCENT).values
    return found, by_autograd(net, x, known), stages


@pytest.mark.parametrize("kernels", RUNNERS)
@pytest.mark.parametrize(
    ("kind", "clamp"), [(k, c) for k in INTO_Y for c in CLAMPS_OF_Y if k != "tied" or c == "whole"]
)
def test_gram_in_a_query(kind, clamp, kernels):
    with running_on(kernels):
        found, expected, stages = ask_with_a_wide_target(INTO_Y[kind], clamp)
    torch.testing.assert_close(found, expected, **FLOAT32)
    assert uses(stages, ops.GRAM)
    assert multiplications_a_step(stages) < 2 * 90 * 4 / 5


@pytest.mark.parametrize("kernels", ROUNDING_RUNNERS)
@pytest.mark.parametrize(("kind", "clamp"), [("tied", "whole"), ("two", "partial")])
def test_gram_in_bfloat16(kind, clamp, kernels):
    with running_on(kernels, rounded=True):
        found, expected, stages = ask_with_a_wide_target(INTO_Y[kind], clamp, products="bfloat16")
    torch.testing.assert_close(found, expected, **BFLOAT16)
    assert uses(stages, ops.GRAM)


@pytest.mark.parametrize(
    "edges",
    [
        "h -> y (density=0.2)",
        "h -> y\nerror forward of y (activation=tanh)",
        "h -> y\nerror forward of y (precision=learned)",
    ],
)
def test_gram_leaves_alone_what_it_cannot_fold(edges):
    found, expected, stages = ask_with_a_wide_target(edges, "whole", dtype=torch.float64)
    torch.testing.assert_close(found, expected, **EXACT)
    assert not uses(stages, ops.GRAM)


@pytest.mark.parametrize("kind", INTO_Y)
def test_gram_in_training(kind):
    net = circuit_of(WIDE + INTO_Y[kind], dtype=torch.float64)
    oracle, batch = Oracle(net), random_values(net.topology, 6, names=["x", "y"])
    zeros = {name: 0 * value for name, value in random_values(net.topology, 6).items()}
    known = dict.fromkeys(batch, True)
    oracle.learn(by_autograd(net, zeros | batch, known), known, 0.1)
    with recorded() as stages:
        Trainer(net, optimizer="sgd", lr=0.1, start="zeros", **DESCENT).step(batch)
    oracle.assert_parameters_of(net)
    assert uses(stages, ops.GRAM)


@pytest.mark.parametrize("into_leaf", ["", "(density=0.2)", "(connect=conv)"])
@pytest.mark.parametrize("solver", ["cg", "gd"])
def test_leaves_are_not_searched_and_end_where_descent_takes_them(solver, into_leaf):
    text = f"""
        sensory x[3]
        neurons h[4, 4] (activation=tanh, prior=normal)
        neurons leaf[4, 4, 5], tip[7] (activation=tanh)
        h -> x
        h -> leaf {into_leaf}
        leaf -> tip
    """
    net = circuit_of(text, dtype=torch.float64)
    x = random_values(net.topology, 2, names=["x"])
    with recorded() as stages:
        found = infer(net, x, solver=solver, tolerance=1e-14).values
    assert {node.size for node in stages[1].assignments} == {1, 16}
    expected = infer(net, x, solver="gd", steps=400, step_size=0.3, trace=True).values
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5)


def update_of(text, **options):
    net = circuit_of(text, **options)
    before, batch = net.tensors(), random_values(net.topology, 8, names=["x", "y"])
    Trainer(net, optimizer="sgd", lr=10, steps=4, step_size=0.1).step(batch)
    return [(t - before[name]).double() for name, t in net.tensors().items() if "weight" in name]


def assert_updates_in_bfloat16(text):
    exact = update_of(text, dtype=torch.float64)
    for found, expected in zip(update_of(text, products="bfloat16"), exact, strict=True):
        assert 1e-4 < found.dist(expected) / expected.norm() < 0.02


@pytest.mark.parametrize("kernels", ROUNDING_RUNNERS)
@pytest.mark.parametrize("edges", ["h -> y", "y -> h (error=backward)\nh -> y (tied=true)"])
def test_every_dense_product_is_rounded(edges, kernels):
    with running_on(kernels, rounded=True) as ran:
        assert_updates_in_bfloat16(f"sensory x[9], y[7]\nneurons h[8]\nx -> h\n{edges}")
    products = [node for node in ran if node.op in (ops.PRODUCT, ops.OUTER)]
    assert all(arg.op is ops.BFLOAT16 for node in products for arg in node.args)


@pytest.mark.parametrize(
    ("channels", "pool", "rounded"),
    [
        (8, "average", {"conv2d", "conv_transpose2d"}),
        (8, "max", {"conv2d", "conv_transpose2d"}),
        (3, "max", set()),
    ],
)
def test_convolutions_in_bfloat16(channels, pool, rounded, monkeypatch):
    found = set()

    def watch(name):
        function = getattr(functional, name)

        def watched(images, *others):
            found.update([name] if images.dtype == torch.bfloat16 else [])
            return function(images, *others)

        monkeypatch.setattr(functional, name, watched)

    watch("conv2d")
    watch("conv_transpose2d")
    monkeypatch.setenv("PCGRAPH_KERNELS", "torch")
    assert_updates_in_bfloat16(f"""
        sensory x[5], y[2, 2, 8]
        neurons h[4, 4, {channels}] (activation=tanh)
        x -> h
        h -> y (connect=conv, pool={pool}, init=he, lr_scale=1)
    """)
    assert found == rounded
