"""Which items of some data a model was not trained on, and so may be scored on."""

import logging
from collections import Counter
from math import comb

import numpy as np

from pcgraph.data import Dataset, Encoding
from pcgraph.data.provenance import LABEL_BITS, TrainedItems, digests, paired, unpacked
from pcgraph.errors import DataError

_log = logging.getLogger("pcgraph")
_NEARLY_ALL = 0.95
# If a larger share of the trained items is repeated, equal items are normal in this kind of data.
_FEW_REPEATS = 0.1
_FEW_ITEMS = 20


def held_out(
    dataset: Dataset, record: TrainedItems, encoding: Encoding, is_source: bool = False
) -> np.ndarray | None:
    """A mask of the items to score, or None for all.

    `is_source` says that `dataset` was read from the very path of the training data.
    """
    trained, tested = unpacked(record.digests or ""), unpacked(record.held_out_digests)
    try:
        own = digests(dataset, encoding)
    except DataError:
        return None  # it lacks an input, so its items are not the trained ones
    if not len(trained) or np.array_equal(own, tested):
        return None
    everything = np.ones(len(own), bool)
    seen = _matched(trained, own, everything)
    known = _matched(tested, own, ~seen)
    has_all = seen.sum() >= _NEARLY_ALL * len(trained)
    is_copy = has_all and (seen | known).mean() >= _NEARLY_ALL
    by_chance = _equal_by_chance(trained, own) and not _repeats_are_copies(dataset, encoding, own)
    if seen.any() and by_chance and not (is_source or is_copy):
        _log.info(
            "%s: some items equal trained ones, but no more often than those equal each other; "
            "all are scored",
            dataset.name,
        )
        return None

    # An edited item cannot be told from a new one. So in a version of the training data that
    # lacks trained items, only the items that were held out of training are safe.
    same_size = abs(len(own) / (len(trained) + len(tested)) - 1) <= 0.1
    is_version = is_source or has_all or (same_size and seen.any() and known.any())
    lacks_items = is_version and seen.sum() < len(trained)
    if not by_chance:
        seen |= _have_trained_inputs(trained, own) & ~known
    scored = known if lacks_items else ~seen
    if doubtful := np.sum(~scored & ~seen):
        _log.warning(
            "%s has changed since training: %d items may be edited training items, and are "
            "answered but not scored; to score new items, put them in a file of their own",
            dataset.name,
            doubtful,
        )
    if seen.any():
        _log.warning(
            "%s: the model was trained on %d of these %d items; they are answered but not scored",
            dataset.name,
            seen.sum(),
            len(own),
        )
    return None if scored.all() else scored


def shares_copies(test: Dataset, record: TrainedItems, encoding: Encoding) -> bool:
    """Whether a split has put many copies of a table's rows on both sides."""
    if not test.table:
        return False
    own = digests(test, encoding)
    shared = _have_trained_inputs(unpacked(record.digests or ""), own).mean()
    return shared > _FEW_REPEATS and _repeats_are_copies(test, encoding, own)


def _have_trained_inputs(trained: np.ndarray, own: np.ndarray) -> np.ndarray:
    return np.isin(own >> LABEL_BITS, trained >> LABEL_BITS)


def _repeats_are_copies(dataset: Dataset, encoding: Encoding, own: np.ndarray) -> bool:
    """Whether a table's columns vary so much that no two rows would agree in all by chance."""
    rows = np.unique(own >> LABEL_BITS, return_index=True)[1]
    if not dataset.table or not encoding.input or len(rows) <= _FEW_ITEMS:
        return False
    chance = 1.0
    for values, _ in encoding.fields_of(dataset, encoding.input):
        equal_pairs = sum(comb(count, 2) for count in Counter(map(str, values[rows])).values())
        chance *= min(1, (equal_pairs + 1) / comb(len(rows), 2))
    return chance * len(own) < 1e-3


def _matched(recorded: np.ndarray, own: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Each recorded item claims one `free` item: an equal one, or else one with its inputs."""
    claimed = np.zeros(len(own), bool)
    for shift in (0, LABEL_BITS):
        rows = np.flatnonzero(free & ~claimed)
        places = paired(recorded >> shift, own[rows] >> shift)
        claimed[rows[places[places >= 0]]] = True
        recorded = recorded[places < 0]
    return claimed


def _equal_by_chance(trained: np.ndarray, own: np.ndarray) -> bool:
    """Whether new items would equal trained ones this often, as with a few discrete columns.

    A new item is as likely to equal a trained one as a trained one is to equal another.
    """
    counts = np.unique(trained >> LABEL_BITS, return_counts=True)[1]
    expected = counts[counts > 1].sum() / len(trained)
    deviation = np.sqrt(expected * (1 - expected) * (1 / len(own) + 1 / len(trained)))
    found = _have_trained_inputs(trained, own).mean()
    return bool(expected > _FEW_REPEATS and found <= expected + 3 * deviation)
