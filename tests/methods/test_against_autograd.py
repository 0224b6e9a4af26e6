"""Each method, alone and with the others, equals autograd of its energy on both runners."""

import pytest
import torch

import pcgraph
from tests.methods.oracle import EXACT, Oracle, data, network

CHAIN = "sensory x[5]\nlayers h[6] * 2 (activation=tanh{})\nsensory y[4]\nx -> h -> y (init=he)\n"
FEED_FORWARD = {
    "activation after the sum": CHAIN.format("") + "error forward (activation=gelu)",
    "cross-entropy": CHAIN.format("") + "error forward of y (loss=cross_entropy, precision=2)",
    "cross-entropy of rows": CHAIN.format("").replace("y[4]", "y[2, 2, 3]")
    + "error forward of y (loss=cross_entropy, precision=2)",
    "bernoulli": CHAIN.format("") + "error forward of y (loss=bernoulli, precision=0.5)",
    "top-k": CHAIN.format(", top_k=0.5") + "residual h",
    "convolutions": """
        sensory x[9, 8]
        neurons a[4, 4, 3], b[2, 1, 2] (activation=tanh)
        sensory y[4]
        x -> a (connect=conv, pool=max, init=he)
        a -> b (connect=conv, kernel=[3, 2], stride=[1, 2], pool=average, init=he, scale=0.7)
        b -> y
    """,
    "plug-ins": """
        sensory x[5]
        neurons h[6] (activation=silu)
        sensory y[4]
        x -> h -> y (connect=gated, init=he)
        error forward of y (loss=log_cosh, activation=silu, precision=2)
    """,
}
NETS = FEED_FORWARD | {
    "transposed and tied convolutions": """
        sensory x[11, 12, 2], y[2, 2, 3]
        neurons h[5, 5, 2] (activation=tanh)
        bidirectional x -> h (connect=conv, stride=2, padding=0, init=he)
        h <-> y (connect=conv, pool=max, tied=true, init=he)
        h -> h (connect=conv, self_loops=true)
        error backward (precision=0.5)
    """,
    "tied": """
        sensory x[5], y[4]
        neurons h[30] (activation=tanh)
        bidirectional x -> h (tied=true, density=0.15, init=he)
        h -> y
        y -> h (tied=true, scale=0.5)
        error backward (precision=0.5)
    """,
    "all at once": """
        sensory x[4, 4], y[4]
        neurons h[2, 2, 3] (activation=silu, top_k=0.5, prior=learned)
        bidirectional x -> h (connect=conv, stride=2, tied=true, init=he)
        bidirectional h -> y (tied=true, init=he)
        error backward of x (loss=bernoulli, precision=0.3)
        error backward of h (precision=learned)
        error forward of h (precision=learned, activation=tanh)
        error forward of y (loss=cross_entropy)
    """,
}
SGD = {"optimizer": "sgd", "lr": 0.05, "step_size": 0.1}
each_net = pytest.mark.parametrize("name", NETS)


def assert_values(result, expected, **tolerance):
    for name, value in expected.items():
        found = result.values[name].flatten(1).double()
        torch.testing.assert_close(found, value.detach(), **(tolerance or EXACT))


@each_net
def test_descent_with_any_neuron_clamped(name):
    net = network(NETS[name])
    x = data(net)
    known = {
        group: torch.rand(v.shape, generator=torch.manual_seed(1)) > 0.6 for group, v in x.items()
    }

    result = net.infer(x, known=known, start=x, solver="gd", steps=4, step_size=0.1)

    oracle = Oracle(net)
    for _ in range(4):
        x = oracle.moved(x, known, 0.1)
    assert_values(result, x)
    torch.testing.assert_close(result.energy, oracle.energy(x, known).detach(), **EXACT)


@each_net
@pytest.mark.parametrize(
    ("rule", "dtype"), [("il", torch.float64), ("cpc", torch.float64), ("il", torch.float32)]
)
def test_learning(name, rule, dtype):
    net = network(NETS[name], dtype)
    batch, oracle, known = data(net, names="xy"), Oracle(net), {"x": True, "y": True}
    x = pcgraph.Trainer(net, **SGD | {"lr": 0, "steps": 0}, start="random").step(batch).values
    x = {group: value.flatten(1).double() for group, value in x.items()}

    pcgraph.Trainer(net, rule=rule, steps=3, start="random", **SGD).step(batch)

    for _ in range(3):
        moved = oracle.moved(x, known, 0.1)
        if rule == "cpc":
            oracle.learn(x, known, 0.05)
        x = moved
    if rule == "il":
        oracle.learn(x, known, 0.05)
    oracle.assert_parameters_of(
        net, **({} if dtype == torch.float64 else {"atol": 1e-5, "rtol": 1e-5})
    )


