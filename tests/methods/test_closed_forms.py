"""Methods whose answers are known in closed form."""

import pytest
import torch
from torch.nn import functional

import pcgraph
from tests.methods.oracle import data, network

GAUSSIAN = """
    sensory y[3], z[2]
    neurons h[2] (activation=identity, prior=learned)
    h -> y (init=1)
    h -> z (init=1)
    error forward (precision=2)
"""


@pytest.mark.parametrize(("dtype", "temperature"), [(torch.float32, 1.0), (torch.float64, 0.5)])
def test_langevin_samples_the_posterior_of_a_linear_gaussian_net(dtype, temperature):
    net, y = network(GAUSSIAN, dtype), torch.tensor([1.0, -0.5, 2.0], dtype=dtype)
    w, v = net.get_weight("h", "y"), net.get_weight("h", "z")
    inverse = (torch.eye(2) + 2 * w.T @ w).inverse()
    mean = inverse @ (net.get_bias("h") + 2 * w.T @ (y - net.get_bias("y")))

    settings = {"solver": "langevin", "steps": 80, "temperature": temperature}
    values = net.infer({"y": y.expand(20_000, 3)}, **settings).values

    close = {"atol": 0.015, "rtol": 0.03}
    torch.testing.assert_close(values["h"].mean(0), mean, **close)
    torch.testing.assert_close(values["h"].T.cov(), temperature * inverse, **close)
    torch.testing.assert_close(values["z"].mean(0), v @ mean + net.get_bias("z"), **close)
    spread = v @ inverse @ v.T + torch.eye(2) / 2
    torch.testing.assert_close(values["z"].T.cov(), temperature * spread, **close)


def test_langevin_in_training_samples_the_posterior_with_momentum_too():
    net = network(GAUSSIAN)
    w = torch.cat([net.get_weight("h", "y"), net.get_weight("h", "z")])
    batch = {"y": torch.zeros(20_000, 3), "z": torch.zeros(20_000, 2)}
    trainer = pcgraph.Trainer(
        net, solver="langevin", steps=60, step_size=0.05, state_momentum=0.5, lr=0
    )
    first, second = (trainer.step(batch).values["h"] for _ in range(2))
    covariance = (torch.eye(2) + 2 * w.T @ w).inverse()
    torch.testing.assert_close(first.T.cov(), covariance, atol=0.005, rtol=0.03)
    assert torch.stack([first[:, 0], second[:, 0]]).corrcoef()[0, 1].abs() < 0.03


def test_noise_depends_on_the_seed_and_the_place_but_not_on_the_batch():
    net = network(GAUSSIAN)
    y = data(net, 6)["y"]

    def sample(rows, **more):
        return net.infer({"y": y[rows]}, solver="langevin", steps=5, **more).values["z"]

    torch.testing.assert_close(sample(slice(4, 6), position=4), sample(slice(6))[4:])
    assert (sample(slice(6), seed=1) != sample(slice(6))).all()


def test_learned_precisions_recover_the_noise_and_a_query_can_replace_them():
    net = network("sensory x[2], y[3]\nx -> y\nerror forward (precision=learned)")
    deviations, random = torch.tensor([0.1, 0.5, 2.0]).double(), torch.manual_seed(0)
    x = torch.randn(5000, 2, generator=random).double()
    y = x @ torch.ones(2, 3).double() + deviations * torch.randn(5000, 3, generator=random)
    trainer = pcgraph.Trainer(net, lr=0.2, weight_decay=0, steps=0)
    trainer.begin(250)
    for _ in range(250):
        trainer.step({"x": x, "y": y})

    torch.testing.assert_close(1 / net.get_precision("y"), deviations**2, rtol=0.06, atol=0)
    assert net.infer({"x": x, "y": y}).energy.mean() == pytest.approx(3 / 2, rel=0.03)
    plain = net.infer({"x": x, "y": y}, precision={"forward": 1}).energy.mean()
    assert plain == pytest.approx(deviations.square().sum().item() / 2, rel=0.06)


