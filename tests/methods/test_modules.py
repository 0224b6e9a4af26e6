"""Modules, norms and dropout, against autograd of an energy that is written out here."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import pcgraph
from pcgraph import Network, Trainer, parse, register_module
from pcgraph.plan.runners.native.runner import NativeRunner
from pcgraph.plan.runners.processor import this_processor
from tests.plan import gpu


class Gate(nn.Module):
    made = 0

    def __init__(self, sources, target, sharpness=1.0):
        super().__init__()
        Gate.made += 1
        self.left, self.right = (nn.Linear(shape[0], target[0]) for shape in sources)
        self.sharpness = sharpness

    def forward(self, a, b):
        return self.left(a) * self.right(b).mul_(self.sharpness).sigmoid()


def lively(sources, target):
    """Random, lazy, in place, with buffers, and with a layer that is used twice."""
    twice = nn.Linear(6, 6)
    first = nn.ReLU(inplace=True), nn.LazyLinear(6), nn.BatchNorm1d(6), nn.Dropout(0.3)
    return nn.Sequential(*first, twice, nn.Tanh(), twice, nn.Linear(6, target[0]))


register_module("gate", Gate)
register_module("lively", lively)
register_module("linear", lambda sources, target: nn.Linear(*sources[0], *target, bias=False))

EVERYTHING = """
    sensory image[4, 4, 2], tokens[3, 5], y[3] (bias=false)
    neurons c[2, 2, 3], a[4], e[3, 4], t[3, 4], p[3, 2], b[2], g[3] (activation=tanh, bias=false)
    image -> c (connect=conv, pool=max, norm=batch)
    c -> a (norm=layer, init=0.5)
    tokens -> e (connect=embedding)
    e -> t (connect=attention, heads=2, causal=true, norm=layer)
    residual e -> t
    t -> p (connect=pointwise, scale=2)
    p -> b (connect=average)
    [a, b] -> g (connect=gate, sharpness=3)
    g -> y (norm=batch, init=0.5)
