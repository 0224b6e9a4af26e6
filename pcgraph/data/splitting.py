"""Seeded, stratified choices of items: the split into training and test items, and samples."""

from dataclasses import replace

import numpy as np

from pcgraph.data.classes import Classes, are_one_hot, as_numbers
from pcgraph.data.columns import are_classes
from pcgraph.data.dataset import Column, Dataset, Rows, is_empty
from pcgraph.data.series import Series
from pcgraph.errors import DataError

TEST_SHARE = 0.2


def split(dataset: Dataset, share: float = TEST_SHARE, seed: int = 0) -> tuple[Dataset, Dataset]:
    """(train, test), with `share` of each class, or of each stretch of a real label, for testing.

    Every class keeps an item for training, and items without a label are all trained on. The
    training items are shuffled; the test items keep their order. A Series is split by time.
    """
    if not 0 < share < 1:
        raise DataError(f"the share of test items must be between 0 and 1, not {share}")
    if isinstance(dataset, Series):
        return dataset.split(share)
    if len(dataset) < 2:
        raise DataError(f"{dataset.name} has one item, too few to split into training and test")
    order = np.random.default_rng(seed % 2**64).permutation(len(dataset))
    tested = np.zeros(len(dataset), bool)
    for rows in _strata(dataset, order):
        tested[_test_rows(rows, share)] = True
    if not tested.any():
        tested[_test_rows(order, share)] = True
    return dataset.take(order[~tested[order]]), dataset.take(np.flatnonzero(tested))


def sample_rows(dataset: Dataset, count: int, seed: int = 0) -> np.ndarray:
    """`count` rows in order. Each class has its share and, if `count` allows, at least one row."""
    random = np.random.default_rng([seed % 2**64, 3])
    order = random.permutation(len(dataset))
    strata = _strata(dataset, order)
    strata.append(order[~np.isin(order, np.concatenate(strata))])  # the items without a label
    sizes = np.array([len(rows) for rows in strata])
    owners = np.repeat(np.arange(len(strata)), sizes)
    ranks = np.concatenate([np.arange(size) for size in sizes])
    # Deal out the places: one to each class, the largest first, and then in proportion.
    turns = np.where(ranks == 0, -sizes[owners], (ranks + 0.5) / sizes[owners])
    counts = np.bincount(owners[np.argsort(turns, kind="stable")[:count]], minlength=len(strata))
    shares = zip(strata, counts.tolist(), strict=True)
    chosen = [_spaced(rows, share, random.random()) for rows, share in shares]
    return np.sort(np.concatenate(chosen))


def take_alike(dataset: Dataset, rows: Rows) -> Dataset:
    """The items at `rows`, whose labels stay classes or quantities however few they are."""
    part, label = dataset.take(rows), dataset.label or ""
    if dataset.labels is None or dataset.labels.size != len(dataset):
        return part
    column, classes = dataset.columns.get(label, Column()), are_classes(dataset.labels.ravel())
    if column.chosen or classes == are_classes(part.fields[label].ravel()):
        return part
    if classes:
        return replace(part, classed=True)
    return replace(part, columns={**part.columns, label: replace(column, chosen=True)})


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


def _test_rows(rows: np.ndarray, share: float) -> np.ndarray:
    """`share` of the rows, evenly spaced: at least one, but never all."""
    return _spaced(rows, min(max(round(share * len(rows)), 1), len(rows) - 1), 0.5)


def _spaced(rows: np.ndarray, count: int, offset: float) -> np.ndarray:
    return rows[((np.arange(count) + offset) * len(rows) / max(count, 1)).astype(int)]
