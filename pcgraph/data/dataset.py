"""Items in memory, as the user wrote them."""

import sys
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from pcgraph.errors import DataError
from pcgraph.system.memory import usable_memory

INPUT = "input"
LABEL = "label"
MAX_BYTES = 8 * 2**30

Rows = np.ndarray | slice | list[int] | range


class NoSuchLabelError(DataError):
    """The column or field that was named as the label is not there."""


@dataclass(frozen=True)
class Column:
    """What a table's column holds, and what is to become of it. `columns.py` decides."""

    kind: str = "numbers"
    """Or "booleans", "dates" or "words"."""
    chosen: bool = False
    """Whether the user named the kind. A cell of another kind is then a missing value."""
    spelling: str | None = None
    """The decimal mark, or "day first" or "month first", if the cells show it."""
    resolution: int = 1
    """Of dates, in seconds: a day, a minute or a second."""
    missing: tuple[str, ...] = ()
    """The words that get no neuron."""
    left_out: str = ""
    """Why it is no input."""
    warning: str = ""
    """How to overrule a guess that may be wrong."""
    doubt: str = ""
    """Why nothing can be trained on it as it is."""


NUMBERS = Column()


@dataclass(frozen=True, eq=False)
class Dataset:
    """Named fields with one row an item. An empty cell is NaN among numbers and "" among words."""

    fields: Mapping[str, np.ndarray]
    inputs: tuple[str, ...] = ()
    """The fields that go to the first sensory group: one array, or a table's columns."""
    label: str | None = None
    """The field of the labels, or None if there is none or it is not evident."""
    name: str = "the data"
    """A data set's name or a path, for messages and for reading the items again."""
    ids: np.ndarray | None = None
    """What tells the items apart for their owner: file names, or a table's id column."""
    positions: np.ndarray | None = None
    """Where each item is in its source, from 0, if these are a selection from it."""
    table: bool = False
    """Whether the fields are the columns of a table."""
    header: bool = True
    """False for a table whose columns were numbered because the file does not name them."""
    classed: bool = False
    """Whether the labels are classes whatever their values, as the names of folders are."""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """Of a table, in its order."""
    paired: bool = False
    """Whether the labels came apart from the table, so that their name does not matter."""

    def __post_init__(self) -> None:
        lengths = {name: len(field) for name, field in self.fields.items()}
        if len(set(lengths.values())) > 1:
            counts = ", ".join(f"'{name}' has {length}" for name, length in lengths.items())
            raise DataError(f"{self.name}: the fields differ in their number of items: {counts}")
        if not any(lengths.values()):
            raise DataError(f"{self.name} holds no items")

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())))

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {len(self)} items, label {self.label!r}>"

    @property
    def labels(self) -> np.ndarray | None:
        """The label of each item as it was written."""
        return None if self.label is None else self.fields[self.label]

    @property
    def source_positions(self) -> np.ndarray:
        """`positions`, also where the items are their whole source."""
        return np.arange(len(self)) if self.positions is None else self.positions

    def take(self, rows: Rows) -> Dataset:
        """The items at `rows`. `take(slice(n))` is the first n, and copies nothing."""
        positions = self.source_positions
        return replace(
            self,
            fields={name: field[rows] for name, field in self.fields.items()},
            ids=None if self.ids is None else self.ids[rows],
            positions=positions[rows],
        )

    def for_model(self, shape: tuple[int, ...], brightest: float | None = None) -> Dataset:
        """The items for a model of images of this `shape` and depth. Only image files can adapt."""
        return self

    def batches(self, size: int) -> Iterator[Dataset]:
        """All items in order, `size` at a time."""
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))


def is_empty(values: np.ndarray) -> np.ndarray:
    """Which cells of a field are empty."""
    if values.dtype.kind in "fM":
        return np.isnan(values)
    return np.zeros(values.shape, bool) if is_numeric(values) else values == ""


def as_text(values: Iterable[object]) -> np.ndarray:
    """Words as Python strings: in an array of fixed width, one long cell would widen them all."""
    return np.array([sys.intern(str(value).strip()) for value in values], object)


def is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf"


def are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    numeric = is_numeric(first) and is_numeric(second)
    return np.array_equal(first, second, True) if numeric else first.tolist() == second.tolist()


def find_name(name: str, names: Collection[str]) -> str | None:
    """`name` among the names of fields, whatever its case."""
    if name in names:
        return name
    return next((other for other in names if folded(other) == folded(name)), None)


def folded(name: str) -> str:
    """NumPy's savetxt begins a header with "# ", which some readers leave in the first name."""
    return unicodedata.normalize("NFC", name).strip().removeprefix("# ").casefold()


def listed(names: Collection[str], at_most: int = 12) -> str:
    """Names for a message."""
    shown = ", ".join(f"'{name}'" for name in islice(names, at_most))
    return shown if len(names) <= at_most else f"{shown} and {len(names) - at_most} more"


def check_size(size: int, what: object) -> None:
    """Refuse a source that would take more than MAX_BYTES, or than the memory there is."""
    # Asking the system takes longer than a small query, and every machine has a megabyte.
    if size > (limit := min(MAX_BYTES, usable_memory().total) if size > 2**20 else MAX_BYTES):
        raise DataError(
            f"{what} needs {size:,} bytes, above the limit of {limit:,}; "
            "stream larger data from Python, as a torch Dataset"
        )
