"""The kernels for a batch of one, against NumPy and against the same sample among others."""

import numpy as np
import pytest
import torch

from pcgraph import Network, parse
from pcgraph.plan import ops, runners
from pcgraph.plan.nodes import given, node_for, stored, sum_neurons
from pcgraph.plan.products import product
from pcgraph.plan.runners.native import one_sample
from pcgraph.plan.runners.processor import Processor, this_processor
from tests.engine.test_kernels import assert_agrees, odd_net
from tests.plan.watching import needs_native, runner_for, running_on, threads

pytestmark = needs_native


@pytest.fixture(autouse=True)
def on_these_kernels(monkeypatch):
    made, make = [], one_sample.OneSample.__init__
    monkeypatch.setattr(one_sample.OneSample, "__init__", lambda *x: made.append(1) or make(*x))
    with running_on("native"), threads(3):
        yield
    assert made


@pytest.fixture(params=sorted({4, this_processor().lanes}))
def lanes(request, monkeypatch):
    processor = Processor(request.param, has_bfloat16=False)
    monkeypatch.setattr(runners, "this_processor", lambda: processor)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_product(transposed, lanes):
    random = np.random.default_rng(0)
    for shape, rows, columns in (
        ((1, 1), range(1), range(1)),
        ((16, 32), range(16), range(32)),
        ((37, 5), range(37), range(5)),
        ((401, 333), range(401), range(333)),
        ((401, 333), range(7, 390), range(21, 300)),
    ):
        w, x = random.normal(size=shape), random.normal(size=(1, shape[not transposed]))
        used = w * np.outer(np.isin(range(shape[0]), rows), np.isin(range(shape[1]), columns))
        part = {"transposed": transposed, "rows": rows, "columns": columns}
        y = product(stored(torch.tensor(w).float()), shape, given("x", x.size), **part)
        found = runner_for(y, 1)(x=torch.tensor(x).float())
        np.testing.assert_allclose(found, x @ (used if transposed else used.T), atol=1e-4)


def test_a_reduction_leaves_out_the_lanes_past_the_end(lanes):
    for size in (3, 16, 21, 70_001):
        x, values = given("x", size), np.random.default_rng(size).uniform(1, 2, (1, size))
        y = sum_neurons(1.0 / x, size) / size + node_for(ops.MAX_NEURONS, x * -1.0)
        found = runner_for(y, 1)(x=torch.tensor(values).float())
        assert found.item() == pytest.approx((1 / values).mean() - values.min(), abs=1e-5)


@pytest.mark.parametrize(("rule", "backend"), [("il", "sparse"), ("cpc", "dense")])
def test_training_and_a_query(rule, backend):
    assert_agrees(odd_net((301, 230, 19, 3), 0.1), 1, rule, 4, backend=backend)


def test_an_item_gets_the_answer_that_it_gets_in_a_batch():
    text = """
        sensory x[6, 6, 1]
        sensory y[3]
        error forward of y (loss=cross_entropy)
        neurons h[3, 3, 2] (activation=tanh)
        x -> h (connect=conv, pool=max)
        h -> y
    """
    net, x = Network(parse(text)), torch.linspace(0, 9, 72).sin().view(2, 6, 6, 1)
    both = {"x": x, "y": torch.eye(3)[:2]}
    alone, batch = net.infer({n: x[:1] for n, x in both.items()}), net.infer(both)
    torch.testing.assert_close(alone.values["h"], batch.values["h"][:1], atol=1e-3, rtol=0)
    torch.testing.assert_close(alone.energy, batch.energy[:1])
