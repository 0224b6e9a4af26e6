"""Streams, fits and forecasts of networks with a delay."""

import numpy as np
import pytest
import torch

import pcgraph
from pcgraph import DataError, ModelFileError, Network, Trainer, UsageError, parse

LINEAR = """
    sensory x[3] (range=[-1, 1], bias=false)
    neurons z[2] (activation=identity, bias=false)
    z -> z (delay=1)
    z -> x
"""
FRAMES = np.random.default_rng(0).standard_normal((7, 4, 3))  # [frame, sequence, neuron]


def linear(more="", **options):
    return Network(parse(LINEAR + more), **{"dtype": torch.float64} | options)


def matrices(net):
    return net.get_weight("z", "z", delay=1).numpy(), net.get_weight("z", "x").numpy()


def settled(c, x, prior):
    return np.linalg.solve(np.eye(2) + c.T @ c, (x @ c + prior).T).T


def close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def test_a_linear_net_settles_at_the_closed_form():
    net, random = linear("z -> z (delay=3)"), np.random.default_rng(1)
    a, b, c = (random.standard_normal(shape) / 2 for shape in ((2, 2), (2, 2), (3, 2)))
    net.set_weight("z", "z", a, delay=1)
    net.set_weight("z", "z", b, delay=3)
    net.set_weight("z", "x", c)
    stream, z = net.stream(), [np.zeros((4, 2))] * 3
    for x in FRAMES:
        prior = z[-1] @ a.T + z[-3] @ b.T
        close(stream.peek().prediction("x")[0], prior[0] @ c.T)
        z.append(settled(c, x, prior))
        close(stream.step({"x": x}).values["z"], z[-1])


def test_an_unknown_value_or_frame_is_left_out():
    net = linear()
    (a, c), stream = matrices(net), net.stream()
    z = stream.step({"x": FRAMES[0]}).values["z"].numpy()
    known = np.array([True, False, True])
    z = settled(c[known], FRAMES[1][:, known], z @ a.T)
    close(stream.observe(np.where(known, FRAMES[1], np.nan)).values["z"], z, 1e-6)
    close(stream.step({}).values["z"], z @ a.T, 1e-6)


def test_learning_takes_the_past_as_a_constant():
    net = linear()
    (a, c), before = matrices(net), np.zeros((4, 2))
    stream = Trainer(net, optimizer="sgd", momentum=0, lr=0.1, solver="gd", steps=300).stream()
    for x in FRAMES:
        z = settled(c, x, before @ a.T)
        a, c = a + 0.1 * (z - before @ a.T).T @ before / 4, c + 0.1 * (x - z @ c.T).T @ z / 4
        before = z
        stream.step({"x": x})
    stream.step({})  # teaches nothing
    close(np.vstack(matrices(net)), np.vstack([a, c]))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"solver": "gd"},
        {"solver": "epc"},
        {"solver": "langevin", "temperature": 1e-6},
        {"rule": "cpc"},
        {"rule": "zil"},
        {"rule": "backprop"},
    ],
    ids=str,
)
def test_each_rule_and_solver_learns_a_wave(settings):
    text = "sensory x[1]\nneurons z[4] (activation=identity)\nx -> z (delay=[1, 2])\nz -> x"
    wave, net = np.sin(np.arange(124) * 1.3), Network(parse(text))
    Trainer(net, epochs=12, lr=0.05, weight_decay=0, **settings).fit(wave[:120])
    close(net.forecast(wave[:120], horizon=4), wave[120:], 0.1)


def test_what_cannot_work_in_time_is_refused_with_the_cause():
    with pytest.raises(UsageError, match="latents would never see the frame"):
        Trainer(linear(), settle=2, solver="gd")
    with pytest.raises(UsageError, match="a frame needs its past"):
        Trainer(linear()).step({"x": FRAMES[0]})
    with pytest.raises(UsageError, match="no edge has a delay"):
        Network(parse("sensory x[3]\nneurons z[2]\nz -> x")).forecast(FRAMES[0])
    stream = linear().stream()
    stream.step({"x": FRAMES[0]})
    with pytest.raises(DataError, match="carries 4 sequences, but the frame has 2"):
        stream.step({"x": FRAMES[1, :2]})


