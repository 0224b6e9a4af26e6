"""Every fast path gives what the plain one does: PyTorch, dense, float64."""

import math
from importlib.util import find_spec

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcgraph import Network, Trainer, UsageError, parse
from pcgraph.plan import ops, runners
from pcgraph.plan.runners.processor import Processor, this_processor
from pcgraph.strategies import topologies
from tests.engine.by_autograd import ACTIVATIONS, random_values, with_random_biases
from tests.plan import watching
from tests.plan.watching import ROUNDING_RUNNERS, RUNNERS, needs_native, running_on

HAS_TORCH_SPARSE = find_spec("torch_sparse") is not None
BACKENDS = ["auto", "dense", "sparse"] + ["torch-sparse"] * HAS_TORCH_SPARSE
DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()


def outcome(topology, batch, rule, steps, **options):
    """Everything that two training steps and a query give, in float64."""
    net = with_random_biases(Network(topology, **options))
    # A longer step on the weights would be unstable at batch 1, and magnify any rounding.
    trainer = Trainer(net, rule=rule, steps=steps, step_size=0.1, lr=0.003, eps=1.0)
    data = random_values(topology, batch, names=["x", "y"])
    found = {f"energy {i}": trainer.step(data).energy for i in range(2)}
    known = {"x": data["x"] > -0.5}
    result = net.infer({"x": data["x"]}, known=known, solver="gd", steps=steps, step_size=0.1)
    found |= net.tensors() | result.values | {"answer": result.prediction("y")}
    return {name: tensor.double().cpu() for name, tensor in found.items()}


def assert_agrees(topology, batch, rule, steps, tolerance=2e-5, **options):
    plain = outcome(topology, batch, rule, steps, backend="dense", dtype=torch.float64)
    fast = outcome(topology, batch, rule, steps, **options)
    torch.testing.assert_close(fast, plain, rtol=tolerance, atol=tolerance)


def odd_net(sizes, density):
    x, h, k, y = sizes
    return parse(f"""
        sensory x[{x}], y[{y}]
        neurons h[{h}], k[{k}] (activation=tanh)
        bidirectional x -> h -> y
        h <-> k (density={density})
        error backward (precision=0.3)
    """)


rules = st.sampled_from(["il", "cpc"])
odd_nets = st.builds(odd_net, st.tuples(*[st.integers(1, 330)] * 4), st.sampled_from([0.1, 0.7]))
batches = st.sampled_from([1, 7, 17, 33, 70, 131])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=15)
@given(topologies(), rules, st.integers(1, 6))
def test_backends_agree(device, backend, topology, rule, steps):
    options = {"backend": backend, "device": device, "dtype": torch.float64}
    assert_agrees(topology, 3, rule, steps, 1e-9, **options)


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=25)
@given(topologies(), st.sampled_from(BACKENDS), rules, st.integers(1, 6))
def test_float32_on_any_graph(device, topology, backend, rule, steps):
    with running_on("native" if device == "cpu" and this_processor().lanes else "torch"):
        assert_agrees(topology, 5, rule, steps, backend=backend, device=device)


@needs_native
@pytest.mark.parametrize(("lanes", "threads"), [(None, 1), (None, 2), (None, 3), (8, 2), (4, 2)])
@settings(max_examples=8)
@given(odd_nets, batches, rules)
def test_generated_kernels_on_ragged_sizes(lanes, threads, topology, batch, rule):
    processor = Processor(lanes, has_bfloat16=False) if lanes else this_processor()
    with running_on("native"), watching.threads(threads), pytest.MonkeyPatch.context() as patch:
        patch.setattr(runners, "this_processor", lambda: processor)
        assert_agrees(topology, batch, rule, 4)


