"""Sparse priors and non-negative values, against scikit-learn, SciPy, autograd and closed forms."""

import numpy as np
import pytest
import torch
from scipy import optimize, stats
from sklearn.linear_model import Lasso

import pcgraph

RANDOM = np.random.default_rng(0)
ATOMS, DATA = RANDOM.normal(size=(12, 16)) / 4, RANDOM.normal(size=(5, 12))


def network(text, dtype=torch.float64, **options):
    return pcgraph.Network(pcgraph.parse(text), dtype=dtype, **options)


def coder(options, atoms=ATOMS, precision=0.3, **keywords):
    prior = f"error prior (precision={precision})" * ("prior" in options)
    sizes = atoms.shape
    text = f"sensory x[{sizes[0]}] (bias=false)\nneurons z[{sizes[1]}] ({options})\nz -> x\n{prior}"
    net = network(text, **keywords)
    net.set_weight("z", "x", atoms)
    return net


def lasso(atoms=ATOMS, data=DATA, positive=False):
    exact = Lasso(
        0.3 / len(atoms), fit_intercept=False, tol=1e-13, max_iter=10**5, positive=positive
    )
    return exact.fit(atoms, data.T).coef_


def assert_same_code(found, expected, tolerance):
    assert 0.1 < np.mean(expected == 0) < 0.9
    np.testing.assert_array_equal(found.numpy(force=True) == 0, expected == 0)
    np.testing.assert_allclose(found.numpy(force=True), expected, atol=tolerance)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "settings",
    [{}, {"solver": "gd"}, {"solver": "epc"}, {"solver": "gd", "steps": 3000}],
    ids=str,
)
def test_laplace_is_the_lasso(dtype, settings):
    result = coder("activation=identity, prior=laplace", dtype=dtype).infer({"x": DATA}, **settings)
    code = lasso()
    assert_same_code(result.values["z"], code, 2e-4)
    energy = ((DATA - code @ ATOMS.T) ** 2).sum(1) / 2 + 0.3 * abs(code).sum(1)
    np.testing.assert_allclose(result.energy, energy, rtol=1e-5)
    assert result.converged.all()


@pytest.mark.parametrize("options", ["", ", activation=identity, nonnegative=true"])
def test_behind_a_relu_or_a_bound_it_is_the_positive_lasso(options):
    found = coder(f"prior=laplace{options}").infer({"x": DATA}).values["z"]
    assert_same_code(found, lasso(positive=True), 1e-4)


@pytest.mark.parametrize("settings", [{}, {"start": "zeros"}, {"solver": "gd", "steps": 2000}])
def test_nonnegative_values_are_nnls(settings):
    atoms = ATOMS[:, :8]
    found = coder("nonnegative=true", atoms).infer({"x": DATA}, **settings).values["z"]
    assert_same_code(found, np.array([optimize.nnls(atoms, x)[0] for x in DATA]), 1e-4)


def test_unknown_entries_are_left_out_of_the_lasso():
    known = np.arange(12) < 9
    net = coder("activation=identity, prior=laplace")
    found = net.infer({"x": DATA}, known={"x": known}).values["z"]
    assert_same_code(found, lasso(ATOMS[known], DATA[:, known]), 1e-3)


def test_a_sparse_edge_gives_the_lasso():
    text = "sensory x[12] (bias=false)\nneurons z[16] (activation=identity, prior=laplace)\n"
    text += "z -> x (density=0.5, init=0.4)\nerror prior (precision=0.3)"
    net = network(text, torch.float32, backend="sparse")
    atoms = net.get_weight("z", "x").double().numpy()
    assert_same_code(net.infer({"x": DATA}).values["z"], lasso(atoms), 1e-3)


def test_a_module_gives_the_lasso():
    net = network(
        "sensory x[5, 12] (bias=false)\nneurons z[5, 16] (activation=identity, prior=laplace)\n"
        "z -> x (connect=pointwise)\nerror prior (precision=0.3)"
    )
    (weight,) = net.get_module("z", "x").parameters()
    weight.data.copy_(torch.tensor(ATOMS))
    assert_same_code(net.infer({"x": DATA[None]}).values["z"][0], lasso(), 2e-4)


