"""`pcgraph draw` on a saved model, and the formats of a run's pictures."""

from pathlib import Path

import numpy as np
import pytest

import pcgraph
from pcgraph import pictures
from pcgraph.pictures import Picture

MODEL = "out/model.safetensors"


@pytest.fixture
def draw(pcg, monkeypatch):
    """Trains `both.pct`. Pictures stay empty files, since their numbers are what is checked."""
    monkeypatch.setattr(Picture, "rendered", lambda *_: b"")
    assert pcg("run both.pct --data train.npz --test-data test.npz --epochs 1 --out out").code == 0
    return lambda words: pcg(f"draw {MODEL} {words}")


def test_each_picture_of_a_saved_model(draw):
    net, test = pcgraph.Network.load(MODEL), pcgraph.data.read("test.npz")
    given, _ = net.encoding.encode(test, slice(None), ["image"])
    for words in ("weights label hidden", "fields", "activity hidden --item 7", "latents -o l.pdf"):
        assert draw(words).code == 0
    weights = np.load("model-weights.numbers.npz")["weights"]
    np.testing.assert_array_equal(weights, net.get_weight("label", "hidden"))
    first = np.load("model-fields.numbers.npz")["fields"][0]
    np.testing.assert_array_equal(first.ravel(), net.get_weight("image", "hidden")[0])

    values = net.infer(given, **net.topology.modes["classify"]).values["hidden"]
    path = np.load("model-activity.numbers.npz")["hidden"]
    np.testing.assert_allclose(path[-1], values[7], atol=1e-4)
    points = np.loadtxt("l.numbers.csv", delimiter=",", skiprows=1, usecols=0)
    first, _ = pictures.latents(values).numbers.values()
    np.testing.assert_allclose(points, first, atol=1e-3)

    for words, message in [
        ("weight", "did you mean 'weights'"),
        ("weights image", "its source and its target"),
        ("fields --item 0", "--item has no effect"),
        ("activity --item 103", "there are 103 items"),
        ("latents image", "'image' is sensory"),
        ("latents -o a.jpg", "not '.jpg'"),
    ]:
        ending = draw(words)
        assert (ending.code, message in ending.err) == (2, True), ending.err


def test_a_net_with_delays_is_drawn_frame_by_frame(pcg, monkeypatch):
    monkeypatch.setattr(Picture, "rendered", lambda *_: b"")
    text = "sensory x\nneurons z[2] (activation=tanh)\nz -> x\nz -> z (delay=[1, 2])"
    Path("t.pct").write_text(text)
    series = np.random.default_rng(0).normal(size=(2, 10, 3))
    np.save("series.npy", series)
    assert pcg("run t.pct --data series.npy --epochs 1 --out out").code == 0
    for words in ("activity z x:forward --item 1", "latents", "weights z z --delay 2"):
        ending = pcg(f"draw {MODEL} {words}")
        assert ending.code == 0, ending.err
    net = pcgraph.Network.load(MODEL)
    stream = net.stream()
    results = [stream.observe(series[:, frame]) for frame in range(10)]
    drawn = np.load("model-activity.numbers.npz")
    assert np.ptp(drawn["z"]) > 0.1
    np.testing.assert_allclose(drawn["z"], [r.values["z"][1] for r in results], atol=1e-3)
    errors = [r.errors["x:forward"][1] for r in results]
    np.testing.assert_allclose(drawn["x:forward"], errors, atol=1e-3)
    points = np.loadtxt("model-latents.numbers.csv", delimiter=",", skiprows=1)[:, :2]
    np.testing.assert_allclose(points, [r.values["z"][0] for r in results], atol=1e-3)
    weights = np.load("model-weights.numbers.npz")["weights"]
    np.testing.assert_array_equal(weights, net.get_weight("z", "z", delay=2))


def test_a_run_writes_each_format_that_is_asked_for(pcg, rendering, monkeypatch):
    monkeypatch.setattr(Picture, "rendered", lambda picture, suffix: suffix.encode())
    run = "run forward.pct --data train.npz --epochs 1 --out out --pictures"
    assert "not '.eps'" in pcg(f"{run} eps").err
    assert not Path("out").exists()
    assert pcg(f"{run} svg,PDF").code == 0
    names = {path.name.removeprefix("classify") for path in Path("out").glob("classify*")}
    assert names == {".npz", ".svg", ".pdf", ".numbers.csv"}
    assert "needs a saved model" in pcg("draw forward.pct weights").err

    ending = pcg(f"draw {MODEL} activity")  # a forward pass has no steps of its own
    assert "from zeros" in ending.err
    assert len(np.load("model-activity.numbers.npz")["rms of hidden"]) == 51
