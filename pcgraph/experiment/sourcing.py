"""Recording which items a model was trained on, and finding them again."""

import logging
from dataclasses import replace

from pcgraph.data import Dataset
from pcgraph.data.provenance import TrainedItems
from pcgraph.errors import DataError
from pcgraph.experiment.options import RunOptions, Source
from pcgraph.experiment.splits import read, read_new, split, validation_split
from pcgraph.modes.outcome import Items

_log = logging.getLogger("pcgraph")


def record(trained: Dataset, test: Dataset | None, options: RunOptions) -> TrainedItems:
    separate = test.name if test and options.test_data is not None else None
    found_by = {"test": separate, "label": options.label}
    return replace(TrainedItems.of(trained), **found_by, seed=options.seed or 0)  # type: ignore[arg-type]


def saved_items(record: TrainedItems | None, options: RunOptions, needs_trained: bool) -> Items:
    """The items for a saved model: by default, those of the run that trained it.

    The data that it was trained on is split as it was then. Other data is test items, all of it.
    """
    labels = options.label, record.label if record else options.label
    test = None if options.test_data is None else read_new(options.test_data, *labels)
    if test is not None and not needs_trained:
        return Items(None, test)
    source = options.data if options.data is not None or record is None else record.source
    try:
        items = _recover(record, source, options.label)
    except DataError as error:
        if options.data is not None:
            raise
        items = Items(None, None, f"{error}; name the data with --data")
    return replace(items, test=test or items.test)


def _recover(record: TrainedItems | None, source: Source, label: str | None) -> Items:
    if record is None:
        absence = "the model does not record them, as it was trained on a stream or step by step"
        return Items(None, read_new(source, label, label), absence)
    try:
        if record.test is None:
            train, test = split(source, label or record.label, record.seed)
        else:
            train, test = read(source, label or record.label, "train"), None
    except DataError:
        pass  # new items need no label and no split; a real fault shows when they are read below
    else:
        trained = record.among(train)
        if trained is None and len(train) > record.count:  # it may have been run with --validate
            trained = record.among(validation_split(train, record.seed)[0])
        if trained:
            return _with_test(trained, test, record)

    whole = read_new(source, label, record.label)
    if trained := record.among(whole):
        _log.info("the model was trained on these items, so none of them is held out")
        return Items(trained, whole)
    absence = (
        f"{whole.name} does not hold the {record.count:,} items of {record.source}, "
        "or they have changed"
    )
    return Items(None, whole, absence)


def _with_test(trained: Dataset, test: Dataset | None, record: TrainedItems) -> Items:
    try:
        return Items(trained, test or read_new(record.test, record.label, record.label))
    except DataError as error:
        return Items(trained, None, f"{error}; name them with --test-data")
