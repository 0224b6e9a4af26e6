"""What a fit hides of its items. The shares are free to change, so no test pins them."""

import numpy as np
import pandas as pd
import pytest

from pcgraph import Network, Trainer, parse
from pcgraph.learning.hiding import draw_cues

TWO_WAY = "neurons a[4]\nbidirectional x -> a -> y"
IMAGES = parse(f"sensory x[6, 5, 3], y[4]\n{TWO_WAY}")


def drawn(topology=IMAGES, share=1.0, seed=0, encoding=None):
    return draw_cues(topology, encoding, 600, share, np.random.default_rng(seed))


def is_uniform(masks):
    """Along the last axis."""
    return (masks.all(-1) == masks.any(-1)).all()


def test_a_pixel_is_hidden_with_all_its_colours_and_a_label_as_a_whole():
    shown, _ = drawn()
    assert is_uniform(shown["x"].reshape(600, 30, 3))
    assert not is_uniform(shown["x"])
    assert is_uniform(shown["y"])
    assert set(shown["y"][:, 0]) == {False, True}
    assert shown["x"].any(0).all()
    assert not shown["x"].all(0).any()


def test_a_column_of_words_is_hidden_with_all_its_neurons():
    table = pd.DataFrame(
        {"p": np.sin(np.arange(12)), "q": [*"uvw"] * 4, "r": np.arange(12) % 5 / 3}
    )
    net = Network(parse(f"sensory x[5], y[2]\n{TWO_WAY}"))
    Trainer(net).fit(table, np.arange(12) % 2, epochs=1)
    shown = drawn(net.topology, encoding=net.encoding)[0]["x"]
    assert is_uniform(shown[:, 1:4])
    assert not is_uniform(shown[:, :2])
    assert not is_uniform(shown[:, 3:])


def test_an_image_with_no_pixel_left_keeps_its_label():
    shown, noisy = drawn(parse(f"sensory x[20, 20], y[4]\n{TWO_WAY}"))
    blank = np.setdiff1d(np.flatnonzero(~shown["x"].any(1)), noisy)
    assert len(blank)
    assert shown["y"][blank].all()


def test_a_noisy_item_has_nothing_clamped():
    shown, noisy = drawn()
    assert len(noisy)
    assert not shown["x"][noisy].any()
    assert not shown["y"][noisy].any()


@pytest.mark.parametrize("share", [0.0, 0.3])
def test_the_other_items_are_asked_only_for_their_label(share):
    shown, _ = drawn(share=share)
    plain = shown["x"].all(1) & ~shown["y"].any(1)
    assert plain.mean() == pytest.approx(1 - share, abs=0.06 * bool(share))


def test_only_a_group_that_is_predicted_and_feeds_another_gets_a_mask():
    text = "sensory x[4], y[2], z[3]\nneurons a[4]\nx -> a -> y\nz <-> a"
    assert drawn(parse(text))[0].keys() == {"z"}


def test_the_masks_follow_the_seed_and_the_batch():
    def masks(seed):
        trainer = Trainer(Network(IMAGES, seed=seed), hide=0.9)
        for _ in range(2):
            trainer.step({"x": np.zeros((8, 90)), "y": np.eye(4).repeat(2, 0)})
            yield trainer._shown["x"].tobytes()

    first, again, other = ([*masks(seed)] for seed in (0, 0, 1))
    assert first == again
    assert len({*first, *other}) == 4
