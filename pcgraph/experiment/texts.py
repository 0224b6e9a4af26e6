"""The text that a run trains on, and the characters that it may be scored on."""

import logging
from contextlib import suppress

import numpy as np

from pcgraph.data.provenance import TrainedItems, unpacked
from pcgraph.data.text import PASSAGE, Text, read_text
from pcgraph.errors import DataError, UsageError
from pcgraph.experiment.options import RunOptions, Source, flag
from pcgraph.modes.items import Items
from pcgraph.topology import Topology

# If a smaller share of the trained passages is distinct, equal ones are normal in this text.
_MOSTLY_DISTINCT = 0.9


def training_text(options: RunOptions, topology: Topology) -> tuple[Text, Text]:
    """The text to train on, and the last tenth or the `test_data`."""
    if options.data is None:
        raise UsageError("this network embeds characters, so it needs a text: give --data FILE")
    train = _read(options.data, options).cut_for(topology)
    if options.test_data is not None:
        test = _read(options.test_data, options)
    else:
        train, test = train.split()
    if options.validate:
        train, test = train.take(slice(-len(test))), train.take(slice(-len(test), None))
    return train.take(slice(options.items)), test


def saved_text(record: TrainedItems | None, options: RunOptions) -> Items:
    """The text that a model was trained on gives its last tenth again. Another is scored whole."""
    items, source = Items(None, None), options.data or (record and record.source)
    with suppress(DataError):
        items.trained = record.at_start_of(_read(record.source, options)) if record else None
    if other := options.test_data or (options.data is None and record and record.test):
        source = other
    try:
        items.test = text = _read(source or "", options)
    except DataError as error:
        if options.data or options.test_data:
            raise
        items.absence = "name a text with --data"
        return items if record is None else Items(None, None, f"{error}; {items.absence}")
    if record is not None:
        if trained := record.at_start_of(text):
            items.trained = trained
            if not other and len(text) - len(text) // 10 >= record.count:
                items.test = text.split()[1]
                return items
        items.held_out = new_characters(text, record)
    return items


def new_characters(text: Text, record: TrainedItems) -> np.ndarray | None:
    """A mask of the characters outside the passages that were trained on, or None for all."""
    trained = unpacked(record.digests or "")
    if len(np.unique(trained)) < _MOSTLY_DISTINCT * len(trained):
        return None
    starts = np.flatnonzero(np.isin(text.passage_digests(), trained))
    if not len(starts):
        return None
    steps = np.zeros(len(text) + 1, np.int8)
    steps[starts] += 1
    steps[starts + PASSAGE] -= 1
    seen = steps[:-1].cumsum(dtype=np.int8) > 0
    logging.getLogger("pcgraph").warning(
        "%s: the model was trained on %d of these %d characters; they are answered but not scored",
        text.name,
        seen.sum(),
        len(text),
    )
    return ~seen


def _read(source: Source, options: RunOptions) -> Text:
    for name in (*options.columns, *["target"] * bool(options.target)):
        raise UsageError(f"{flag(name)} has no effect: this network reads its data as a text")
    if isinstance(source, Text):
        return source
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        raise DataError("this network reads a text, and takes nothing else")
    return read_text(str(source))
