import itertools

import numpy as np
import pytest
import torch

import pcgraph
from pcgraph.learning.augmentation import augmented
from tests.app.samples import FEED_FORWARD, network, same_weights, stripes
from tests.plan.gpu import counting_waits

MOVES = {"flip": True, "shift": 2}


def make(text, settings=MOVES, **options):
    return pcgraph.Trainer(pcgraph.Network(pcgraph.parse(text), **options), **settings)


def moves_between(before, after, shift=2):
    """Each (mirrored, down, across) that turns one image into the other."""
    height, width = before.shape[:2]
    border = [(shift, shift)] * 2 + [(0, 0)] * (before.ndim - 2)
    padded = [np.pad(image, border, "edge") for image in (before, before[:, ::-1])]
    starts = range(2 * shift + 1)
    return [
        (mirrored, top - shift, left - shift)
        for mirrored, top, left in itertools.product((0, 1), starts, starts)
        if np.array_equal(padded[mirrored][top : top + height, left : left + width], after)
    ]


@pytest.mark.parametrize(
    ("settings", "count"), [(MOVES, 50), ({"flip": True}, 2), ({"shift": 1}, 9)]
)
def test_each_item_gets_its_own_move_and_every_move_occurs(settings, count):
    trainer = make("sensory image[5, 7, 3], label[2]\nimage -> label", settings)
    images = np.random.default_rng(0).random((400, 5, 7, 3), np.float32)
    given = {"image": images.copy(), "label": np.ones((400, 2))}
    first, second = (trainer.step(given).values["image"].numpy() for _ in range(2))
    moves = [moves_between(*pair) for pair in zip(images, first, strict=True)]
    assert all(moves)
    assert len({each[0] for each in moves}) == count
    assert not np.array_equal(first, second)
    assert np.array_equal(given["image"], images)


def test_a_target_image_and_the_known_mask_move_with_the_image():
    trainer = make("sensory image[6, 6], label[6, 6]\nimage -> label", MOVES | {"steps": 0})
    images = torch.rand(20, 6, 6, generator=torch.Generator().manual_seed(0)) + 1
    known = images > 1.3
    given = {"image": images.where(known, torch.nan), "label": images}
    values = trainer.step(given, known={"image": known}).values
    assert not values["label"].equal(images)
    assert (values["image"] == values["label"]).equal(values["label"] > 1.3)


def test_a_resumed_fit_repeats_the_moves_and_queries_make_none(tmp_path):
    images, labels = stripes(40)
    whole, plain, resumed = (network(FEED_FORWARD) for _ in range(3))
    pcgraph.Trainer(whole, epochs=2, **MOVES).fit(images, labels)
    pcgraph.Trainer(plain, epochs=2).fit(images, labels)
    saving = {"checkpoint": tmp_path / "checkpoint", "resume": True}
    for stops in ([lambda trainer, _: trainer.stop()], []):
        pcgraph.Trainer(resumed, epochs=2, **MOVES).fit(images, labels, callbacks=stops, **saving)
    assert same_weights(whole, resumed)
    assert not same_weights(whole, plain)

    whole.save(tmp_path / "model")
    loaded = pcgraph.Network.load(tmp_path / "model")
    assert loaded.topology.train.items() >= MOVES.items()
    plain.restore(whole.tensors())
    x = {"image": images / 255}
    assert loaded.infer(x).values["label"].equal(plain.infer(x).values["label"])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ("image[12], label[2]", r"need images.*none in 'image' \[12\] and 'label' \[2\]"),
        ("image[40, 3], label[2]", "need images"),
        ("image[4, 4], label[2]", "shift=4 would move a whole image out of sight"),
        ("image[12, 12], label[6, 6]", "one size, but 'image' is 12 x 12 and 'label' is 6 x 6"),
    ],
)
def test_what_cannot_be_moved_is_refused_before_the_fit(shapes, message):
    trainer = make(f"sensory {shapes}\nimage -> label", {"shift": 4})
    groups, random = trainer.net.topology.groups.values(), np.random.default_rng(0)
    with pytest.raises(pcgraph.DataError, match=message):
        trainer.fit(*(random.random((9, *group.shape)) for group in groups))
    assert trainer.net.encoding is None


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_moves_are_the_same_on_each_device_and_read_nothing_back(device):
    images, settings = torch.rand(9, 108), pcgraph.Trainer(network(), **MOVES).settings

    def move(images):
        inputs, random = {("value", "image"): images}, np.random.default_rng(0)
        return augmented(inputs, {"image": (6, 6)}, settings, random)["value", "image"]

    there = images.to(device)
    with counting_waits() as waits:
        there = move(there)
    assert there.cpu().equal(move(images))
    assert len(waits) <= (device == "cuda")  # the draws are sent
