"""A real GPU gives what the CPU gives."""

from functools import cache

import pytest
import torch

import pcgraph
from pcgraph import Network, Trainer, modes, parse
from pcgraph.experiment import devices
from pcgraph.plan import runners
from tests.plan.test_gpu import BATCHES, CYCLE, TRAINING

pytestmark = pytest.mark.cuda
ON_DIGITS = """assemblies bpcn bpcn_carved bpcn_memory conv conv_bidirectional deep generative
    memory mlp pcn recurrent residual san san_sparse"""


@pytest.fixture(params=["torch", "auto"])
def kernels(request, monkeypatch, caplog):
    monkeypatch.setenv("PCGRAPH_KERNELS", request.param.replace("auto", "cuda-graphs"))
    monkeypatch.setattr(runners, "_noticed", set())
    yield
    assert not [each for each in caplog.get_records("call") if "plain calls" in each.message]


def assert_close(found, expected, tolerance=1e-7):
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, check_device=False)


def trained(name, device):
    text, settings = TRAINING[name]
    net = Network(parse(text), dtype=torch.float64, device=device)
    trainer = Trainer(net, eps=1e-3, **settings)
    return [trainer.step(batch).energy for batch in BATCHES * 3], net.tensors()


@pytest.mark.parametrize("name", TRAINING)
def test_each_rule(name, kernels):
    assert_close(trained(name, "cuda"), trained(name, "cpu"))


@pytest.mark.parametrize("name", ["il", "cpc"])
def test_inductor(name, monkeypatch):
    expected = trained(name, "cpu")
    monkeypatch.setenv("PCGRAPH_KERNELS", "inductor")
    assert_close(trained(name, "cuda"), expected)


@pytest.mark.parametrize("solver", ["gd", "cg", "epc", "sweep"])
def test_each_solver(solver, kernels):
    def answers(device):
        net = Network(parse(CYCLE), dtype=torch.float64, device=device)
        return [net.infer({"x": b["x"]}, solver=solver, steps=10).values for b in BATCHES * 2]

    assert_close(answers("cuda"), answers("cpu"))


@cache
def digits():
    train, _ = pcgraph.data.load("mnist-sample")
    return train.take(slice(0, None, len(train) // 64))


@pytest.mark.parametrize("name", ON_DIGITS.split())
def test_a_shipped_topology(name, kernels):
    def outcome(device):
        groups = pcgraph.load(name).groups
        shapes = {"image": (28, 28), "label": (10,)}
        shapes = {n: s for n, s in shapes.items() if n in groups and not groups[n].shape}
        net = Network(pcgraph.load(name, shapes=shapes), dtype=torch.float64, device=device)
        Trainer(net, batch=8, eps=1e-3).fit(digits(), epochs=1)
        x = digits().fields["input"][:4]
        if modes.MODES["complete"].obstacle(net.topology, net.encoding):
            return net.tensors(), net.classify(x)
        return net.tensors(), net.complete(x, keep=0.5, steps=4)

    assert_close(outcome("cuda"), outcome("cpu"), 1e-5)


def test_convolutions_keep_all_of_float32():
    text = "sensory x[16, 16, 64], y[16, 16, 64]\nx -> y (connect=conv)"
    x = torch.rand(32, 16, 16, 64, generator=torch.Generator().manual_seed(0))
    found, exact = (
        Network(parse(text), **options).infer({"x": x}).values["y"].cpu().double()
        for options in ({"device": "cuda"}, {"dtype": torch.float64})
    )
    assert found.dist(exact) < 1e-5 * exact.norm()
    assert torch.backends.cudnn.allow_tf32


def test_auto_takes_the_card():
    assert devices.pick_device("auto") == "cuda"
