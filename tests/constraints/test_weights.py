"""Non-negative weights, unit lengths and Dale's law: from the start, and after every change."""

import copy
from itertools import product

import numpy as np
import pytest
import torch

import pcgraph
from pcgraph.errors import TopologyError

RANDOM = np.random.default_rng(0)
BATCH = {"x": RANDOM.normal(size=(6, 16)), "y": np.eye(3)[[0, 1, 2, 0, 1, 2]]}
SIGNS = torch.tensor([1] * 8 + [-1] * 2)
ALL_THREE = """
    sensory x[16], y[3]
    neurons a[10] (excitatory=0.8), b[7]
    x -> a (constraint=unit_norm, density=0.8)
    a -> b (density=0.8)
    b -> y (constraint=nonnegative)
"""


def network(text=ALL_THREE, dtype=torch.float64, **options):
    return pcgraph.Network(pcgraph.parse(text), dtype=dtype, **options)


def projected(weights):
    unit, dale, positive = weights
    return [unit / unit.norm(dim=0), (dale * SIGNS).clamp(min=0) * SIGNS, positive.clamp(min=0)]


def weights_of(net):
    return [net.get_weight(*ends).cpu() for ends in ("xa", "ab", "by")]


def stored_weights_obey(net):
    """Read past `get_weight`, which would mend what a plan had left wrong."""
    by_ends = {p.edge.source + p.edge.target: p.get_weight().cpu() for p in net.edges}
    unit, dale, positive = (by_ends[ends] for ends in ("xa", "ab", "by"))
    lengths = (unit.norm(dim=0) - 1).abs().max() < 2e-6
    return bool(lengths and (dale * SIGNS >= 0).all() and (positive >= 0).all())


def test_first_weights_obey_and_are_balanced():
    assert stored_weights_obey(network())
    net = network("sensory x[500] (excitatory=0.8), y[200]\nx -> y (init=0.1)")
    weight = net.get_weight("x", "y")
    assert (weight.sign() == torch.tensor([1] * 400 + [-1] * 100)).all()
    assert abs(weight.mean()) < 1e-3
    assert weight.std() == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize("options", ["density=1", "density=0.5", "density=0.02, init=1"])
def test_first_weights_of_one_sign_do_not_amplify(options):
    net = network(f"sensory x[500], y[200]\nx -> y (constraint=nonnegative, {options})")
    assert net.get_weight("x", "y").sum(1).mean() == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("backend", "optimizer"),
    [*product(["dense", "sparse"], ["sgd", "adam"]), ("dense", "muon")],
)
def test_an_update_is_the_free_one_projected(dtype, backend, optimizer):
    # Muon leaves a thinned edge to Adam.
    text = ALL_THREE.replace("density=0.8", "density=1") if optimizer == "muon" else ALL_THREE
    net = network(text, dtype, backend=backend)
    free = text.replace("constraint=unit_norm,", "").replace("(constraint=nonnegative)", "")
    free = network(free.replace("(excitatory=0.8)", ""), dtype=dtype, backend=backend)
    for ends, weight in zip(("xa", "ab", "by"), weights_of(net), strict=True):
        free.set_weight(*ends, weight)
    for each in (net, free):
        pcgraph.Trainer(each, optimizer=optimizer, lr=30 if optimizer == "sgd" else 1).step(BATCH)
    expected = projected(weights_of(free))
    assert not any(map(torch.equal, expected, weights_of(free), strict=True))
    assert stored_weights_obey(net)
    torch.testing.assert_close(weights_of(net), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_cpc_projects_after_each_of_its_steps(dtype):
    text = "sensory x[16], y[3] (bias=false)\nx -> y (constraint=unit_norm)"
    net = network(text, dtype)
    weight, (x, y) = net.get_weight("x", "y").numpy(), BATCH.values()
    pcgraph.Trainer(net, rule="cpc", steps=6, optimizer="sgd", lr=0.1).step(BATCH)
    for _ in range(6):
        weight = weight + 0.1 * (y - x @ weight.T).T @ x / len(x)
        weight /= np.linalg.norm(weight, axis=0)
    np.testing.assert_allclose(net.get_weight("x", "y"), weight, atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"rule": "cpc"},
        {"rule": "zil"},
        {"rule": "contrastive"},
        {"solver": "epc"},
        {"solver": "langevin"},
    ],
    ids=str,
)
def test_they_hold_under_each_rule(settings):
    net = network()
    first, trainer = weights_of(net), pcgraph.Trainer(net, lr=0.1, **settings)
    for _ in range(3):
        trainer.step(BATCH)
        assert stored_weights_obey(net)
    assert not any(map(torch.equal, first, weights_of(net), strict=True))


