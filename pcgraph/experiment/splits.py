"""The items that a run trains on, and those that it is scored on."""

import logging
from typing import Any

from pcgraph import data
from pcgraph.data import Dataset
from pcgraph.data.dataset import NoSuchLabelError, folded
from pcgraph.experiment.options import RunOptions, Source
from pcgraph.modes.needs import OF_TRAINED_ITEMS

_log = logging.getLogger("pcgraph")


def training_data(options: RunOptions, labelled: bool) -> tuple[Dataset, Dataset | None]:
    """All training items and the test items. If no mode needs those, a file is trained on whole.

    `labelled` is whether the network has a label, which decides the mode if none is asked for.
    """
    source, columns, seed = options.data, options.columns, options.seed or 0
    label = options.label
    if options.test_data is not None:
        return read(source, part="train", **columns), read_new(options.test_data, label, label)
    asked = set(options.asked_modes)
    if not (asked.difference(OF_TRAINED_ITEMS) if asked else labelled):
        return read(source, part="train", **columns), None
    train, test = split(source, seed=seed, **columns)
    return validation_split(train, seed) if options.validate else (train, test)


def validation_split(train: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    return data.split(train, seed=seed)


def first(dataset: Dataset | None, count: int | None, option: str) -> Dataset | None:
    if dataset is None or count is None:
        return dataset
    if count > len(dataset):
        _log.warning("%s is %d, but there are only %d such items", option, count, len(dataset))
    return dataset.take(slice(count))


def read(source: Source, label: str | None = None, part: str = "test", **columns: Any) -> Dataset:
    if isinstance(source, Dataset):
        return source
    return data.read(source, label=label, part=part, **columns)


def read_new(source: Source, label: str | None, trained_label: str | None) -> Dataset:
    """Items to be answered. They may lack the column that the training items had as their label."""
    try:
        return read(source, label)
    except NoSuchLabelError:
        if folded(label or "") != folded(trained_label or ""):
            raise
        return read(source, None)


def split(
    source: Source, label: str | None = None, seed: int = 0, **columns: Any
) -> tuple[Dataset, Dataset]:
    if isinstance(source, Dataset):
        return data.split(source, seed=seed)
    return data.load(source, label=label, seed=seed, **columns)
