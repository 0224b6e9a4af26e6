"""One sensory group's encoding: one neuron a class, or one neuron a scaled number.

A codec works in two stages. `gather` checks a data set's fields and joins them, once; `encode`
turns any rows of the result into neuron values. Their errors continue "group 'NAME' ...".
"""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pcgraph.data.classes import MAX_CLASSES, Classes, are_one_hot, as_numbers
from pcgraph.data.columns import are_classes, as_measured
from pcgraph.data.dataset import NUMBERS, Column, Dataset, check_size, is_numeric, listed
from pcgraph.data.dates import DAY
from pcgraph.data.scaling import Scaling, as_image_layout, image_shape_of
from pcgraph.errors import DataError
from pcgraph.system.numbers import MISSING

if TYPE_CHECKING:
    from pcgraph.topology import Group

Encoded = tuple[np.ndarray, np.ndarray | None]

_WORDS = Column("words")
_SAVED = ("kind", "chosen", "spelling", "resolution")


@dataclass
class ClassCodec:
    fields: tuple[str, ...]
    shape: tuple[int, ...]
    range: tuple[float, float]
    classes: Classes

    def gather(self, fields: list[np.ndarray], own: Sequence[Column] = ()) -> np.ndarray:
        """Class numbers [n], or the rows [n, classes] of labels that are one-hot already."""
        labels = _joined(fields)
        if labels.size == len(labels):
            return self.classes.numbers(labels.ravel())
        if labels[0].size != len(self.classes) or not is_numeric(labels):
            raise DataError(
                f"takes one class an item or rows of {len(self.classes)} numbers, "
                f"but the labels have the shape {list(labels.shape)}"
            )
        return labels.reshape(len(labels), -1)

    def encode(self, raw: np.ndarray) -> Encoded:
        unit = self.classes.one_hot(raw) if raw.ndim == 1 else raw.astype(np.float32)
        return _neuron_values(unit, self, may_be_empty=True)

    def decode(self, values: np.ndarray) -> np.ndarray:
        return np.array(self.classes.names)[values.reshape(len(values), -1).argmax(axis=1)]

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "classes": self.classes.names}


@dataclass
class NumberCodec:
    fields: tuple[str, ...]
    shape: tuple[int, ...]
    range: tuple[float, float]
    scaling: Scaling
    image_shape: tuple[int, ...] | None = None
    categories: dict[str, Classes] = field(default_factory=dict)
    """The fields that hold words. Each takes one neuron a word."""
    columns: dict[str, Column] = field(default_factory=dict)
    """How to read the fields that hold neither words nor plain numbers."""

    def gather(self, fields: list[np.ndarray], own: Sequence[Column] = ()) -> np.ndarray:
        """The numbers [n, size], still unscaled, so that images stay bytes.

        `own` describes `fields`, whose decimal mark or order of dates may not be the training's.
        """
        if len(fields) == 1 and fields[0].shape[1:] == (len(self.fields),):
            fields = list(fields[0].T)
        columns = dict(self.columns)
        for name, column in zip(self.fields, own, strict=False):
            trained = columns.get(name, NUMBERS)
            if column.spelling and (column.kind == "dates") == (trained.kind == "dates"):
                columns[name] = replace(trained, spelling=column.spelling)
        numbers = _numbers(self.fields, fields, self.categories, columns)
        numbers = as_image_layout(numbers, self.image_shape)
        found = numbers.shape[1:]
        two_layouts = self.image_shape and len(found) > 1 and found != self.shape
        if math.prod(found) != math.prod(self.shape) or (two_layouts and found != self.image_shape):
            raise DataError(f"has the shape {list(self.shape)}, but the items have {list(found)}")
        return self.scaling.conform(numbers.reshape(len(numbers), math.prod(found)))

    def encode(self, raw: np.ndarray) -> Encoded:
        return _neuron_values(self.scaling.to_unit(raw), self, may_be_empty=raw.dtype.kind == "f")

    def decode(self, values: np.ndarray) -> np.ndarray:
        bottom, top = self.range
        unit = (values.reshape(len(values), -1) - bottom) / (top - bottom)
        if self.image_shape:
            return unit.clip(0, 1).reshape(-1, *self.image_shape)
        return self.scaling.from_unit(unit).reshape(-1, *(() if self.shape == (1,) else self.shape))

    def column_sizes(self) -> list[int]:
        return [
            len(self.categories[name]) if name in self.categories else 1 for name in self.fields
        ]

    def decode_columns(self, values: np.ndarray) -> np.ndarray:
        numbers = self.decode(values).reshape(len(values), -1)
        if not self.categories and all(each.kind == "numbers" for each in self.columns.values()):
            return numbers
        decoded = np.empty((len(values), len(self.fields)), object)
        starts = np.cumsum(self.column_sizes())[:-1]
        for place, own in enumerate(np.split(numbers, starts, axis=1)):
            name, known = self.fields[place], ~np.isnan(own).any(axis=1)
            column, cells = self.columns.get(name, NUMBERS), own[known, 0]
            if name in self.categories:
                cells = np.array(self.categories[name].names, object)[own[known].argmax(axis=1)]
            elif column.kind == "booleans":
                cells = cells > 0.5
            elif column.kind == "dates":
                seconds = np.rint(cells / column.resolution) * column.resolution
                cells = seconds.astype(np.int64).astype("datetime64[s]")
                cells = cells.astype("datetime64[D]") if column.resolution == DAY else cells
            decoded[known, place] = cells.astype(object)
        return decoded

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "scaling": self.scaling.to_dict(),
            "categories": {name: words.names for name, words in self.categories.items()},
            "columns": {
                name: {key: vars(column)[key] for key in _SAVED}
                for name, column in self.columns.items()
            },
        }