"""
LATENT = "caetpbg"


def close(found, expected, tolerance=1e-9):
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, check_device=False)


def network(text=EVERYTHING, dtype=torch.float64, **options):
    return Network(parse(text), dtype=dtype, **options)


def batch(net, seed=0, items=5):
    random = torch.Generator().manual_seed(seed)
    sensory = (group for group in net.topology.groups.values() if group.sensory)
    return {g.name: torch.rand(items, *g.shape, generator=random).double() for g in sensory}


def standardised(x, axes, mean=None, variance=None):
    mean = x.mean(axes, keepdim=True) if mean is None else mean
    variance = x.var(axes, keepdim=True, correction=0) if variance is None else variance
    return (x - mean) / (variance + 1e-5).sqrt()


class ByHand:
    """`EVERYTHING`, on a copy of the network's parameters."""

    def __init__(self, net, training=True):
        self.net, self.training = copy.deepcopy(net).requires_grad_(), training
        self.edge = {edge.target: p for edge, p in self.net.predictors.items() if not edge.residual}

    def batch_norm(self, name, x):
        norm, axes = self.edge[name].norm, tuple(range(x.ndim - 1))
        known = () if self.training else (norm.running_mean, norm.running_var)
        return standardised(x, axes, *known) * norm.weight + norm.bias

    def convolved(self, image):
        kernel = self.edge["c"].weight.permute(0, 3, 1, 2)
        images = F.conv2d(image.permute(0, 3, 1, 2), kernel, padding=1)
        return F.max_pool2d(images, 2).permute(0, 2, 3, 1)

    def attended(self, x):
        module = self.net.get_module("e", "t")
        q, k, v = (x @ module.query_key_value.weight.T).view(-1, 3, 3, 2, 2).unbind(2)
        scores = torch.einsum("bihd,bjhd->bhij", q, k) / 2**0.5
        shares = scores.masked_fill(torch.ones(3, 3).triu(1) > 0, -torch.inf).softmax(-1)
        return torch.einsum("bhij,bjhd->bihd", shares, v).flatten(2) @ module.output.weight.T

    def mu(self, name, x):
        p = self.edge[name]
        match name:
            case "c":
                return self.batch_norm("c", self.convolved(x["image"]))
            case "a":
                return standardised(x["c"].tanh(), -1).flatten(1) @ p.weight.T
            case "e":
                return x["tokens"] @ p.module.weight.T + p.module.positions
            case "t":
                return x["e"] + self.attended(standardised(x["e"].tanh(), -1))
            case "p":
                return 2 * x["t"].tanh() @ p.module.weight.T
            case "b":
                return x["p"].tanh().mean(1)
            case "g":
                return p.module(x["a"].tanh(), x["b"].tanh())
        return self.batch_norm("y", x["g"].tanh() @ p.weight.T)

    def swept(self, given, errors=None):
        x = dict(given)
        for name in LATENT:
            x[name] = self.mu(name, x) + (errors[name] if errors else 0)
        return x

    def energy(self, x):
        return sum((x[name] - self.mu(name, x)).square().sum() / 2 for name in LATENT + "y")

    def descend(self, point, values_of, size):
        point = {name: point[name].detach().requires_grad_() for name in LATENT}
        slopes = torch.autograd.grad(self.energy(values_of(point)), list(point.values()))
        return {n: (x - size * s).detach() for (n, x), s in zip(point.items(), slopes, strict=True)}

    def relaxed(self, given, solver, steps, size):
        point = self.swept(given)
        if solver == "epc":
            point = {name: 0 * x for name, x in point.items()}

        def values_of(point):
            return self.swept(given, point) if solver == "epc" else given | point

        for _ in range(steps):
            point = self.descend(point, values_of, size)
        return {name: x.detach() for name, x in values_of(point).items()}

    def learn(self, x, rate):
        weights = [weight for weight in self.net.parameters() if weight.numel()]
        slopes = torch.autograd.grad(self.energy(x) / len(x["y"]), weights)
        for weight, slope in zip(weights, slopes, strict=True):
            weight.detach().sub_(rate * slope)


@pytest.mark.parametrize("how", ["gd", "epc", "cpc", "zil"])
def test_a_training_step_follows_the_energy(how):
    net = network()
    oracle, given = ByHand(net), batch(net)
    relaxing = {"steps": 9 if how == "gd" else 3, "step_size": 0.002}
    if how == "zil":
        oracle.learn(oracle.swept(given), 0.01)
    elif how == "cpc":
        x = {name: value.detach() for name, value in oracle.swept(given).items()}
        for _ in range(3):
            moved = oracle.descend(x, given.__or__, 0.002)
            oracle.learn(x, 0.01)
            x |= moved
    else:
        oracle.learn(oracle.relaxed(given, how, *relaxing.values()), 0.01)
    chosen = {"rule" if how in ("cpc", "zil") else "solver": how} | relaxing
    Trainer(net, optimizer="sgd", lr=0.01, **chosen).step(given)
    close([*net.parameters()], [*oracle.net.parameters()])


@pytest.mark.parametrize("solver", ["gd", "epc"])
def test_a_query_uses_the_running_statistics(solver):
    net = network()
    Trainer(net).step(batch(net, 1))
    expected = ByHand(net, training=False).relaxed(batch(net), solver, 9, 0.01)
    before = net.tensors()
    close(net.infer(batch(net), solver=solver, steps=9, step_size=0.01).values, expected)
    close(net.tensors(), before, 0)


def test_the_default_solver_finds_a_minimum():
    groups = "sensory a[4], y[3]\nneurons b[2] (activation=tanh)\n"
    net = network(f"{groups}a -> b\n[a, b] -> y (connect=gate)")
    given = batch(net)
    b = net.infer(given, tolerance=1e-12).values["b"].requires_grad_()
    errors = b - given["a"] @ net.get_weight("a", "b").T
    errors = torch.cat([errors, given["y"] - net.get_module("b", "y")(given["a"], b.tanh())], 1)
    assert torch.autograd.grad(errors.square().sum(), b)[0].abs().max() < 1e-5


