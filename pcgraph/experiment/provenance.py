"""Recording which items a model was trained on, and finding them again for a saved model."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from pcgraph.data import Dataset, Encoding, Series, Text
from pcgraph.data.dataset import Rows
from pcgraph.data.provenance import TrainedItems, digests, packed, paired, unpacked
from pcgraph.errors import DataError
from pcgraph.experiment import splits
from pcgraph.experiment.held_out import held_out, shares_copies
from pcgraph.experiment.options import RunOptions, Source
from pcgraph.experiment.texts import new_characters, saved_text
from pcgraph.modes.items import Items

_log = logging.getLogger("pcgraph")


def record_of(items: Items, encoding: Encoding, options: RunOptions) -> TrainedItems:
    """The record of a new run. Also notes in `items` which test items are held out."""
    trained, test = items.need_trained(), items.test
    separate = test is not None and options.test_data is not None
    record = replace(
        TrainedItems.of(trained, encoding),
        test=test.name if test and separate else None,
        label=options.label,
        seed=options.seed or 0,
        columns={name: own for name, own in options.columns.items() if name != "label"}
        | options.timing,
    )
    if isinstance(test, Text):
        items.held_out = new_characters(test, record)
        return record
    if test is None or isinstance(test, Series):  # a series is held out by time
        return record
    if (separate and not _are_one_split(trained, test)) or shares_copies(test, record, encoding):
        items.held_out = held_out(test, record, encoding)
    return _with_held_out(record, test, encoding, items.scored)


def _with_held_out(
    record: TrainedItems, test: Dataset, encoding: Encoding, rows: Rows
) -> TrainedItems:
    with suppress(DataError):  # test items need only the groups that their modes clamp
        record = replace(record, held_out_digests=packed(digests(test, encoding)[rows]))
    return record


def _are_one_split(first: Dataset, second: Dataset) -> bool:
    if first.name != second.name or first.positions is None or second.positions is None:
        return False
    return not np.isin(second.positions, first.positions).any()


def saved_items(
    record: TrainedItems | None, encoding: Encoding | None, options: RunOptions, with_trained: bool
) -> Items:
    """The items for a saved model: by default, those of the run that trained it.

    The data that it was trained on is split as it was then. Other data is test items, all of it.
    """
    if encoding and encoding.text:
        return saved_text(record, options)
    if record is None or encoding is None:
        source = options.data if options.test_data is None else options.test_data
        absence = "the model does not record them, as it was trained on a stream or step by step"
        return Items(None, splits.read_new(source, options.columns, options.columns), absence)
    items = _Finder(record, encoding, options).items(with_trained)
    if encoding.label and record.label_mean is not None:
        items.means[encoding.label] = np.array(record.label_mean)
    return items


class _Finder:
    """Reads the data that a record and the options name, each source at most once in each way."""

    def __init__(self, record: TrainedItems, encoding: Encoding, options: RunOptions) -> None:
        self._record, self._encoding, self._options = record, encoding, options
        self._remembered = ({"label": record.label} if record.label else {}) | record.columns
        self._columns = self._remembered | options.columns
        self._source = record.source if options.data is None else options.data
        self._parts: Callable[..., tuple[Dataset, Dataset | None]] = cache(self._parts_of)
        self._read: Callable[..., Dataset] = cache(self._whole)
        self._exact = record.digests is not None
        if not self._exact:
            self._add_digests()

    def items(self, with_trained: bool) -> Items:
        record, options = self._record, self._options
        items, origin = Items(None, None), options.test_data
        if origin is None or with_trained or record.label_mean is None:
            try:
                items = self._in_source()
            except DataError as error:
                if options.data is not None:
                    raise
                items.absence = f"{error}; name the data with --data"
        if origin is None and (options.data is None or items.test is None):
            origin = record.test
        try:
            items.test = items.test if origin is None else self._read(origin)
        except DataError as error:
            if options.test_data is not None:
                raise
            items.test, items.absence = None, f"{error}; name them with --test-data"
        if items.test is not None:
            is_source = self._is_source(items.test, self._source if origin is None else origin)
            items.held_out = held_out(items.test, record, self._encoding, is_source)
        return items

    def _in_source(self) -> Items:
        """Split as in training, if that still separates the trained items; otherwise whole."""
        record, (train, test) = self._record, self._parts(self._source)
        trained = self._trained_among(train)
        has_new_items = len(train) > record.count and train.name != record.source
        if trained and (test or (record.test and not has_new_items)):
            return Items(trained, test)
        whole = self._read(self._source)
        absence = (
            f"{whole.name} does not hold the {record.count:,} items of {record.source}, "
            "or they have changed"
        )
        return Items(trained or self._trained_among(whole), whole, absence)

    def _trained_among(self, dataset: Dataset) -> Dataset | None:
        if not self._exact or len(dataset) < self._record.count:
            return None
        with suppress(DataError):  # other columns, so other items
            wanted = unpacked(self._record.digests or "")[: self._record.count]
            rows = paired(wanted, digests(dataset, self._encoding))
            if np.array_equal(rows, np.arange(len(dataset))):
                return dataset
            return dataset.take(rows) if rows.min() >= 0 else None
        return None

    def _is_source(self, test: Dataset, origin: Source) -> bool:
        """Whether `test` is all that lies at the path of the training data, not a part of it."""
        if isinstance(origin, Dataset) or test.name != self._record.source:
            return False
        if test.positions is not None:
            return False
        return len(test) == len(splits.read_new(origin, self._columns, self._remembered, "train"))

    def _add_digests(self) -> None:
        """A model without digests gets them from its items, if those are found unchanged.

        Otherwise any item that is now at the path of its training data may have been trained on.
        """
        for source in (self._source, self._record.source):
            with suppress(DataError):
                if record := self._with_digests_from(source):
                    self._record, self._exact = record, True
                    return
        consequence = "a score is fair only if the test items are new"
        with suppress(DataError):
            parts = filter(None, self._parts(self._record.source))
            suspects = np.concatenate([digests(part, self._encoding) for part in parts])
            self._record = replace(self._record, digests=packed(suspects))
            consequence = "all items that are there now count as trained on"
        _log.warning(
            "%s has changed or gone, and the model holds no digests of its items; %s",
            self._record.source,
            consequence,
        )

    def _with_digests_from(self, source: Source) -> TrainedItems | None:
        record, (train, test) = self._record, self._parts(source)
        trained = record.at_start_of(train)
        if trained is None and len(train) > record.count:  # it may have been run with --validate
            trained = record.at_start_of(splits.validation_split(train, record.seed)[0])
        if trained and test and test.positions is not None:  # split off, and not a part of its own
            record = _with_held_out(record, test, self._encoding, slice(None))
        if not (trained := trained or record.at_start_of(self._read(source))):
            return None
        own = TrainedItems.of(trained, self._encoding)
        return replace(record, digests=own.digests, label_mean=own.label_mean)

    def _parts_of(self, source: Source) -> tuple[Dataset, Dataset | None]:
        """The training and the test items, as the run that trained the model would read them."""
        with suppress(DataError):  # new items need no label and no split
            if self._record.test is None:
                return splits.split(source, self._columns, self._record.seed)
            return splits.read(source, self._columns, "train"), None
        return self._read(source), None

    def _whole(self, source: Source) -> Dataset:
        return splits.read_new(source, self._columns, self._remembered)
