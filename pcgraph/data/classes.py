"""Labels that name a class, and their one-hot form."""

import math
import unicodedata
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation

import numpy as np

from pcgraph.data.dataset import is_empty, is_numeric
from pcgraph.system.numbers import number_or_boolean

UNSEEN = -1
"""The number of a class that the training data does not have."""
UNLABELLED = -2
"""The class number of an empty cell."""

MAX_CLASSES = 10_000

Class = str | int | float | bool


class Classes:
    """The classes of a field in a fixed order, each spelt as in the training data."""

    def __init__(self, names: Sequence[Class]) -> None:
        self.names = list(names)
        self._numbers = {_identity(name): number for number, name in enumerate(self.names)}
        # Another file, or a data frame, may give TRUE as True or 1, and 5% as 0.05.
        values = ((number_or_boolean(str(name)), place) for place, name in enumerate(self.names))
        self._by_value = {value: place for value, place in values if math.isfinite(value)}

    @classmethod
    def of(cls, values: np.ndarray) -> Classes:
        """The classes that occur in `values`: numbers by size, then words."""
        names = distinct(_dates_as_text(values))
        spellings = {_identity(name): name for name in reversed(_plain(names[~is_empty(names)]))}
        order = sorted(spellings, key=lambda identity: (isinstance(identity, str), identity))
        return cls([spellings[identity] for identity in order])

    def __len__(self) -> int:
        return len(self.names)

    def includes(self, other: Classes) -> bool:
        return other._numbers.keys() <= self._numbers.keys()

    def lookalikes(self) -> list[str]:
        """Words that differ only in case or by a full stop. Single letters may well do so."""
        alike: dict[str, list[str]] = {}
        for name in self.names:
            if isinstance(name, str) and len(name) > 1:
                key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
                alike.setdefault(key, []).append(name)
        return [name for names in alike.values() if len(names) > 1 for name in names]

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """The position of each value among the classes, or UNSEEN or UNLABELLED."""
        values = _dates_as_text(values)
        if is_numeric(values):
            names, inverse = np.unique(values, return_inverse=True)
            return np.array([self._number(name) for name in _plain(names)], int)[inverse]
        found = {name: self._number(name) for name in distinct(values).tolist()}
        return np.fromiter(map(found.__getitem__, values.tolist()), int, len(values))

    def _number(self, name: Class) -> int:
        if name == "" or name != name:
            return UNLABELLED
        found = self._numbers.get(_identity(name))
        if found is None and abs(value := number_or_boolean(str(name))) < 2**53:
            found = self._by_value.get(value)
        return UNSEEN if found is None else found

    def one_hot(self, numbers: np.ndarray) -> np.ndarray:
        """One row a class number; all NaN where the class is unknown."""
        rows = (numbers[:, None] == np.arange(len(self))).astype(np.float32)
        rows[numbers < 0] = np.nan
        return rows


def are_one_hot(labels: np.ndarray) -> bool:
    if labels.ndim != 2 or labels.shape[1] < 2 or not is_numeric(labels):
        return False
    return bool(np.all((labels == 0) | (labels == 1)) and np.all(labels.sum(axis=1) == 1))


def as_numbers(values: np.ndarray) -> np.ndarray | None:
    """The values as numbers, even if they are kept as text ("007"); None if some are words."""
    if is_numeric(values):
        return values
    try:
        for part in (values[:8], values):  # most columns of words show it at once
            numbers = np.where(part == "", "nan", part).astype(np.float64)
        return None if "_" in "".join(values.flat) else numbers  # Python reads 1_0 as 10
    except ValueError:
        return None


def distinct(values: np.ndarray) -> np.ndarray:
    """The values that occur, in order. Hashing words is many times faster than sorting all."""
    if is_numeric(values):
        return np.unique(values)
    return np.array(sorted(set(values.ravel().tolist())), values.dtype)


def _dates_as_text(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "M":
        return values
    return np.where(np.isnat(values), "", np.datetime_as_string(values, "auto"))


def _plain(values: np.ndarray) -> list[Class]:
    if values.dtype.kind == "f":  # through text, so that a float32 0.1 stays 0.1
        return values.astype(str).astype(np.float64).tolist()
    return values.tolist()


def _identity(name: Class) -> Decimal | str:
    """What makes 7, 7.0 and "07" one class."""
    text = unicodedata.normalize("NFC", str(name))
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    return number if number.is_finite() and "_" not in text else text