@pytest.mark.parametrize("settings", [{"steps": 12}, {"rule": "cpc", "steps": 4, "lr": 0}])
def test_running_statistics_move_once_a_batch(settings):
    net = network()
    oracle, given = ByHand(net), batch(net)
    Trainer(net, step_size=0.001, **settings).step(given)
    images, norm = oracle.convolved(given["image"]).flatten(0, 2), ByHand(net).edge["c"].norm
    close([norm.running_mean, norm.running_var], [0.1 * images.mean(0), 0.9 + 0.1 * images.var(0)])


def test_a_rejected_batch_leaves_the_statistics_alone():
    net = network()
    before, given = net.tensors(), batch(net)
    given["y"][0, 0] = torch.nan
    with pytest.raises(pcgraph.DataError):
        Trainer(net).step(given)
    close(net.tensors(), before, 0)


def test_a_batch_of_one_item_can_be_normalised():
    net = network()
    assert Trainer(net).step(batch(net, items=1)).energy.isfinite().all()


@pytest.mark.parametrize("edge", ["dropout=0.5", "connect=dropping"])
def test_a_dropout_mask_holds_for_a_relaxation_and_no_longer(edge):
    """With `h -> y` the identity, `h` ends between `x` and `y` where kept, and else stays."""
    register_module("dropping", lambda sources, target: nn.Dropout(0.5))
    text = "sensory x[400], y[400]\nneurons h[400] (activation=identity)\nresidual x -> h\n"
    net = network(f"{text}h -> y ({edge})")
    if "connect" not in edge:
        net.set_weight("h", "y", torch.eye(400))
    given = {"x": torch.zeros(2, 400), "y": torch.ones(2, 400)}
    trainer, state = Trainer(net, steps=30, step_size=0.15, lr=0), torch.get_rng_state()
    first, second = (trainer.step(given).values["h"] for _ in range(2))
    close(first.round(decimals=6).unique(), torch.tensor([0, 0.4], dtype=torch.float64))
    assert 0.43 < (first > 0).double().mean() < 0.57
    assert 0.43 < ((first > 0) == (second > 0)).double().mean() < 0.57
    assert state.equal(torch.get_rng_state())
    close(net.infer({"x": given["y"]}).values["y"], given["y"].double())


@pytest.mark.parametrize(
    ("edges", "settings"),
    [
        ("x -> h -> y", {"steps": 2, "nudge": 0.5, "centred": True}),
        ("x -> h -> y", {"solver": "langevin", "steps": 4}),
        ("y -> h -> x", {"rule": "contrastive", "steps": 4}),
        ("x <-> h <-> y", {"settle": 4, "hide": 0.5}),
    ],
)
def test_a_linear_module_learns_as_a_dense_edge_does(edges, settings):
    text = f"sensory x[4], y[3]\nneurons h[5] (activation=tanh)\n{edges}"
    dense, modular = network(text), network(f"{text} (connect=linear)")
    for edge in dense.topology.edges:
        modular.set_weight(edge.source, edge.target, dense.get_weight(edge.source, edge.target))
    given = batch(dense) | {"y": torch.eye(3)[torch.arange(5) % 3]}
    for net in (dense, modular):
        Trainer(net, optimizer="sgd", lr=0.1, **settings).step(given)
    for edge in dense.topology.edges:
        close(*(net.get_weight(edge.source, edge.target) for net in (dense, modular)))


LIVELY = """
    sensory x[6], y[3]
    neurons h[8], k[8]
    x -> h (norm=batch, density=0.25)
    h -> k (connect=lively)
    k -> y (dropout=0.2)
    train (batch=8, steps=5, eps=0.001)
"""
X, LABELS = np.random.default_rng(0).random((24, 6)), np.arange(24) % 3


def stepped(text, **options):
    trainer = Trainer(net := network(text, **options), steps=5, step_size=0.002, eps=1e-2)
    for seed in range(4):
        trainer.step(batch(net, seed))
    return {name: tensor.double() for name, tensor in net.tensors().items()}, trainer


