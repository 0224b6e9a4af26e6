"""The code for a GPU, on a CPU that passes for one."""

from functools import cache

import numpy as np
import pytest
import torch
from scipy import stats

from pcgraph import Network, Trainer, parse
from pcgraph.data import Encoding, as_source
from pcgraph.experiment import devices
from pcgraph.learning.batching import Batches
from tests.plan import gpu

# Dense, convolutional and sparse edges, and each function that is a call of Python.
CHAIN = """
    sensory x[4, 4, 1], y[3]
    neurons c[2, 2, 2] (activation=gelu), h[12] (activation=tanh, top_k=0.5)
    x -> c (connect=conv, kernel=3, pool=max)
    c -> h (density=0.25)
    h -> y
"""
CYCLE = CHAIN + "h -> h\nh -> x"
TOP_DOWN = "sensory x[4, 4, 1], y[3]\nneurons h[5]\ny -> h -> x"
BATCHES = [
    {"x": x, "y": torch.eye(3)[torch.arange(5) % 3]}
    for x in torch.rand(4, 5, 4, 4, 1, generator=torch.Generator().manual_seed(0))
]
TRAINING = {
    "il": (CHAIN, {"rule": "il", "steps": 6}),
    "il by epc": (CHAIN, {"rule": "il", "solver": "epc", "steps": 3}),
    "centred": (CHAIN, {"rule": "il", "steps": 2, "nudge": 0.5, "centred": True}),
    "cpc": (CHAIN, {"rule": "cpc", "steps": 6}),
    "zil": (CHAIN, {"rule": "zil"}),
    "backprop": (CHAIN, {"rule": "backprop"}),
    "contrastive": (TOP_DOWN, {"rule": "contrastive", "steps": 4}),
    "settled": (CYCLE, {"settle": 4, "hide": 0.5}),
}


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-9)


def network(text):
    return Network(parse(text), dtype=torch.float64)


def trained(name):
    """The weights and energies after four batches, and the waits of the last."""
    text, settings = TRAINING[name]
    trainer = Trainer(net := network(text), eps=1e-3, **settings)
    results = [trainer.step(batch) for batch in BATCHES[:-1]]
    with gpu.counting_waits() as waits:
        results.append(trainer.step(BATCHES[-1]))
    return [net.tensors(), [result.energy for result in results]], waits


@cache
def trained_on_the_cpu(name):
    return trained(name)[0]


@pytest.mark.parametrize("kernels", ["auto", "cuda-graphs"])
@pytest.mark.parametrize("name", TRAINING)
def test_a_training_batch_waits_once(kernels, name, caplog):
    expected = trained_on_the_cpu(name)
    with gpu.pretending(kernels) as graphs:
        found, waits = trained(name)
    assert_close(found, expected)
    assert len(waits) == 1, waits
    assert any(graph.replays for graph in graphs[3:]) == (kernels == "cuda-graphs")
    assert "plain calls" not in caplog.text


def asked(**settings):
    net = network(CYCLE)
    results = [net.infer({"x": batch["x"]}, **settings) for batch in BATCHES[:-1]]
    with gpu.counting_waits() as waits:
        results.append(net.infer({"x": BATCHES[-1]["x"]}, **settings))
    return [result.values for result in results], results[-1].steps, waits


