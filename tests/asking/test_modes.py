"""encode, surprise and probabilities, against closed forms and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge

import pcgraph
from pcgraph.modes.encode import _PENALTIES, _probe
from pcgraph.modes.probabilities import calibration_error, from_scores
from tests.app.samples import FEED_FORWARD, SETTLING, WORDS, network, stripes

FACTORS = "sensory x[5]\nneurons z[2] (activation=identity, prior=normal)\nz -> x\n"


def test_a_linear_model_encodes_and_is_surprised_as_its_closed_form_says():
    net, random = pcgraph.Network(pcgraph.parse(FACTORS)), np.random.default_rng(0)
    w, x = random.normal(size=(5, 2)), random.normal(size=(7, 5))
    net.set_weight("z", "x", w)
    net.set_bias("x", np.zeros(5))
    z = np.linalg.solve(np.eye(2) + w.T @ w, w.T @ x.T).T
    codes = net.encode(x, tolerance=1e-8, batch=3)
    assert list(codes) == ["z"]
    assert codes["z"].numpy() == pytest.approx(z, abs=2e-3)
    energy = (x * np.linalg.solve(np.eye(5) + w @ w.T, x.T).T).sum(axis=1) / 2
    assert net.surprise(x, tolerance=1e-8, batch=3).numpy() == pytest.approx(energy, rel=1e-3)


def test_a_run_of_a_settling_network_encodes_and_is_surprised(tmp_path):
    (x, y), (test_x, test_y) = stripes(60), stripes(30, 1)
    run = pcgraph.run(
        pcgraph.parse(SETTLING),
        mode="encode,surprise",
        data=pcgraph.data.as_dataset((x, WORDS[y])),
        test_data=pcgraph.data.as_dataset((test_x, WORDS[test_y])),
        out=tmp_path,
    )
    assert run.metrics["encode"] == {"accuracy": 1, "baseline": {"accuracy": 1}, "items": 30}
    result = run.net.infer({"image": test_x / 255}, **run.net.topology.modes["encode"])
    assert np.load(tmp_path / "encode.npz")["hidden"] == pytest.approx(
        result.values["hidden"].numpy(), abs=1e-5
    )
    energy = np.square(result.errors["image:backward"].numpy()).sum(axis=(1, 2)) / 2
    assert np.load(tmp_path / "surprise.npz")["energy"] == pytest.approx(energy, rel=1e-3)


def test_a_sweep_and_an_exploration_take_the_metrics_of_each_mode(monkeypatch):
    monkeypatch.setenv("PCGRAPH_KERNELS", "torch")
    x, y = gaussian_classes(60, 0)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 0] ** 2, "label": WORDS[y]})
    names = ["impute.nrmse", "surprise.energy", "encode.accuracy", "classify.ece"]
    options = {"data": frame, "epochs": 1, "workers": 1}
    found = pcgraph.explore(
        " and ".join(f"{n} < 99" for n in names), trials=1, seeds=1, max_size=4, **options
    )
    assert found.trials[0].metrics.keys() >= set(names)
    trials = []
    pcgraph.sweep(
        "bpcn", {"width": [4]}, score=names, on_trial=lambda t, *_: trials.append(t), **options
    )
    again = pcgraph.run(
        "bpcn",
        mode="impute,surprise,encode,classify",
        params={"width": 4},
        data=frame,
        epochs=1,
        validate=True,
    )
    for name in names:
        mode, metric = name.split(".")
        assert trials[-1].metrics[name] == pytest.approx(again.metrics[mode][metric], rel=1e-3)


@pytest.mark.parametrize("width", [5, 60])
def test_the_probe_is_a_ridge_regression(width):
    random = np.random.default_rng(0)
    x, asked = random.normal(size=(2, 30, width))
    y = x[:, :2] + random.normal(size=(30, 2))
    scale = np.square(x - x.mean(axis=0)).sum() / min(width, 29)
    fits = [Ridge(scale * penalty).fit(x, y).predict(asked) for penalty in _PENALTIES]
    assert any(np.allclose(_probe(x, y, asked), fit) for fit in fits)


def test_cross_entropy_gives_its_own_softmax():
    net, x = network(FEED_FORWARD + "error forward of label (loss=cross_entropy)"), stripes(4)[0]
    hidden = np.tanh(net.encode(x / 255)["hidden"].numpy())
    logits = hidden @ np.asarray(net.get_weight("hidden", "label")).T + np.asarray(
        net.get_bias("label")
    )
    assert net.probabilities(x / 255).numpy() == pytest.approx(softmax(logits, axis=1), abs=1e-5)


def test_tried_classes_follow_their_energies():
    net = pcgraph.Network(pcgraph.parse("sensory x[3], y[2]\ny -> x (init=1)\n"))
    x, means = np.eye(3), np.asarray(net.get_weight("y", "x")).T + np.asarray(net.get_bias("x"))
    expected = softmax(-np.square(x[:, None] - means).sum(axis=2) / 2, axis=1)
    assert net.probabilities(x, try_classes=True).numpy() == pytest.approx(expected, abs=1e-5)


def test_least_squares_scores_become_a_distribution():
    scores = np.array([[1.3, 0.1, -0.2], [0.9, 0.3, -0.5], [-4, -4, -4]])
    expected = np.array([[1, 0, 0], [8 / 9, 1 / 9, 0], [1 / 3] * 3])  # (0.8 / 0.2) ** 1.5 is 8
    expected = (expected + 0.001 / 3) / 1.001
    assert from_scores(network().topology, "label", scores) == pytest.approx(expected)


def gaussian_classes(count, seed):
    """Unit variance around -1 and 1, so the log odds are 2 x."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=count)
    return random.normal(2 * y - 1)[:, None], y


@pytest.mark.parametrize("edge", ["x -> y\nerror forward of y (loss=cross_entropy)", "y -> x"])
def test_calibration_finds_the_true_odds_and_is_saved(edge, tmp_path):
    topology = pcgraph.parse(f"sensory x[1] (range=[-2, 2])\nsensory y[2]\n{edge}")
    net, x = pcgraph.Network(topology), np.linspace(-1, 1, 5)[:, None]
    pcgraph.Trainer(net, lr=0.1).fit(*gaussian_classes(2000, 0), epochs=8)
    if edge != "y -> x":  # a fit calibrates only a network that tries the classes
        assert net.sharpness == 1
        for weight in net.parameters():
            weight.data *= 3
        assert net.calibrate(*gaussian_classes(2000, 1)) == pytest.approx(1 / 3, rel=0.2)
    assert net.sharpness != 1
    found = net.probabilities(x).numpy()
    assert found[:, 1] == pytest.approx(expit(2 * x[:, 0]), abs=0.06)
    net.save(tmp_path / "m.safetensors")
    twin = pcgraph.Network(topology)
    twin.load_state_dict(net.state_dict())
    for copy in (twin, pcgraph.Network.load(tmp_path / "m.safetensors")):
        assert copy.probabilities(x).numpy() == pytest.approx(found)


def test_the_calibration_error_weighs_each_bins_gap():
    probabilities = np.array([[0.9, 0.1]] * 3 + [[0.4, 0.6]])
    expected = 0.75 * (0.9 - 2 / 3) + 0.25 * 0.4
    assert calibration_error(probabilities, np.array([0, 0, 1, 1])) == pytest.approx(expected)