def backprop(oracle, batch, lr):
    x = oracle.forward({"x": batch["x"]}) | batch
    oracle.descend(oracle.energies(x, {"y": True})["y", "forward"].mean(), lr)


@pytest.mark.parametrize("name", FEED_FORWARD)
def test_backprop(name):
    net = network(NETS[name])
    batch, oracle = data(net, names="xy"), Oracle(net)
    pcgraph.Trainer(net, rule="backprop", optimizer="sgd", lr=0.05).step(batch)
    backprop(oracle, batch, 0.05)
    oracle.assert_parameters_of(net)


@pytest.mark.parametrize("name", FEED_FORWARD)
def test_epc_descends_on_the_errors(name):
    net = network(NETS[name])
    batch, oracle, known = data(net, names="xy"), Oracle(net), {"y": True}

    result = pcgraph.Trainer(net, solver="epc", steps=3, **SGD).step(batch)

    start = oracle.forward(batch)
    errors = {
        g: torch.zeros_like(v, requires_grad=True) for g, v in start.items() if g not in batch
    }
    for _ in range(3):
        oracle.energy(oracle.forward(batch, errors), known).sum().backward()
        errors = {g: (e - 0.1 * e.grad).detach().requires_grad_() for g, e in errors.items()}
    x = {group: value.detach() for group, value in oracle.forward(batch, errors).items()}
    assert_values(result, x)
    oracle.learn(x, known, 0.05)
    oracle.assert_parameters_of(net)


@pytest.mark.parametrize("name", ["cross-entropy", "activation after the sum"])
@pytest.mark.parametrize(
    ("sign", "centred", "order"), [(1, False, 1), (-1, False, 1), (1, True, 2)]
)
def test_nudging_tends_to_backprop(name, sign, centred, order):
    def distance(nudge):
        net = network(NETS[name])
        batch, oracle = data(net, names="xy"), Oracle(net)
        settings = SGD | {
            "step_size": 0.3,
            "state_momentum": 0.6,
            "nudge": nudge,
            "centred": centred,
        }
        pcgraph.Trainer(net, steps=150, **settings).step(batch)
        backprop(oracle, batch, 0.05)
        found = Oracle(net).parameters
        return sum(a.dist(b).item() for a, b in zip(found, oracle.parameters, strict=True))

    assert distance(sign * 0.001) / distance(sign * 0.01) == pytest.approx(0.1**order, rel=0.2)


def test_nudging_clamps_the_output_a_share_of_the_way_to_its_target():
    net = network(CHAIN.format(""))
    batch, oracle = data(net, names="xy"), Oracle(net)

    pcgraph.Trainer(net, rule="cpc", steps=3, nudge=-0.2, **SGD).step(batch)

    x = {group: value.detach() for group, value in oracle.forward({"x": batch["x"]}).items()}
    for _ in range(3):
        mu = oracle.mu(x, "y").detach()
        x["y"] = mu - 0.2 * (batch["y"] - mu)
        moved = oracle.moved(x, {"x": True, "y": True}, 0.1)
        oracle.learn(x, {}, 0.05 / -0.2)
        x = moved
    oracle.assert_parameters_of(net)


@each_net
def test_printing_saving_and_every_solver(name, tmp_path):
    net = network(NETS[name])
    batch = data(net, names="xy")
    pcgraph.Trainer(net, solver="langevin", lr=0.01).step(batch)
    net.save(tmp_path / "net.safetensors")

    loaded = pcgraph.Network.load(tmp_path / "net.safetensors")

    assert loaded.topology == net.topology
    Oracle(net).assert_parameters_of(loaded)
    first = net.infer(batch, steps=0).energy
    for solver in ("cg", "epc"):
        assert (loaded.infer(batch, solver=solver, steps=15).energy < first).all()
    assert loaded.infer({"y": batch["y"]}, solver="langevin", steps=3).energy.isfinite().all()