def test_epc_reaches_the_equilibrium_of_20_linear_layers_in_a_hundredth_of_the_steps():
    net = network("""
        sensory x[8], y[8]
        layers h[8] * 20 (activation=identity, bias=false)
        x -> h -> y
    """)
    turns = torch.linalg.qr(torch.randn(21, 8, 8, generator=torch.manual_seed(0)).double())[0]
    names = ["x", *net.topology.stacks["h"], "y"]
    for source, target, turn in zip(names, names[1:], turns, strict=False):
        net.set_weight(source, target, turn)
    batch = data(net, names="xy")
    # Along a chain of rotations, the 21 errors share the miss equally.
    miss = batch["y"] - net.get_bias("y") - batch["x"] @ torch.linalg.multi_dot(list(turns.mT))
    least = miss.square().sum(1) / 2 / 21

    def excess(solver, steps, step_size):
        result = net.infer(batch, solver=solver, steps=steps, step_size=step_size)
        return float((result.energy / least - 1).abs().max())

    assert excess("epc", 2, "auto") < 1e-9
    assert excess("epc", 4, 0.045) < 1e-6 < excess("gd", 400, 0.49)
    assert excess("gd", 1500, 0.49) < 1e-6


def test_cross_entropy_is_exact_for_large_drives_in_the_generated_kernels():
    net = network("sensory x[7], y[7]\nx -> y\nerror forward (loss=cross_entropy)", torch.float32)
    net.set_weight("x", "y", torch.eye(7))
    drives = torch.randn(40, 7, generator=torch.manual_seed(0)) * torch.logspace(-2, 3, 40)[:, None]
    classes = torch.arange(40) % 7
    result = net.infer({"x": drives - net.get_bias("y"), "y": torch.eye(7)[classes]})
    expected = functional.cross_entropy(drives, classes, reduction="none")
    torch.testing.assert_close(result.energy, expected, rtol=1e-5, atol=1e-5)
    torch.testing.assert_close(result.prediction("y"), drives.softmax(1), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("options", ["stride=2", "pool=average", "kernel=2, stride=2"])
def test_the_mask_of_a_convolution_is_where_it_has_an_effect(options):
    net = network(f"""
        sensory x[6, 6, 2], y[3, 3, 2] (bias=false)
        x <-> y (connect=conv, {options})
    """)
    for edge in net.topology.edges:
        size = net.topology.groups[edge.source].size
        effect = net.infer({edge.source: torch.eye(size)}, steps=0).prediction(edge.target)
        exists = net.topology.pattern(edge).dense()
        assert (exists == (effect.flatten(1).T != 0).numpy()).all()
        assert net.topology.connection_count(edge) == exists.sum()


def test_tied_weights_are_stored_once_and_stay_tied_after_loading(tmp_path):
    net = network("sensory x[5], y[4]\nbidirectional x -> y (tied=true, density=0.5)")
    assert [name for name in net.tensors() if "->" in name] == [
        "weight/x -> y:forward",
        "mask/x -> y:forward",
    ]
    net.save(tmp_path / "net.safetensors")
    loaded = pcgraph.Network.load(tmp_path / "net.safetensors", backend="sparse")
    pcgraph.Trainer(loaded).step(data(net))
    assert not loaded.get_weight("x", "y").equal(net.get_weight("x", "y"))
    assert loaded.get_weight("y", "x").equal(loaded.get_weight("x", "y").T)
    mask = net.topology.mask().toarray()
    assert (mask == mask.T).all()


def test_samples_differ_and_do_not_depend_on_the_batch():
    net = network("sensory x[4], y[3]\nneurons h[5]\nbidirectional x -> h -> y")
    drawn = net.generate([2, 0], samples=3, steps=5)
    assert len(drawn.unique(dim=0)) == 6
    torch.testing.assert_close(drawn, net.generate([2, 0], samples=3, steps=5, batch=2))
    repeated = net.generate([2, 2, 2, 0, 0, 0], solver="langevin", steps=5)
    torch.testing.assert_close(drawn, repeated)
    assert len(net.generate([1], samples=2).unique(dim=0)) == 2
    with pytest.raises(pcgraph.UsageError, match="alike under solver=cg"):
        net.generate([1], samples=2, solver="cg")


def test_a_run_draws_samples_for_each_class():
    job = pcgraph.run("sampler", mode="generate", samples=2, items=50, epochs=1)
    arrays = job.outcomes["generate"].arrays
    assert arrays["classes"].tolist() == sorted([*range(10)] * 2)
    assert (arrays["images"][0] != arrays["images"][1]).any()