@pytest.mark.parametrize("kernels", ["auto", "cuda-graphs"])
@pytest.mark.parametrize("solver", ["gd", "cg", "epc", "sweep"])
def test_a_query_reads_its_flag_at_every_fifth_step_or_never(kernels, solver):
    expected, *_ = asked(solver=solver, steps=10)
    with gpu.pretending(kernels) as graphs:
        found, steps, waits = asked(solver=solver, steps=10)
    assert_close(found, expected)
    assert len(waits) <= 1 + (0 if solver == "gd" else -(-steps // 5)), waits
    assert any(graph.replays for graph in graphs[3:]) == (kernels == "cuda-graphs")


def test_langevin_draws_its_noise_on_the_device():
    with gpu.pretending("auto"):
        expected, *_ = asked(solver="langevin", steps=4)
    with gpu.pretending("cuda-graphs") as graphs:
        found, _, waits = asked(solver="langevin", steps=4)
    assert_close(found, expected)
    assert len(waits) == 1, waits
    assert any(graph.replays for graph in graphs[3:])


def test_that_noise_samples_a_gaussian_whatever_the_batch():
    def drawn(count, **settings):
        given = {"x": torch.zeros(count, 1)}
        return net.infer(given, solver="langevin", steps=40, step_size=0.3, **settings).values["a"]

    net = network("sensory x[1]\nneurons a[2], b[1] (activation=identity)\nx -> a -> b\nb -> x")
    for edge in net.topology.edges:
        net.set_weight(edge.source, edge.target, 0 * net.get_weight(edge.source, edge.target))
    with gpu.pretending("auto"):
        whole, part, other = drawn(4000), drawn(10, position=30), drawn(4000, seed=1)
    assert_close(part, whole[30:40])
    columns = torch.cat([whole, other], dim=1).T
    torch.testing.assert_close(columns.cov(), torch.eye(4).double(), atol=0.08, rtol=0)
    assert stats.kstest(columns.flatten(), "norm").pvalue > 0.01


@pytest.mark.parametrize("fault", ["replays nothing", "cannot capture", "captures only the check"])
def test_the_plain_calls_take_over_with_one_notice(fault, caplog):
    expected = trained_on_the_cpu("il")
    with gpu.pretending("cuda-graphs") as graphs, pytest.MonkeyPatch.context() as patch:
        if fault == "replays nothing":
            patch.setattr(gpu.Graph, "replay", lambda _: None)
        else:
            most, capture = 0 if fault == "cannot capture" else 3, torch.cuda.graph
            patch.setattr(
                torch.cuda, "graph", lambda *a, **k: capture(*a, **k) if len(graphs) <= most else 0
            )
        assert_close(trained("il")[0], expected)
    [notice] = (line for line in caplog.messages if "step_size" not in line)
    assert notice.startswith("using PyTorch's plain calls where cuda-graphs fails")


@pytest.mark.parametrize(("count", "stays"), [(50, True), (5000, False)])
def test_the_data_stay_on_a_gpu_that_has_room(count, stays):
    source = as_source((np.random.default_rng(0).random((count, 4, 4, 1)), np.arange(count) % 3))
    encoding = Encoding.fit(source, parse(CHAIN).groups.values())
    expected = [values for values, _ in Batches(source, encoding, 16).epoch(0, 1)]
    with gpu.pretending("auto"):
        found = [values for values, _ in Batches(source, encoding, 16, torch.empty(0)).epoch(0, 1)]
    assert isinstance(found[0]["x"], torch.Tensor) == stays
    for batch, right in zip(found, expected, strict=True):
        assert all(np.array_equal(batch[name], right[name]) for name in "xy")


@pytest.mark.parametrize("card", ["right", "wrong", "unusable"])
def test_auto_takes_a_card_only_if_it_passes_the_check(card, monkeypatch, caplog):
    plain = devices._outcome

    def outcome(device, dtype):
        if device == "cpu" or card == "unusable":
            return plain("meta" if device == "cuda" else device, dtype)
        with gpu.pretending("auto"), pytest.MonkeyPatch.context() as patch:
            if card == "wrong":
                patch.setattr(torch, "lerp", lambda a, b, weight, out=None: out.copy_(b))
            return plain("cpu", dtype)

    monkeypatch.setattr(devices, "_outcome", outcome)
    monkeypatch.setattr(devices, "_passes", cache(devices._passes.__wrapped__))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    picked = [devices.pick_device(each) for each in ("auto", "auto", "cpu")]
    assert picked == ["cuda" if card == "right" else "cpu"] * 2 + ["cpu"]
    assert len(caplog.messages) == (card != "right")
