import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pcgraph.data import as_dataset, split
from pcgraph.data.splitting import sample_rows


def labelled(labels):
    return as_dataset((np.arange(len(labels))[:, None], labels))


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6), st.integers(0, 99))
def test_each_class_gives_a_fifth_and_keeps_an_item(sizes, seed):
    sizes = [10, *sizes]
    labels = np.repeat(list("abcdefg")[: len(sizes)], sizes)
    train, test = split(labelled(labels), seed=seed)
    assert sorted([*train.positions, *test.positions]) == list(range(len(labels)))
    assert np.array_equal(labels[train.positions], train.labels)
    assert np.all(np.diff(test.positions) > 0)
    for name, size in zip("abcdefg", sizes, strict=False):
        assert name in train.labels
        assert abs(np.sum(test.labels == name) - size / 5) < 1


def test_the_seed_decides_and_the_first_items_are_mixed():
    items = labelled(np.repeat([0, 1, 2], 100))
    first, again, other = (split(items, seed=seed) for seed in (1, 1, 2))
    assert first[0].positions.tolist() == again[0].positions.tolist()
    assert first[1].positions.tolist() != other[1].positions.tolist()
    assert set(first[0].labels[:20]) == {0, 1, 2}


def test_real_labels_are_tested_over_their_whole_range():
    _, test = split(labelled(np.arange(100) + 0.5))
    assert np.bincount((test.labels // 10).astype(int)).tolist() == [2] * 10


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6), st.floats(0, 1), st.integers(0, 99))
def test_a_sample_has_its_size_and_each_class_its_share(sizes, share, seed):
    labels = np.repeat(["", *"abcde"][: len(sizes)], sizes)
    count = max(1, int(share * len(labels)))
    rows = sample_rows(labelled(labels), count, seed)
    assert len(rows) == count
    assert np.all(np.diff(rows) > 0)
    _, taken = np.unique(labels[rows], return_counts=True)
    assert len(taken) == min(count, len(sizes))
    if count >= len(sizes):
        assert np.all(np.abs(taken - count * np.array(sizes) / len(labels)) < len(sizes))


def test_a_sample_of_real_labels_covers_their_range():
    rows = sample_rows(labelled(np.arange(100) + 0.5), 10)
    assert (rows // 10).tolist() == list(range(10))


def test_items_without_a_label_are_trained_on():
    _, test = split(labelled(["a"] * 10 + [None] * 10))
    assert test.labels.tolist() == ["a", "a"]
