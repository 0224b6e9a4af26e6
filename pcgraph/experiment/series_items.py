"""The frames that a network with a delay trains on, and those that it is scored on."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from pcgraph.data import Encoding, Series, as_series
from pcgraph.data.provenance import TrainedItems, digests, unpacked
from pcgraph.errors import UsageError
from pcgraph.experiment.options import RunOptions, Source, flag
from pcgraph.modes.items import Items
from pcgraph.topology import Topology


def training_series(options: RunOptions, topology: Topology) -> tuple[Series, Series]:
    """The earlier frames, and the whole series with only the later ones to be scored."""
    series = _read(options.data, options, topology)
    if options.test_data is not None:
        return series, _read(options.test_data, options, topology)
    train, test = series.split()
    return train.split() if options.validate else (train, test)


def saved_series(
    record: TrainedItems | None, encoding: Encoding, options: RunOptions, topology: Topology
) -> Items:
    """All of `test_data`, or else the last fifth of the data. No trained frame is scored."""
    whole, source = options.test_data, options.data
    if record is not None:
        named: dict[str, Any] = {"label": record.label} | record.columns
        options = replace(options, **(named | options.columns | options.timing))
        if whole is None and source is None:
            whole, source = record.test, record.source
    if whole is None:
        test = _read(source, options, topology).split()[1]
    else:
        test = _read(whole, options, topology)
    trained = unpacked((record and record.digests) or "")[: record.count if record else 0]
    shared = min(len(trained), len(test))
    if test.scored[:shared].any() and (digests(test, encoding)[:shared] == trained[:shared]).all():
        message = "%s: the model was trained on the first %d frames, so those are not scored"
        logging.getLogger("pcgraph").warning(message, test.name, shared)
        test = replace(test, scored=test.scored & (np.arange(len(test)) >= shared))
    return Items(None, test)


def _read(source: Source, options: RunOptions, topology: Topology) -> Series:
    for name in (name for name in ("items", "test_items") if getattr(options, name) is not None):
        raise UsageError(f"{flag(name)} cannot sample a series, as each frame needs its past")
    shape = topology.groups[topology.input].shape if topology.input else None
    return as_series(source, shape=shape, **options.columns, **options.timing)
