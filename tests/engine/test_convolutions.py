"""An edge's three products against autograd in float64, on each way of computing them."""

import pytest
import torch
from torch.nn import functional

from pcgraph import Network, parse
from pcgraph.plan import ops, runners
from pcgraph.plan.nodes import given, sample_weight, stored
from pcgraph.plan.program import assemble
from pcgraph.plan.runners.native import convolution
from pcgraph.plan.runners.processor import Processor, this_processor
from tests.plan.watching import needs_bfloat16, needs_native, running_on, threads

EDGES = {
    "Winograd, pooled with a row left over": ([7, 6, 8], [3, 3, 10], "pool=max"),
    "Winograd without padding": ([5, 7, 9], [3, 5, 8], "padding=0"),
    "one channel": ([6, 6, 1], [2, 3, 5], "pool=max, pool_size=[3, 2]"),
    "strided": ([9, 8, 3], [4, 3, 4], "kernel=[4, 2], stride=[2, 3], padding=[1, 0]"),
    "averaged": ([7, 9, 8], [3, 2, 2], "stride=[1, 2], pool=average"),
}


def assert_products(name, batch, *, rounded=False):
    """Gives the runner's kernels."""
    fine, coarse, options = EDGES[name]
    net = Network(parse(f"sensory x{fine}, y{coarse}\nx -> y (connect=conv, init=he, {options})"))
    [edge], random = net.predictors.values(), torch.Generator().manual_seed(0)
    first, change, errors = (torch.randn(batch, *s, generator=random) for s in (fine, fine, coarse))
    x, way = first + change * 1e-3, edge.geometry

    exact, kernel = x.double().requires_grad_(), edge.get_weight().double().requires_grad_()
    images = functional.conv2d(exact.permute(0, 3, 1, 2), kernel, None, way.stride, way.padding)
    pool = functional.avg_pool2d if edge.linear else functional.max_pool2d
    mu = pool(images, way.pool_size).permute(0, 2, 3, 1)
    by_x, by_kernel = torch.autograd.grad(mu, (exact, kernel), errors.double())
    expected = [mu, by_x, by_kernel.permute(0, 2, 3, 1).expand(batch, -1, -1, -1, -1) / batch]

    inputs = {"x": x.flatten(1), "first": first.flatten(1), "errors": errors.flatten(1)}
    f, anchor, dE_dmu = (given(key, rows.shape[1]) for key, rows in inputs.items())
    edge = edge.in_bfloat16().around((anchor,)) if rounded else edge
    operands = (stored(edge.weight.data),), (f,)
    products = [
        edge.predict(*operands),
        edge.by_activity(*operands, dE_dmu, 0),
        edge.by_weight(*operands, dE_dmu * sample_weight(), 0),
    ]
    runner = runners.Runner(assemble(dict(enumerate(products))), batch, net.like)
    runner.run(0, 1, {key: -rows for key, rows in inputs.items()})  # must leave nothing behind
    reports = runner.run(0, 1, inputs)
    misses = [reports[n].dist(y.flatten(1)) / y.norm() for n, y in enumerate(expected)]
    if rounded:
        assert 1e-4 < misses[1] < 0.02
        assert max(misses) < 0.02
        assert edge.linear or misses[0] < 2e-5  # only the change from the anchor is rounded
    else:
        assert max(misses) < 1e-6
    return runner.kernels


@needs_native
@pytest.mark.parametrize("name", EDGES)
def test_in_panels(name):
    with running_on("native"), threads(2):
        assert not assert_products(name, 101)._in_torch


@needs_native
@pytest.mark.parametrize("lanes", [4, 8])
def test_in_narrower_vectors(lanes, monkeypatch):
    if lanes >= this_processor().lanes:
        pytest.skip("this processor's vectors are no wider")
    monkeypatch.setattr(runners, "this_processor", lambda: Processor(lanes, has_bfloat16=False))
    with running_on("native"), threads(1):
        assert not assert_products("Winograd, pooled with a row left over", 30)._in_torch


@needs_native
@pytest.mark.parametrize("name", ["Winograd, pooled with a row left over", "strided"])
def test_a_small_batch_is_left_to_pytorch(name):
    with running_on("native"), threads(2):
        assert ops.CONVOLVE in {node.op for node in assert_products(name, 1)._in_torch}


@needs_native
def test_a_large_kernel_is_left_to_pytorch_and_its_pooling_is_not(monkeypatch):
    monkeypatch.setattr(convolution, "_LARGEST_PATCH", 6)
    with running_on("native"), threads(2):
        left = {node.op for node in assert_products("one channel", 101)._in_torch}
    assert left == {ops.FILTERS, ops.CONVOLVE, ops.CORRELATE}


@pytest.mark.parametrize("name", EDGES)
def test_on_pytorch(name):
    with running_on("torch"):
        assert_products(name, 3)


@needs_bfloat16
@pytest.mark.parametrize("kernels", ["native", "torch"])
@pytest.mark.parametrize("name", ["Winograd, pooled with a row left over", "averaged"])
def test_in_bfloat16(name, kernels):
    with running_on(kernels), threads(2):
        assert_products(name, 101, rounded=True)
