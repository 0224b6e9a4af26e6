"""Which items a model was trained on: enough to find them again, and never the items."""

import hashlib
from dataclasses import dataclass

import numpy as np

from pcgraph.data import Dataset
from pcgraph.data.dataset import is_numeric


@dataclass(frozen=True)
class TrainedItems:
    """The first `count` training items of `source`, loaded with `test`, `label` and `seed`."""

    count: int
    fingerprint: str
    source: str
    test: str | None = None
    label: str | None = None
    seed: int = 0

    @classmethod
    def of(cls, dataset: Dataset) -> "TrainedItems":
        return cls(len(dataset), _fingerprint(dataset), dataset.name, label=dataset.label)

    def among(self, dataset: Dataset) -> Dataset | None:
        """The trained items, if `dataset` begins with them."""
        first = dataset.take(slice(self.count))
        same = len(first) == self.count and _fingerprint(first) == self.fingerprint
        return first if same else None


def _fingerprint(dataset: Dataset) -> str:
    """A digest of the items in order, whatever the order and the names of their fields."""
    digests = []
    for field in dataset.fields.values():
        cells = np.ascontiguousarray(field if is_numeric(field) else field.astype(str))
        digests.append(hashlib.sha256(cells.data).digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()