def test_sequences_of_unequal_length_are_each_forecast_from_their_own_end():
    net, sequences = linear(), [FRAMES[:5, 0], FRAMES[:2, 1], FRAMES[:, 2]]
    (a, c), found = matrices(net), net.forecast(sequences, horizon=2)
    for sequence, own in zip(sequences, found, strict=True):
        z = np.zeros((1, 2))
        for x in sequence:
            z = settled(c, x[None], z @ a.T)
        close(own, np.vstack([z @ a.T @ c.T, z @ a.T @ a.T @ c.T]), 1e-6)


def test_a_resumed_stream_goes_on_as_an_unbroken_one(tmp_path):
    net, path = linear(), tmp_path / "stream.safetensors"
    stream = Trainer(net).stream()
    for x in FRAMES[:3]:
        stream.step({"x": x})
    stream.save(path)
    twin = Network.load(path)
    resumed = Trainer(twin).stream(resume=path)
    for x in FRAMES[3:]:
        close(resumed.step({"x": x}).values["z"], stream.step({"x": x}).values["z"], 0)
    assert resumed.frames == 7
    close(np.vstack(matrices(twin)), np.vstack(matrices(net)), 0)
    with pytest.raises(ModelFileError, match="other weights"):
        net.stream(resume=path)


def test_a_resumed_fit_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    whole, broken, resumed = (linear() for _ in range(3))
    sequences, path = [FRAMES[:5, 0], FRAMES[:, 1]], tmp_path / "checkpoint"
    Trainer(whole, epochs=3).fit(sequences)
    Trainer(broken, epochs=3).fit(sequences, checkpoint=path, callbacks=[lambda t, _: t.stop()])
    Trainer(resumed, epochs=3).fit(sequences, checkpoint=path, resume=True)
    close(np.vstack(matrices(resumed)), np.vstack(matrices(whole)), 0)


def test_white_noise_is_not_predicted_and_no_forecast_sees_its_frame(tmp_path):
    noise = np.random.default_rng(2).standard_normal(1000)
    run = pcgraph.run("temporal", data=pcgraph.data.as_series(noise), epochs=10, horizon=2)
    scores, predicted = (
        run.metrics["forecast"],
        run.outcomes["forecast"].arrays["predicted"].ravel(),
    )
    assert 0.99 < scores["rmse"] / noise[800:].std() < 1.2
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((predicted - noise[800:]) ** 2)), 1e-4)
    assert scores["baseline"]["rmse"] == pytest.approx(
        np.sqrt(np.mean((noise[798:-2] - noise[800:]) ** 2)), 1e-4
    )
    close(run.net.forecast(noise[:799], horizon=2)[1], predicted[0], 1e-4)


def test_the_shipped_hidden_layer_learns_a_chaotic_map():
    x = np.zeros(400)  # Hénon's map, whose deviation is 0.7
    for t in range(2, len(x)):
        x[t] = 1 - 1.4 * x[t - 1] ** 2 + 0.3 * x[t - 2]
    run = pcgraph.run("temporal", data=pcgraph.data.as_series(x))
    assert run.metrics["forecast"]["rmse"] < 0.15


@pytest.mark.cuda
def test_streams_and_fits_on_a_gpu_agree_with_the_cpu():
    found = []
    for device in ("cpu", "cuda"):
        net = linear("x -> x (delay=[1, 2])", dtype=torch.float32, device=device)
        trainer = Trainer(net, solver="gd", optimizer="sgd", lr=0.05, epochs=3)
        holed = np.where(FRAMES[:, 1] > 1, np.nan, FRAMES[:, 1])
        trainer.fit([FRAMES[:5, 0], holed])
        for stream in (trainer.stream(), net.stream()):
            for x in FRAMES:
                stream.observe(x)
        found.append([*net.tensors().values(), stream.forecast(3), net.forecast(holed, 3)])
    torch.testing.assert_close(found[1], found[0], atol=1e-4, rtol=1e-3, check_device=False)
