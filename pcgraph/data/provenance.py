"""Which items a model was trained on: enough to recognise them, and never the items."""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from pcgraph.data.dataset import INPUT, Dataset, is_numeric
from pcgraph.data.encoding import Encoding
from pcgraph.data.text import PASSAGE, Text

LABEL_BITS = 8
"""A digest is 32 bits for an item's inputs, followed by so many for its label."""
_DIGEST_BYTES = 5
# Rounding to so many levels absorbs what another file format does to a number's last digits.
# A multiple of 255 keeps pixels away from where the rounding flips; an odd one wastes no bits.
_LEVELS = 15 * 255
_MISSING = 0x5A5A5A5B
_VALUES_AT_ONCE = 200_000
_LARGEST_KEPT_MEAN = 10_000


@dataclass(frozen=True)
class TrainedItems:
    """`count` items of `source`, which was loaded with `test`, `label`, `seed` and `columns`."""

    count: int
    fingerprint: str
    """One digest of all the items as they were written, in order."""
    source: str
    test: str | None = None
    label: str | None = None
    seed: int = 0
    columns: dict[str, list[str]] = field(default_factory=dict)
    digests: str | None = None
    """A digest of each item, then those of earlier fits. Models of format 1 have none."""
    held_out_digests: str = ""
    label_mean: list[float] | None = None
    """The mean of the label's neurons, from which the baseline of a score follows."""

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        encoding: Encoding | None = None,
        earlier: TrainedItems | None = None,
    ) -> TrainedItems:
        """The record of a fit. It keeps the digests of an `earlier` fit of the same network."""
        record = cls(len(dataset), _fingerprint(dataset), dataset.name, label=dataset.label)
        if earlier and earlier.digests and earlier.fingerprint == record.fingerprint:
            return earlier
        if encoding is None:
            return record
        own, others = digests(dataset, encoding), unpacked((earlier and earlier.digests) or "")
        label, mean = encoding.label, None
        if (
            label
            and encoding.has_labels(dataset)
            and not (encoding.image_shape(label) or encoding.text)
        ):
            mean = np.nan_to_num(mean_item(dataset, encoding, label))
        return replace(
            record,
            digests=packed(np.append(own, others[~np.isin(others, own)])),
            label_mean=None if mean is None or mean.size > _LARGEST_KEPT_MEAN else mean.tolist(),
        )

    def at_start_of(self, dataset: Dataset) -> Dataset | None:
        """The trained items, if `dataset` begins with them exactly as they were written."""
        first = dataset.take(slice(self.count))
        readings = (first, _with_8_bit_images(first)) if len(first) == self.count else ()
        return first if self.fingerprint in map(_fingerprint, readings) else None


def digests(dataset: Dataset, encoding: Encoding) -> np.ndarray:
    """A number for each item, from the values that the network sees.

    So the file's format, the order of its columns and its unused columns make no difference.
    A text has one for each of its passages.
    """
    if isinstance(dataset, Text):
        return dataset.passage_digests()[::PASSAGE]
    inputs, label = np.zeros((2, len(dataset)), np.uint32)
    for group, codec in encoding.codecs.items():
        if group == encoding.label and not encoding.has_labels(dataset):
            continue
        sums = label if group == encoding.label else inputs
        stream = hashlib.shake_128(group.encode()).digest(4 * int(np.prod(codec.shape)))
        factors = np.frombuffer(stream, "<u4") | 1  # the same under every version of NumPy
        for rows, values, known in _encoded(dataset, encoding, group):
            scaled = values * np.float32(_LEVELS / np.ptp(codec.range))
            with np.errstate(invalid="ignore"):  # values far out of range all get one level
                levels = np.rint(scaled, out=scaled).astype(np.int32)
            if known is not None:
                levels[~known] = _MISSING
            sums[rows] += np.einsum("ij,j->i", levels.view(np.uint32), factors)
    return inputs.astype(np.uint64) << LABEL_BITS | label >> (32 - LABEL_BITS)


def packed(numbers: np.ndarray) -> str:
    octets = numbers.astype("<u8").view(np.uint8).reshape(-1, 8)
    return b64encode(octets[:, :_DIGEST_BYTES].tobytes()).decode()


def unpacked(text: str) -> np.ndarray:
    octets = np.frombuffer(b64decode(text), np.uint8).reshape(-1, _DIGEST_BYTES)
    return np.pad(octets, ((0, 0), (0, 8 - _DIGEST_BYTES))).view("<u8").ravel()


def paired(wanted: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The place in `found` of each digest of `wanted`, or -1. No place is given twice."""
    wanted_order, found_order = (np.argsort(each, kind="stable") for each in (wanted, found))
    wanted, found = wanted[wanted_order], found[found_order]
    repeat = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
    places = np.searchsorted(found, wanted) + repeat
    present = places < np.searchsorted(found, wanted, "right")
    rows = np.full(len(wanted), -1)
    rows[wanted_order[present]] = found_order[places[present]]
    return rows


def mean_item(dataset: Dataset, encoding: Encoding, group: str) -> np.ndarray:
    """The mean of each neuron of `group`, missing values left out; NaN where all are missing."""
    sums, counts = np.zeros((2, int(np.prod(encoding.shapes[group]))))
    for _, values, known in _encoded(dataset, encoding, group):
        sums += values.sum(axis=0, dtype=np.float64)
        counts += len(values) if known is None else known.sum(axis=0)
    return sums / np.where(counts, counts, np.nan)


def _encoded(
    dataset: Dataset, encoding: Encoding, group: str
) -> Iterator[tuple[slice, np.ndarray, np.ndarray | None]]:
    """A few rows at a time, with their values [n, size] and which of those are known."""
    size = int(np.prod(encoding.shapes[group]))
    step = max(1, _VALUES_AT_ONCE // size)
    for start in range(0, len(dataset), step):
        rows = slice(start, start + step)
        values, known = encoding.encode(dataset, rows, [group])
        mask = known[group].reshape(-1, size) if known else None
        yield rows, values[group].reshape(-1, size), mask


def _with_8_bit_images(dataset: Dataset) -> Dataset:
    """A model of format 1 was trained on the high bytes of 16-bit image files."""
    images = dataset.fields.get(INPUT)
    if images is None or images.dtype != np.uint16:
        return dataset
    return replace(dataset, fields={**dataset.fields, INPUT: (images >> 8).astype(np.uint8)})


def _fingerprint(dataset: Dataset) -> str:
    """The order and the names of the fields do not matter."""
    hashes = []
    for values in dataset.fields.values():
        cells = np.ascontiguousarray(values if is_numeric(values) else values.astype(str))
        hashes.append(hashlib.sha256(cells.data).digest())
    return hashlib.sha256(b"".join(sorted(hashes))).hexdigest()
