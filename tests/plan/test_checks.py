"""Whatever is done to a tensor, a run gives the right numbers or a UsageError."""

import gc
from contextlib import contextmanager

import pytest
import torch

from pcgraph import UsageError
from pcgraph.plan.nodes import given, stored
from pcgraph.plan.products import Rows, call, product, sparse_product, take
from pcgraph.plan.program import assemble
from pcgraph.plan.runners import Plans, Runner
from tests.plan.watching import RUNNERS, runner_for, running_on

pytestmark = pytest.mark.parametrize("kernels", RUNNERS)
X = torch.arange(12.0).view(3, 4) / 7


@pytest.fixture(autouse=True)
def _chosen_kernels(kernels, monkeypatch):
    monkeypatch.setenv("PCGRAPH_KERNELS", "torch" if kernels == "torch" else "auto")


def parameter():
    return torch.nn.Parameter(torch.arange(16.0).view(4, 4) / 3)


def times(weight):
    return product(stored(weight), (4, 4), given("x", 4))


def replace(data):
    return lambda weight: setattr(weight, "data", data(weight.data))


HARMLESS = {
    "new data": replace(lambda data: data + 1),
    "moved to shared memory": lambda weight: weight.share_memory_().data.add_(1),
    "storage grown": lambda weight: weight.data.resize_(100_000)[:16].add_(1),
}
REFUSED = {
    "not contiguous": replace(lambda data: data.T),
    "is not contiguous": replace(lambda data: data[:1].expand(4, 4)),
    "float64": replace(torch.Tensor.double),
    "int32": lambda weight: replace(lambda data: data.view(torch.int32))(
        weight.requires_grad_(False)
    ),
    "shape": replace(lambda data: data[:2]),
    r"\[2, 8\]": replace(lambda data: data.view(2, 8)),
    "freed": lambda weight: weight.untyped_storage().resize_(0),
    "meta": lambda w: torch.utils.swap_tensors(w, torch.nn.Parameter(torch.empty(4, 4).to("meta"))),
}


@pytest.mark.parametrize("change", HARMLESS)
def test_a_weight_that_moves_is_followed(kernels, change):
    with running_on(kernels):
        run = runner_for(times(weight := parameter()), 3)
        run(x=X)
        HARMLESS[change](weight)
        torch.testing.assert_close(run(x=X), X @ (parameter().data + 1).T)


@pytest.mark.parametrize("message", REFUSED)
def test_an_unfit_weight_is_refused_before_and_after_planning(kernels, message):
    weight = parameter()
    run = runner_for(times(weight), 3)
    REFUSED[message](weight)
    for attempt in (run, run, lambda x: runner_for(times(weight), 3)(x=x)):
        with pytest.raises(UsageError, match=message):
            attempt(x=X)


def test_operands_of_the_wrong_size_are_refused(kernels):
    x, short = given("x", 4), stored(torch.ones(3))
    for build in (
        lambda: x + short,
        lambda: x + stored(torch.ones(0)),
        lambda: product(short, (4, 4), x, rounded=True, rows=range(2)),
        lambda: product(stored(torch.ones(20)), (4, 5), x),
        lambda: sparse_product(short, ring(), x),
        lambda: assemble({}, {short: stored(torch.ones(4)) * 2.0}),
    ):
        with pytest.raises(UsageError, match="numbers where it needs"):
            build()


def test_a_plan_keeps_its_tensors_alive(kernels):
    with running_on(kernels):
        run = runner_for(times(parameter()), 3)
        gc.collect()
        _litter = [torch.full((16,), torch.nan) for _ in range(100)]
        torch.testing.assert_close(run(x=X), X @ parameter().data.T)


def ring():
    starts, columns = torch.arange(5), torch.tensor([1, 2, 3, 0])
    return Rows((4, 4), starts.int(), columns.int())


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rows, order: rows.columns.add_(1),
        lambda rows, order: rows.columns.sub_(1),
        lambda rows, order: rows.starts.mul_(2),
        lambda rows, order: rows.starts.copy_(rows.starts.flip(0)),
        lambda rows, order: rows.starts.resize_(3),
        lambda rows, order: replace(torch.Tensor.long)(rows.columns),
        lambda rows, order: order.add_(1),
    ],
)
def test_bad_indices_are_refused(kernels, spoil):
    rows, order = ring(), torch.tensor([3, 2, 1, 0]).int()
    node = sparse_product(take(stored(torch.arange(4.0)), order), rows, given("x", 4))
    with running_on(kernels):
        run = runner_for(node, 3)
        torch.testing.assert_close(run(x=X), X.roll(-1, 1) * order)
    spoil(rows, order)
    for attempt in (run, lambda x: runner_for(node, 3)(x=x)):
        with pytest.raises(UsageError, match=r"sparse edge|buffer"):
            attempt(x=X)


@pytest.mark.parametrize("source", ["input", "call", "shared call"])
def test_inputs_and_results_of_calls_are_converted_or_refused(kernels, source):
    def through(x):
        if source == "input":
            return runner_for(given("x", 4) * 2.0, 3)(x=x)
        batched = source == "call"
        result = call(lambda _: x, 0.0, size=4 if batched else 12, batched=batched)
        return runner_for(result * 2.0, 3 if batched else 1)().reshape(3, 4)

    with running_on(kernels):
        for x in (X.double(), X.T.contiguous().T, X[0].expand(3, 4), X.clone().requires_grad_()):
            torch.testing.assert_close(through(x), 2 * x.detach().float())
    for x, message in ((X[:2], "shape"), (X[0, 0], "shape"), (X.to("meta"), "meta")):
        with pytest.raises(UsageError, match=message):
            through(x)


@contextmanager
def default_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "mode",
    [
        torch.inference_mode,
        lambda: torch.autocast("cpu"),
        lambda: torch.device("meta"),
        default_float64,
    ],
)
@pytest.mark.parametrize("planned_inside", [True, False])
def test_torch_modes_change_nothing(kernels, mode, planned_inside):
    matrix, plans = parameter().data, Plans()

    def build():
        own = call(
            lambda x, w: x @ w.view(4, 4), times(matrix), stored(matrix), size=4, batched=True
        )
        following = call(torch.clone, leaf := stored(count), size=1, batched=False) + 1.0
        return Runner(assemble({"y": own}, {leaf: following}), 3, X)

    def run():
        return plans.get(None, None, build).run(0, 1, {"x": X})["y"]

    with running_on(kernels):
        with mode():
            count = X.new_zeros(1)
        found = [] if planned_inside else [run()]
        with mode():
            found.append(run())
        found.append(run())
    torch.testing.assert_close(found, [X @ matrix.T @ matrix] * len(found))
    assert count.item() == len(found)