@pytest.mark.parametrize("kernels", RUNNERS)
@settings(max_examples=12)
@given(
    st.integers(64, 400), st.floats(0, 1), st.floats(0, 1), batches, st.sampled_from(["gd", "epc"])
)
def test_an_unknown_stretch_that_all_samples_share(kernels, size, start, length, batch, solver):
    topology = parse(f"""
        sensory x[{size}] (activation=tanh)
        neurons h[300] (activation=tanh)
        assembly x, h (init=0.05, scale=0.7)
    """)
    known = torch.ones(batch + 1, size, dtype=torch.bool)
    first = int(start * (size - 1))
    known[:, first : first + 1 + int(length * size / 2)] = False
    known[-1] = False  # with this sample in the batch, no stretch is known in all
    x = random_values(topology, batch + 1)["x"].where(known, torch.nan)

    def answer(count, **options):
        net, how = with_random_biases(Network(topology, **options)), {"steps": 5, "step_size": 0.1}
        result = net.infer({"x": x[:count]}, known={"x": known[:count]}, solver=solver, **how)
        found = [*result.values.values(), result.prediction("x"), result.energy]
        return [tensor[:batch].double() for tensor in found]

    plain = answer(batch + 1, dtype=torch.float64)
    with running_on(kernels) as ran:
        torch.testing.assert_close(answer(batch), plain, rtol=2e-5, atol=2e-5)
    products = [node.detail for node in ran if node.op is ops.PRODUCT]
    assert any(len(how.outputs) * len(how.terms) < math.prod(how.shape) for how in products)


@settings(max_examples=5)
@given(odd_nets, batches, rules)
def test_torch_kernels_in_float32(topology, batch, rule):
    with running_on("torch"):
        assert_agrees(topology, batch, rule, 4)


@watching.needs_onednn
def test_large_products_on_onednn():
    with watching.on_onednn():
        assert_agrees(odd_net((301, 211, 130, 9), 0.7), 70, "il", 3)


@pytest.mark.parametrize("kernels", ROUNDING_RUNNERS)
@settings(max_examples=6)
@given(odd_nets, batches, rules)
def test_bfloat16_products(kernels, topology, batch, rule):
    with running_on(kernels, rounded=True):
        assert_agrees(topology, batch, rule, 4, 2e-2, products="bfloat16")


@needs_native
def test_a_processor_without_bfloat16_keeps_float32_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(runners, "this_processor", lambda: Processor(8, has_bfloat16=False))
    job = odd_net((40, 30, 20, 10), 0.7), 7, "il", 4
    with running_on("native", rounded=False):
        found, expected = outcome(*job, products="bfloat16"), outcome(*job)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert "no bfloat16 products" in caplog.text


@pytest.mark.parametrize("kernels", ROUNDING_RUNNERS)
def test_bfloat16_keeps_small_errors_deep_in_a_net(kernels):
    topology = parse("sensory x[50], y[5]\nlayers h[60] * 3 (activation=tanh)\nx -> h -> y")
    data, changes = random_values(topology, 40, names=["x", "y"]), []
    with running_on(kernels, rounded=True):
        for options in ({"dtype": torch.float64}, {"products": "bfloat16"}):
            net = Network(topology, **options)
            before = net.get_weight("x", "h.1").double()
            Trainer(net, optimizer="sgd", lr=100, steps=6, step_size=0.1).step(data)
            changes.append(net.get_weight("x", "h.1").double() - before)
    assert changes[0].dist(changes[1]) < 0.02 * changes[0].norm()


@pytest.mark.parametrize("kernels", RUNNERS)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_in_float32_over_their_whole_range(name, kernels):
    net = Network(parse(f"sensory x[1] (activation={name})\nsensory y[1]\nx -> y"))
    net.set_weight("x", "y", [[1.0]])
    sizes = torch.logspace(-8, 6, 500)
    x = torch.cat([-sizes, torch.zeros(1), sizes])[:, None]
    expected = ACTIVATIONS[name](x.double()).float()
    with running_on(kernels):
        found = net.infer({"x": x}).prediction("y")
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=5e-7)


@pytest.mark.skipif(HAS_TORCH_SPARSE, reason="torch-sparse is installed")
def test_a_missing_backend_says_how_to_install_it():
    with pytest.raises(
        UsageError, match="pip install --no-build-isolation torch-scatter torch-sparse"
    ):
        Network(odd_net((2, 2, 2, 2), 0.7), backend="torch-sparse")