Codec = ClassCodec | NumberCodec


def codec_from_dict(saved: Mapping[str, Any]) -> Codec:
    common: list[Any] = [tuple(saved[key]) for key in ("fields", "shape", "range")]
    fields, shape, bounds = common
    if "classes" in saved:
        return ClassCodec(fields, shape, bounds, Classes(saved["classes"]))
    image_shape = tuple(saved["image_shape"] or ()) or None
    categories = {name: Classes(words) for name, words in saved["categories"].items()}
    scaling = Scaling.from_dict(saved["scaling"])
    columns = {name: Column(**each) for name, each in saved.get("columns", {}).items()}
    return NumberCodec(fields, shape, bounds, scaling, image_shape, categories, columns)


def fit_codec(
    group: Group,
    fields: Mapping[str, np.ndarray],
    source: Dataset,
    is_label: bool,
    target: str | None,
) -> Codec:
    """The codec that takes `fields`, which are of the training data `source`, to `group`."""
    classes = _label_classes(group, list(fields.values()), target) if is_label else None
    if classes is not None:
        return ClassCodec(tuple(fields), group.shape or (len(classes),), group.range, classes)

    categories, columns = {}, {}
    for name, values in fields.items():
        column = source.columns.get(name)
        if column is None:
            column = NUMBERS if values.ndim > 1 or as_numbers(values) is not None else _WORDS
        if column.kind == "words" and not is_label:
            # A label is read with NA as a class, but here it is an input like any other.
            missing = MISSING if name == source.label and not column.chosen else column.missing
            categories[name] = _classes_in(values, f"'{name}'", missing)
        elif column.kind != "words" and (column.kind != "numbers" or column.chosen):
            columns[name] = column
    numbers = _numbers(tuple(fields), list(fields.values()), categories, columns)
    image_shape = None
    if not categories and all(column.kind == "numbers" for column in columns.values()):
        from_files = source.ids is not None and not source.table
        image_shape = image_shape_of(numbers, group.shape, is_label, from_files)
    numbers = as_image_layout(numbers, image_shape)
    shape = group.shape or numbers.shape[1:]
    if math.prod(shape) != numbers[0].size:
        raise DataError(
            f"is declared with the shape {list(shape)}, but the items have "
            f"{list(numbers.shape[1:])}; correct the shape, or leave it out to take the data's"
        )
    flat = numbers.reshape(len(numbers), -1)
    scaling = Scaling.fit(flat, image=image_shape is not None, table=source.table)
    return NumberCodec(tuple(fields), shape, group.range, scaling, image_shape, categories, columns)


