"""The seeded, stratified split into training and test items."""

import numpy as np

from pcgraph.data.classes import Classes, are_classes, are_one_hot, as_numbers
from pcgraph.data.dataset import Dataset, is_empty
from pcgraph.errors import DataError

TEST_SHARE = 0.2


def split(dataset: Dataset, share: float = TEST_SHARE, seed: int = 0) -> tuple[Dataset, Dataset]:
    """(train, test), with `share` of each class, or of each stretch of a real label, for testing.

    Every class keeps an item for training, and items without a label are all trained on. The
    training items are shuffled, so that the first n are mixed; the test items keep their order.
    """
    if not 0 < share < 1:
        raise DataError(f"the share of test items must be between 0 and 1, not {share}")
    if len(dataset) < 2:
        raise DataError(f"{dataset.name} has one item, too few to split into training and test")
    order = np.random.default_rng(seed % 2**64).permutation(len(dataset))
    tested = np.zeros(len(dataset), bool)
    for rows in _strata(dataset, order):
        tested[_spread(rows, share)] = True
    if not tested.any():
        tested[_spread(order, share)] = True
    return dataset.take(order[~tested[order]]), dataset.take(np.flatnonzero(tested))


def _strata(dataset: Dataset, order: np.ndarray) -> list[np.ndarray]:
    """The rows of each class, shuffled; or all labelled rows by the size of their label."""
    labels = dataset.labels
    if labels is not None and are_one_hot(labels):
        labels = labels.argmax(axis=1)
    if labels is None or labels.size != len(labels):
        return [order]
    labels = labels.ravel()
    order = order[~is_empty(labels)[order]]
    keys = None if dataset.classed or are_classes(labels) else as_numbers(labels)
    if keys is not None:
        return [order[np.argsort(keys[order], kind="stable")]]
    keys = Classes.of(labels).numbers(labels)
    order = order[np.argsort(keys[order], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _spread(rows: np.ndarray, share: float) -> np.ndarray:
    """`share` of the rows, evenly spaced: at least one, but never all."""
    count = min(max(round(share * len(rows)), 1), len(rows) - 1)
    return rows[((np.arange(count) + 0.5) * len(rows) / max(count, 1)).astype(int)]
