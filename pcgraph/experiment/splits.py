"""The items that a run trains on, and those that it is scored on."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pcgraph import data
from pcgraph.data import Dataset
from pcgraph.data.dataset import Rows, folded
from pcgraph.data.splitting import sample_rows, take_alike
from pcgraph.data.text import Text, takes_text
from pcgraph.errors import DataError
from pcgraph.experiment.options import RunOptions, Source, flag
from pcgraph.experiment.series_items import training_series
from pcgraph.experiment.texts import training_text
from pcgraph.modes import MODES
from pcgraph.topology import Topology

Columns = Mapping[str, Any]  # the keywords `label`, `ignore`, `words` and `numbers`


def data_for(options: RunOptions, topology: Topology) -> tuple[Dataset, Dataset | None]:
    """The training and the test part, read as this kind of network needs. Runs and sweeps agree."""
    if topology.delays:
        return training_series(options, topology)
    if takes_text(topology, options.data):
        return training_text(options, topology)
    return training_data(options, labelled=topology.label is not None)


def training_data(options: RunOptions, labelled: bool) -> tuple[Dataset, Dataset | None]:
    """The items to train on, and all test items. If no mode uses those, a file is not split.

    `labelled` is whether the network has a label, which decides the mode if none is asked for.
    """
    source, columns, seed = options.data, options.columns, options.seed or 0
    asked = options.asked_modes
    tested = any(name not in MODES or MODES[name].uses_test_items for name in asked)
    if options.test_data is not None:
        train, test = read(source, columns, "train"), read_new(options.test_data, columns, columns)
    elif not (tested if asked else labelled):
        train, test = read(source, columns, "train"), None
    else:
        train, test = split(source, columns, seed)
        if options.validate:
            train, test = validation_split(train, seed)
    rows = chosen_rows(train, options, "items", seed)
    return train if rows is None else take_alike(train, rows), test


def validation_split(train: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    return data.split(train, seed=seed)


def chosen_rows(dataset: Dataset, options: RunOptions, name: str, seed: int) -> Rows | None:
    """The rows that the option `items` or `test_items` asks for; None for all."""
    count = getattr(options, name)
    if count is not None and count > len(dataset):
        logging.getLogger("pcgraph").warning(
            "%s is %d, but there are only %d such items", flag(name), count, len(dataset)
        )
    if count is None or count >= len(dataset):
        return None
    return (
        slice(count)
        if options.first or isinstance(dataset, Text)
        else sample_rows(dataset, count, seed)
    )


def read(source: Source, columns: Columns, part: str = "test") -> Dataset:
    if isinstance(source, Dataset):
        return data.as_dataset(source, **columns)
    return data.read(source, part=part, **columns)


def read_new(source: Source, columns: Columns, trained: Columns, part: str = "test") -> Dataset:
    """Items to be answered. They may lack the columns that were named for the training data."""
    for key in trained:
        if folded(str(columns.get(key))) == folded(str(trained[key])):
            with suppress(DataError):
                return read(source, columns, part)
            columns = {other: columns[other] for other in columns if other != key}
    return read(source, columns, part)


def split(source: Source, columns: Columns, seed: int) -> tuple[Dataset, Dataset]:
    if isinstance(source, Dataset):
        return data.split(read(source, columns), seed=seed)
    return data.load(source, seed=seed, **columns)