def _label_classes(group: Group, fields: list[np.ndarray], target: str | None) -> Classes | None:
    """The classes of the labels, or None if they are quantities."""
    labels = _joined(fields)
    size = math.prod(group.shape) if group.shape else None
    if target == "numbers":
        return None
    if labels.size != len(labels):
        if not are_one_hot(labels):
            return None
        classes = Classes(range(labels.shape[1]))
    else:
        labels = labels.ravel()
        if size == 1 and target is None and as_numbers(labels) is not None:
            return None
        if size is None and target is None and not are_classes(labels):
            return None
        classes = _classes_in(labels, "the label")
        numbered = size is not None and len(classes) < size <= MAX_CLASSES
        if numbered and size and Classes(range(size)).includes(classes):
            classes = Classes(range(size))  # a few items need not show every digit
    if markers := [name for name in classes.names if name in MISSING]:
        logging.getLogger("pcgraph").warning(
            "the label %s is a class; where a label is missing, leave its cell empty",
            listed(markers),
        )
    if not len(classes):
        raise DataError("has nothing to learn from: every label is empty")
    if size not in (None, len(classes)):
        raise DataError(
            f"is declared with {size} neurons, but the labels have {len(classes)} classes; "
            "correct the shape, or leave it out to take the data's"
        )
    return classes


def _classes_in(values: np.ndarray, what: str, missing: Sequence[str] = ()) -> Classes:
    classes = Classes.of(values)
    if missing:
        left_out = set(missing)
        classes = Classes([name for name in classes.names if name not in left_out] or [""])
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"would need a neuron for each of the {len(classes):,} values of {what}; "
            f"the limit is {MAX_CLASSES:,}"
        )
    if alike := classes.lookalikes():
        logging.getLogger("pcgraph").warning(
            "%s has values that look alike and are kept apart: %s", what, listed(alike)
        )
    return classes


def _numbers(
    names: tuple[str, ...],
    fields: list[np.ndarray],
    categories: Mapping[str, Classes],
    columns: Mapping[str, Column],
) -> np.ndarray:
    """The fields side by side as one numeric array [n, ...]."""
    if len(fields) != len(names):
        if categories:
            raise DataError(f"takes the {len(names)} columns {', '.join(names)}")
        names = tuple(str(number + 1) for number in range(len(fields)))
    check_size(8 * len(fields[0]) * sum(map(len, categories.values())), "with a neuron a word")
    parts = []
    for name, values in zip(names, fields, strict=True):
        column, words = columns.get(name, NUMBERS), categories.get(name)
        try:
            numbers = words.one_hot(words.numbers(values)) if words else as_measured(values, column)
        except DataError as error:
            raise DataError(f"takes {column.kind}, but '{name}' {error}") from None
        if numbers.dtype.kind == "f" and np.isinf(numbers).any():
            item = np.argwhere(np.isinf(numbers))[0, 0] + 1
            raise DataError(f"takes finite numbers, but '{name}' is infinite in item {item}")
        parts.append(numbers)
    joined = _joined(parts)
    return joined[:, None] if joined.ndim == 1 else joined


def _joined(fields: list[np.ndarray]) -> np.ndarray:
    if len(fields) == 1:
        return fields[0]
    # Stacking whole columns and then transposing is several times faster than writing strided.
    columns = np.concatenate([values.reshape(len(values), -1).T for values in fields])
    return np.ascontiguousarray(columns.T)


def _neuron_values(unit: np.ndarray, codec: Codec, may_be_empty: bool) -> Encoded:
    """Stretch a fresh array from 0 to 1 over the group's range, and mask its NaNs."""
    values = unit.reshape(len(unit), *codec.shape)
    bottom, top = codec.range
    if (bottom, top) != (0, 1):
        values *= top - bottom
        values += bottom
    if not may_be_empty or not (empty := np.isnan(values)).any():
        return values, None
    values[empty] = 0
    return values, ~empty