def test_each_frame_of_a_stream_is_a_lasso():
    net = network(
        "sensory x[12] (bias=false)\nneurons z[16] (activation=identity, prior=laplace)\n"
        "z -> x\nz -> x (delay=1)\nerror prior (precision=0.3)"
    )
    net.set_weight("z", "x", ATOMS, delay=0)
    delayed, stream = net.get_weight("z", "x", delay=1).numpy(), net.stream()
    code = np.zeros((5, 16))
    for frame in (DATA, DATA[::-1].copy()):
        code = lasso(data=frame - code @ delayed.T)
        assert_same_code(stream.step({"x": frame}).values["z"], code, 5e-4)


@pytest.mark.parametrize(("options", "rest"), [("prior=laplace", 0), ("nonnegative=true", 1)])
def test_with_nothing_clamped_only_a_prior_moves_the_code(options, rest):
    result = coder(options).infer({}, start={"z": np.ones((5, 16))})
    assert (result.values["z"] == rest).all()
    assert result.converged.all()


def test_clamped_neurons_keep_their_values():
    net, known = coder("prior=laplace, nonnegative=true"), np.arange(16) < 3
    for settings in ({}, {"solver": "gd", "steps": 3}, {"solver": "langevin", "steps": 3}):
        z = net.infer({"x": DATA, "z": -np.ones((5, 16))}, known={"z": known}, **settings).values[
            "z"
        ]
        assert (z[:, :3] == -1).all()
        assert (z[:, 3:] >= 0).all()


@pytest.mark.parametrize("start", ["sweep", "random", {"z": -np.ones((5, 16))}])
def test_the_start_is_within_the_bound(start):
    result = coder("nonnegative=true").infer({"x": DATA}, start=start, steps=0)
    assert result.values["z"].min() == 0


def test_cauchy_descends_its_energy():
    z = torch.tensor(RANDOM.normal(size=(5, 16)), requires_grad=True)

    def energy(z):
        misfit = torch.tensor(DATA) - z @ torch.tensor(ATOMS.T)
        return misfit.square().sum(1) / 2 + 0.3 * z.square().log1p().sum(1)

    net, (gradient,) = (
        coder("activation=identity, prior=cauchy"),
        torch.autograd.grad(energy(z).sum(), z),
    )
    step = net.infer({"x": DATA}, start={"z": z}, solver="gd", steps=1, step_size=0.1)
    torch.testing.assert_close(step.values["z"], z - 0.1 * gradient)
    torch.testing.assert_close(step.energy, energy(z - 0.1 * gradient))
    end = net.infer({"x": DATA}, tolerance=1e-12).values["z"].requires_grad_()
    assert torch.autograd.grad(energy(end).sum(), end)[0].abs().max() < 1e-4


CHAIN = "sensory x[12], y[3]\nneurons a[6] ({}), b[5] (activation=identity)\nx -> a -> b -> y\n"


@pytest.mark.parametrize(
    "options", ["nonnegative=true", "activation=identity, prior=laplace", "prior=laplace"]
)
@pytest.mark.parametrize(
    "settings",
    [{}, *({"solver": s, "steps": 600, "step_size": 0.1} for s in ("gd", "epc"))],
    ids=str,
)
def test_each_solver_finds_a_hidden_layers_minimum(options, settings):
    net = network(CHAIN.format(options) + "error prior (precision=0.2)" * ("prior" in options))
    weights = [net.get_weight(*ends).numpy() for ends in ("xa", "ab", "by")]
    y, (slope, bounded) = DATA[:, :3], (0.2, False) if "prior" in options else (0, True)
    result = net.infer({"x": DATA, "y": y}, **settings)

    def energy(point, x, y):  # `a` is split into its two signs, which makes the energy smooth
        above, below, b = np.split(point, [6, 12])
        sent = above - below * ("identity" in options)
        errors = above - below - weights[0] @ x, b - weights[1] @ sent, y - weights[2] @ b
        return sum(error @ error for error in errors) / 2 + slope * (above + below).sum()

    bounds = [(0, None)] * 6 + [(0, 0 if bounded else None)] * 6 + [(None, None)] * 5
    for row in (0, 1):
        a, b = (result.values[name][row].numpy() for name in "ab")
        found = np.r_[a.clip(0), (-a).clip(0), b]
        assert (a == 0).any()
        assert result.energy[row] == pytest.approx(energy(found, DATA[row], y[row]))
        if options != "prior=laplace":  # else the split energy is not the network's
            best = optimize.minimize(
                energy, np.zeros(17), (DATA[row], y[row]), bounds=bounds, tol=1e-12
            )
            np.testing.assert_allclose(found, best.x, atol=1e-4)
        for move in (*np.eye(6), *-np.eye(6)):
            moved = a + 1e-3 * move
            near = energy(np.r_[moved.clip(0), (-moved).clip(0), b], DATA[row], y[row])
            assert (bounded and moved.min() < 0) or near > result.energy[row]