def test_they_hold_while_cycles_are_weakened():
    net = network(
        ALL_THREE + "b -> a (init=2, constraint=unit_norm, scale=3)\nrecurrent a (init=2)"
    )
    first = net.get_weight("a", "a")
    pcgraph.Trainer(net, settle=3, settle_tolerance=1e-9, lr=0).step(BATCH)
    assert net.get_weight("a", "a").norm() < 0.9 * first.norm()
    assert (net.get_weight("a", "a") * SIGNS >= 0).all()
    torch.testing.assert_close(net.get_weight("b", "a").norm(dim=0), torch.ones(7).double())


@pytest.mark.parametrize("backend", ["dense", "sparse"])
@pytest.mark.parametrize("direction", ["xa", "ax"])
def test_tied_edges_obey_the_constraints_of_both(backend, direction):
    source, target = direction
    net = network(
        "sensory x[16], y[3]\nneurons a[10] (excitatory=0.8)\n"
        f"x <-> a (tied=true, density=0.8)\na -> y\n"
        f"tune {source} -> {target} (constraint=unit_norm)",
        backend=backend,
    )
    pcgraph.Trainer(net, lr=0.1).step(BATCH)
    assert (net.get_weight("a", "x") * SIGNS >= 0).all()
    np.testing.assert_allclose(net.get_weight(source, target).norm(dim=0), 1)


def test_tied_neurons_of_opposite_kinds_are_not_joined():
    net = network("sensory x[4], y[4] (excitatory=0.5)\nx <-> y (tied=true)")
    expected = torch.block_diag(torch.ones(2, 2), -torch.ones(2, 2))
    assert (net.get_weight("x", "y").sign() == expected).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_convolution_obeys_by_source_channel(dtype):
    net = network(
        "sensory x[4, 4], y[3]\nneurons a[4, 4, 5] (excitatory=0.8), b[2, 2, 3]\n"
        "x -> a (connect=conv)\n"
        "bidirectional a -> b (connect=conv, stride=2, constraint=unit_norm)\na -> y\nb -> y",
        dtype,
    )
    pcgraph.Trainer(net, lr=0.1).step(BATCH)
    signs = torch.tensor([1, 1, 1, 1, -1])
    up, down = net.get_weight("a", "b"), net.get_weight("b", "a")  # both [b, a, 3, 3]
    assert (up * signs[:, None, None] >= 0).all()
    assert (net.get_weight("a", "y") * signs.repeat(16) >= 0).all()
    np.testing.assert_allclose(up.square().sum((0, 2, 3)), 1, atol=1e-5)
    np.testing.assert_allclose(down.square().sum((1, 2, 3)), 1, atol=1e-5)


def test_what_a_user_writes_is_projected(caplog):
    net = network()
    asked = [torch.randn_like(weight) * (weight != 0) for weight in weights_of(net)]
    for ends, weight in zip(("xa", "ab", "by"), asked, strict=True):
        net.set_weight(*ends, weight)
    torch.testing.assert_close(weights_of(net), projected(asked))
    assert caplog.text.count("to obey constraints") == 3
    net.set_weight("x", "a", net.get_weight("x", "a"))
    assert caplog.text.count("to obey constraints") == 3

    for weight in net.parameters():
        torch.nn.init.normal_(weight)
    assert not stored_weights_obey(net)
    net.infer(BATCH, steps=0)
    assert stored_weights_obey(net)


@pytest.mark.parametrize("backend", ["dense", "sparse"])
def test_saving_changes_no_bit_and_keeps_the_constraints(backend, tmp_path):
    net = network(dtype=torch.float32, backend=backend)
    pcgraph.Trainer(net, lr=0.1).step(BATCH)
    net.save(tmp_path / "net")
    other = network(dtype=torch.float32, backend=backend, seed=1)  # with other connections
    other.load_state_dict(net.state_dict())
    for twin in (pcgraph.Network.load(tmp_path / "net"), other, copy.deepcopy(net)):
        assert all(map(torch.equal, weights_of(twin), weights_of(net), strict=True))
        pcgraph.Trainer(twin.double(), lr=0.3).step(BATCH)
        assert stored_weights_obey(twin)


