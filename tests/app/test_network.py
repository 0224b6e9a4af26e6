import copy
import subprocess
import sys

import numpy as np
import pytest
import torch

import pcgraph
from pcgraph.modes import MODES
from pcgraph.topology import options
from tests.app.samples import FEED_FORWARD, RESTORING, STEPS, WORDS, network, stripes, trained

IMAGES, LABELS = stripes(103, seed=1)
TOP = np.arange(36).reshape(6, 6) < 18


@pytest.fixture(scope="module")
def net():
    return trained(lambda labels: WORDS[labels])


def test_describing_a_network_does_not_import_torch():
    code = (
        "import sys, pcgraph; pcgraph.parse('sensory a[2]\\nrecurrent a'); "
        "pcgraph.Builder, pcgraph.Topology, pcgraph.PCGraphError, pcgraph.Callback; "
        "import pcgraph.modes; sys.exit(bool({'torch', 'matplotlib'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_language_knows_the_modes_of_the_table():
    assert set(options.MODES) == set(MODES)


def test_every_export_exists_and_nothing_else():
    assert all(getattr(pcgraph, name).__name__.endswith(name) for name in pcgraph.__all__)
    with pytest.raises(AttributeError, match="no attribute 'Circuit'"):
        _ = pcgraph.Circuit


def test_classes_come_back_as_they_were_written(net):
    assert net.classify(IMAGES).tolist() == WORDS[LABELS].tolist()
    assert trained(lambda labels: 10 * labels - 5).classify(IMAGES).tolist() == list(
        10 * LABELS - 5
    )


def test_without_an_encoding_values_are_the_neurons_own():
    net = network(FEED_FORWARD.replace("tanh)", "tanh, bias=false)"), dtype=torch.float64)
    net.set_bias("label", torch.zeros(3))
    x = torch.randn(20, 6, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    hidden = x.reshape(20, 36) @ net.get_weight("image", "hidden").T
    scores = hidden.tanh() @ net.get_weight("hidden", "label").T
    assert net.classify(x).equal(scores.argmax(dim=1))
    torch.testing.assert_close(net.predict(x), scores)


def test_without_an_encoding_a_class_is_an_index():
    net = network()
    expected = net.infer({"label": torch.eye(3)[[2, 0]]}, **RESTORING).prediction("image")
    torch.testing.assert_close(net.generate([2, 0]), expected)
    with pytest.raises(pcgraph.DataError, match="classes of 'label' are 0 to 2, not 3"):
        net.generate([3])


def test_generated_images_show_their_class(net):
    images = net.generate(["eel", "cat"])
    assert images.shape == (2, 6, 6)
    assert images.mean(dim=1).reshape(2, 3, 2).mean(dim=2).argmax(dim=1).tolist() == [2, 0]


def test_completion_keeps_what_is_known_and_predicts_the_rest(net):
    given = {"image": torch.tensor(IMAGES / 255).float(), "label": torch.eye(3)[LABELS]}
    predicted = net.infer(given, known={"image": torch.tensor(TOP)}, **RESTORING).prediction(
        "image"
    )
    expected = np.where(TOP, IMAGES / 255, predicted.clamp(0, 1))
    np.testing.assert_allclose(net.complete(IMAGES, TOP, WORDS[LABELS]), expected, atol=1e-5)


@pytest.mark.parametrize("filler", [np.nan, np.inf, 0.9, 1e6])
def test_what_an_unknown_pixel_holds_changes_nothing(net, filler):
    x = IMAGES / 255
    covered = np.where(TOP, x, filler)
    torch.testing.assert_close(net.complete(covered, known=TOP), net.complete(x, known=TOP))
    assert net.classify(covered, known=TOP).tolist() == net.classify(x, known=TOP).tolist()


def test_nan_and_keep_hide_as_a_mask_does(net):
    expected = net.complete(IMAGES, known=TOP)
    torch.testing.assert_close(net.complete(np.where(TOP, IMAGES / 255, np.nan)), expected)
    torch.testing.assert_close(net.complete(IMAGES, keep=0.5, part="top"), expected)
    np.testing.assert_allclose(net.complete(IMAGES), IMAGES / 255, atol=1e-6)


def test_images_with_their_channels_first_take_such_a_mask():
    images = np.random.default_rng(0).random((8, 3, 4, 5), dtype=np.float32)
    text = "sensory image[4, 5, 3]\nrecurrent image\ntrain (epochs=1)"
    net = pcgraph.Network(pcgraph.parse(text))
    pcgraph.Trainer(net).fit(images)
    known = np.zeros((3, 4, 5), bool)
    known[1] = True
    completed = net.complete(images, known=known, **STEPS)
    np.testing.assert_allclose(completed[..., 1], images[:, 1], atol=1e-6)
    assert not np.allclose(completed[..., 0], images[:, 0], atol=0.05)


@pytest.mark.parametrize("batch", [1, 32, 200])
def test_the_size_of_a_chunk_changes_no_answer(net, batch):
    masks = np.random.default_rng(0).random((103, 6, 6)) < 0.5
    for task, keywords in [
        (net.complete, {"known": masks, "labels": WORDS[LABELS]}),
        (net.complete, {"keep": 0.3, "part": "random", "start": "random"}),
        (net.denoise, {"noise": 0.2}),
    ]:
        torch.testing.assert_close(task(IMAGES, batch=batch, **keywords), task(IMAGES, **keywords))


@pytest.mark.parametrize("kind", [np.uint8, np.float32])
def test_a_dark_item_is_answered_alike_in_any_chunk(net, kind):
    x = np.concatenate([IMAGES[:3], IMAGES[:1] // 200, IMAGES[:1] // 20]).astype(kind)
    together = net.complete(x, known=TOP)
    np.testing.assert_allclose(together[4, :3], x[4, :3] / 255, atol=1e-6)
    for items, batch in [(x, 1), (x, 2), (pcgraph.data.as_dataset(x), 1)]:
        torch.testing.assert_close(net.complete(items, known=TOP, batch=batch), together)


def test_a_state_dict_brings_the_encoding_and_the_trained_items(net, tmp_path):
    torch.save(torch.nn.Sequential(net).state_dict(), tmp_path / "state.pt")
    other = network(seed=1)
    torch.nn.Sequential(other).load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True))
    assert other.classify(IMAGES).tolist() == WORDS[LABELS].tolist()
    assert other.trained_on == net.trained_on


def test_a_state_dict_of_weights_alone_keeps_the_encoding_or_says_that_there_is_none(net, caplog):
    weights = {name: own for name, own in net.state_dict().items() if name != "_extra_state"}
    twin = copy.deepcopy(net)
    twin.load_state_dict(weights)
    assert (twin.classify(IMAGES).tolist(), caplog.text) == (WORDS[LABELS].tolist(), "")
    network().load_state_dict(weights)
    assert "holds no encoding" in caplog.text


def test_a_copy_answers_with_its_own_weights(net):
    net.classify(IMAGES)
    twin = copy.deepcopy(net)
    twin.set_weight("hidden", "label", -twin.get_weight("hidden", "label"))
    assert (twin.classify(IMAGES) != net.classify(IMAGES)).mean() > 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net.classify(IMAGES, stepz=3), "did you mean 'steps"),
        (lambda net: net.classify(IMAGES, noise=1), "'noise' has no effect in the mode classify"),
        (lambda net: net.classify(IMAGES, batch=0), "batch must be a whole number"),
        (lambda net: net.classify(IMAGES[:, :5]), r"\[6, 6\].*\[5, 6\]"),
        (lambda net: net.classify(IMAGES[:0]), "no items for 'image'"),
        (lambda net: net.classify(IMAGES, known=TOP * 1.0), "known must be boolean"),
        (lambda net: net.complete(IMAGES, known=TOP[:3]), r"known has the shape \[3, 6\]"),
        (lambda net: net.complete(IMAGES, TOP, ["cat"]), "103 for 'image' and 1 for 'label'"),
        (lambda net: net.generate(["cats"]), "did you mean 'cat'"),
        (lambda net: network(FEED_FORWARD).generate([0]), "no edge enters 'image'"),
    ],
)
def test_a_mistake_is_named(net, call, message):
    with pytest.raises(pcgraph.UsageError, match=message):
        call(net)