@pytest.mark.parametrize(
    ("options", "prior"),
    [
        ("nonnegative=true", lambda a: np.where(a < 0, np.inf, 0)),
        ("prior=laplace", lambda a: 0.2 * abs(a)),
        ("prior=cauchy", lambda a: 0.2 * np.log1p(a * a)),
    ],
)
def test_a_sweep_sets_a_group_to_its_least_energy(options, prior):
    net = network(CHAIN.format(options) + "error prior (precision=0.2)" * ("prior" in options))
    mu, grid = DATA @ net.get_weight("x", "a").numpy().T, np.arange(-3000, 3000) / 1000
    best = grid[((grid - mu[..., None]) ** 2 / 2 + prior(grid)).argmin(-1)]
    np.testing.assert_allclose(net.infer({"x": DATA}, solver="sweep").values["a"], best, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "exact"),
    [
        ("prior=laplace", stats.laplace(scale=0.5)),
        ("prior=laplace, nonnegative=true", stats.expon(scale=0.5)),
        ("prior=normal, nonnegative=true", stats.halfnorm(scale=0.5**0.5)),
        ("prior=cauchy", stats.t(3, scale=3**-0.5)),
    ],
)
def test_langevin_samples_the_prior(options, exact):
    net = network(f"neurons z[40] ({options})\nerror prior (precision=2)", torch.float32)
    samples = net.infer({}, start={"z": np.zeros((100, 40))}, solver="langevin", steps=400)
    assert stats.kstest(samples.values["z"].flatten(), exact.cdf).statistic < 0.03


@pytest.mark.parametrize("settings", [{}, {"state_momentum": 0.8}, {"rule": "cpc"}], ids=str)
def test_training_relaxes_to_the_lasso(settings):
    net = coder("activation=identity, prior=laplace", dtype=torch.float32)
    trainer = pcgraph.Trainer(net, steps=2000, step_size=0.3, lr=0, **settings)
    assert_same_code(trainer.step({"x": DATA}).values["z"], lasso(), 2e-4)


@pytest.mark.parametrize(
    "settings",
    [{"rule": "backprop"}, {"settle": 1, "solver": "epc", "steps": 1}],
    ids=str,
)
def test_a_nonnegative_layer_learns_as_a_relu_does(settings):
    nets = [
        network(CHAIN.format(o))
        for o in ("activation=identity, nonnegative=true", "activation=relu")
    ]
    first = nets[0].get_weight("x", "a")
    for net in nets:
        pcgraph.Trainer(net, optimizer="sgd", lr=1, step_size=1e-3, **settings).step(
            {"x": DATA, "y": DATA[:, :3]}
        )
    bounded, rectified = (net.get_weight("x", "a") - first for net in nets)
    assert rectified.abs().max() > 0
    assert (bounded - rectified).abs().max() < 0.01 * rectified.abs().max()


@pytest.mark.parametrize(
    "settings",
    [
        {"rule": "cpc", "solver": "epc"},
        {"rule": "contrastive"},
        {"solver": "langevin"},
        {"nudge": 0.5, "centred": True},
        {"settle": 2},
    ],
    ids=str,
)
def test_the_bound_holds_under_each_rule(settings):
    net = network(CHAIN.format("nonnegative=true") + "recurrent a" * ("settle" in settings))
    result = pcgraph.Trainer(net, **settings).step({"x": DATA, "y": np.eye(3)[[0, 1, 2, 0, 1]]})
    assert 0 <= result.values["a"].min() < result.values["a"].max()


@pytest.mark.cuda
def test_a_gpu_finds_the_lasso():
    net = coder("activation=identity, prior=laplace", dtype=torch.float32, device="cuda")
    assert_same_code(net.infer({"x": DATA}).values["z"], lasso(), 2e-4)


@pytest.mark.parametrize(
    ("options", "settings", "cause"),
    [
        ("prior=cauchy", {"settle": 1}, "would teach nothing"),
        ("prior=laplace", {"rule": "backprop"}, "one error a group"),
        ("nonnegative=true", {"nudge": 0.1}, "add centred=true"),
    ],
)
def test_a_rule_that_cannot_keep_them_is_refused(options, settings, cause):
    with pytest.raises(pcgraph.PCGraphError, match=cause):
        pcgraph.Trainer(network(CHAIN.format(options)), **settings)