@pytest.mark.skipif(not this_processor().lanes, reason="there are no generated kernels")
def test_the_rest_of_the_net_keeps_its_generated_kernels():
    found, trainer = stepped(EVERYTHING, dtype=torch.float32)
    [(plan, _)] = trainer._plans._plans.values()
    assert isinstance(plan._runner.kernels, NativeRunner)
    close(found, stepped(EVERYTHING)[0], 1e-4)


def test_rounded_products_stay_close(monkeypatch):
    monkeypatch.setenv("PCGRAPH_KERNELS", "torch")
    found, _ = stepped(EVERYTHING, dtype=torch.float32, products="bfloat16")
    close(found, stepped(EVERYTHING)[0], 1e-2)


@pytest.mark.parametrize("text", [EVERYTHING, LIVELY], ids=["captured", "random"])
def test_graphs_of_a_gpu_replay_modules(text):
    expected, _ = stepped(text)
    with gpu.pretending("cuda-graphs") as graphs:
        close(stepped(text)[0], expected)
    assert any(graph.replays for graph in graphs[3:]) == (text is EVERYTHING)


@pytest.mark.cuda
def test_on_cuda():
    close(stepped(EVERYTHING, device="cuda")[0], stepped(EVERYTHING)[0], 1e-8)
    close(*(stepped(LIVELY, device="cuda")[0] for _ in range(2)))


def test_saving_and_resuming(tmp_path):
    whole, broken, resumed = (network(LIVELY) for _ in range(3))
    Trainer(whole).fit(X, LABELS, epochs=3)
    path = tmp_path / "checkpoint"
    Trainer(broken).fit(X, LABELS, epochs=3, checkpoint=path, callbacks=[lambda t, _: t.stop()])
    Trainer(resumed).fit(X, LABELS, epochs=3, checkpoint=path, resume=True)
    close(resumed.tensors(), whole.tensors(), 0)
    assert resumed.get_module("h", "k")[2].num_batches_tracked == 9

    whole.save(tmp_path / "model")
    copied = network(LIVELY, seed=1)
    copied.load_state_dict(whole.state_dict())
    for net in (Network.load(tmp_path / "model"), copied):
        close(net.infer({"x": X}).values, whole.infer({"x": X}).values, 0)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (None, "lively.*register"),
        (lambda sources, target: nn.Linear(8, 8), "the module that is registered has no"),
    ],
)
def test_a_saved_model_needs_its_module(other, message, tmp_path, monkeypatch):
    network(LIVELY).save(tmp_path / "model")
    monkeypatch.delitem(pcgraph.topology.options.PLUGINS["module"], "lively")
    if other:
        register_module("lively", other)
    with pytest.raises(pcgraph.ModelFileError, match=message):
        Network.load(tmp_path / "model")


def test_the_module_is_built_once_by_the_seed_and_that_object_learns():
    made, net = Gate.made, network()
    module = net.get_module(["a", "b"], "g")
    first = module.left.weight.detach().clone()
    Trainer(net, rule="zil").step(batch(net))
    assert Gate.made == made + 1
    assert module.left.weight.dtype == torch.float64
    assert not module.left.weight.equal(first)
    again, other = (network(seed=s).get_module(["a", "b"], "g").left.weight for s in (0, 1))
    assert again.equal(first)
    assert not other.equal(first)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(4, 7), r"line 2.*gives \[batch, 7\], but 'y' needs \[batch, 3\]"),
        (nn.Linear(5, 3), r"line 2.*fails on \[batch, 4\]"),
        (nn.GRU(4, 3), "must give a tensor, not a tuple"),
        (torch.relu, "not a torch.nn.Module"),
    ],
)
def test_a_module_that_does_not_fit_is_named_with_its_line(module, message):
    register_module("unfit", lambda sources, target: module)
    with pytest.raises(pcgraph.TopologyError, match=message):
        network("sensory x[4], y[3]\nx -> y (connect=unfit)")