def test_a_mask_keeps_its_sizes_and_takes_the_signs():
    built = pcgraph.Builder().sensory("x", 3, excitatory=0.67).sensory("y", 1)
    built = built.connect("x", "y", mask=np.array([[1.0], [2], [3]]), init="mask").build()
    assert pcgraph.Network(built).get_weight("x", "y").tolist() == [[1, 2, -3]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x -> y (constraint=unit_norm, init=zeros)", "first weights are all 0"),
        ("x <-> y (constraint=unit_norm, tied=true)", "tied to an edge that has it too"),
        ("residual x -> y (constraint=nonnegative)", "a residual edge has no weights"),
        ("neurons a[4] (excitatory=0.5)\nresidual a -> y", "it is residual"),
        ("neurons a[4] (excitatory=0.5)\na -> y (scale=-1)", "scale is negative"),
        ("neurons a[4] (excitatory=0.5)\na -> y (norm=layer)", "norm=layer can turn"),
        ("x -> y (connect=pointwise, constraint=nonnegative)", "which neuron sends each weight"),
        ("neurons a[4] (excitatory=1)\na -> y (connect=pointwise)", "which neuron sends"),
        ("neurons a[4] (excitatory=80)", "at least 0 and at most 1"),
        (
            "neurons a[4] (prior=cauchy)\nerror prior (precision=learned)",
            "a number as its precision",
        ),
        ("sensory a[4] (nonnegative=true, range=[-1, 1])", "a range that starts at 0"),
    ],
)
def test_what_cannot_hold_is_refused(text, cause):
    with pytest.raises(TopologyError, match=rf":[23]:\d+: .*{cause}"):
        pcgraph.parse(f"sensory x[4], y[4]\n{text}")


@pytest.mark.cuda
@pytest.mark.parametrize("backend", ["dense", "sparse"])
def test_a_gpu_projects_as_a_processor_does(backend):
    nets = [network(dtype=torch.float32, backend=backend, device=d) for d in ("cpu", "cuda")]
    for net in nets:
        trainer = pcgraph.Trainer(net, rule="cpc", optimizer="sgd", lr=0.3)
        for _ in range(5):
            trainer.step(BATCH)
    assert stored_weights_obey(nets[1])
    torch.testing.assert_close(*map(weights_of, nets), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("rule", ["il", "cpc"])
def test_a_torch_optimizers_update_is_projected(rule, dtype):
    nets = network(dtype=dtype), network(dtype=dtype)
    own = torch.optim.SGD(nets[0].parameters(), lr=3)
    pcgraph.Trainer(nets[0], rule=rule, optimizer=own).step(BATCH)
    pcgraph.Trainer(nets[1], rule=rule, optimizer="sgd", lr=3).step(BATCH)
    assert stored_weights_obey(nets[0])
    torch.testing.assert_close(*map(weights_of, nets))


def test_they_hold_in_the_lanes_of_a_series():
    net = network(
        "sensory x[3]\nneurons z[10] (excitatory=0.8, prior=laplace, nonnegative=true)\n"
        "z -> x (constraint=unit_norm)\nz -> z (delay=1)\nerror prior (precision=0.05)"
    )
    first, series = net.get_weight("z", "z", delay=1), RANDOM.random((2, 12, 3))
    pcgraph.Trainer(net, lr=0.05, epochs=2).fit(series)
    delayed = net.predictors[net.topology.edge("z", "z", delay=1)].get_weight()
    assert not delayed.equal(first)
    assert (delayed * SIGNS >= 0).all()
    stream = net.stream()
    code = torch.cat([stream.step({"x": series[:, t]}).values["z"] for t in range(3)])
    assert 0 == code.min() < code.max()


@pytest.mark.parametrize("own", [False, True])
def test_a_frozen_weight_keeps_every_bit(own):
    net = network(ALL_THREE + "tune a -> b (lr_scale=0)", torch.float32)
    net.edges[0].weight.requires_grad_(False)
    first, optimizer = weights_of(net), torch.optim.SGD(net.parameters(), lr=3) if own else "adamw"
    pcgraph.Trainer(net, optimizer=optimizer).step(BATCH)
    assert stored_weights_obey(net)
    assert list(map(torch.equal, first, weights_of(net), strict=True)) == [True, True, False]
