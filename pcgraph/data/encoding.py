"""How the fields of a data set become the values of sensory groups, and back."""

from __future__ import annotations  # or inspect.signature fails on names imported for mypy alone

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakKeyDictionary

import numpy as np

from pcgraph.data.arrays import as_array, as_dataset, is_frame
from pcgraph.data.classes import UNSEEN, Class
from pcgraph.data.codecs import ClassCodec, Codec, NumberCodec, codec_from_dict, fit_codec
from pcgraph.data.dataset import NUMBERS, Column, Dataset, Rows, listed
from pcgraph.data.matching import Layout, assign_fields, find_fields
from pcgraph.data.stream import Stream
from pcgraph.data.text import Text, TextCodec, fit_text
from pcgraph.errors import DataError, ModelFileError, unknown

if TYPE_CHECKING:
    from pcgraph.topology import Group

Arrays = dict[str, np.ndarray]

_KINDS = {
    "numbers": "a number",
    "booleans": "true or false",
    "dates": "a date, as a number",
}


class Encoding:
    """The scaling and the classes of each sensory group, fitted on the training data.

    `input` and `label` are the groups that take the data's inputs and labels. A memory has no
    `label`.
    """

    def __init__(self, codecs: Mapping[str, Any], label: str | None, layout: Layout) -> None:
        self.codecs: dict[str, Codec] = dict(codecs)
        self.layout = layout
        self.label = label
        self.input = next((name for name in codecs if name != label), None)
        self._gathered: WeakKeyDictionary[Dataset, dict[str, np.ndarray | None]]
        self._gathered = WeakKeyDictionary()

    @classmethod
    def fit(
        cls,
        train: Dataset | Stream,
        groups: Iterable[Group],
        target: Literal["classes", "numbers"] | None = None,
    ) -> Encoding:
        """Fit the sensory ones among `groups`, whose shapes may be None.

        `target` says whether numeric labels are classes or quantities; by default their values
        decide. A stream is read through once.
        """
        if target not in (None, "classes", "numbers"):
            raise DataError(unknown("target", str(target), ("classes", "numbers")))
        sensory = [group for group in groups if group.sensory]
        if isinstance(train, Text):
            windows = fit_text(train, sensory)
            return cls(windows, [*windows][-1], Layout.of(train))
        example, fields = train.summary if isinstance(train, Stream) else (train, train.fields)
        assigned, label = assign_fields(example, sensory)
        _report_guesses(example, {name for names in assigned.values() for name in names})
        said_numbers = example.columns.get(example.label or "", NUMBERS).chosen
        target = target or ("classes" if example.classed else "numbers" if said_numbers else None)
        codecs = {}
        for group in sensory:
            shape = group.shape or ()
            if isinstance(train, Dataset) and len(shape) > 1 and shape[2:] in ((), (3,)):
                fields = train.for_model(shape).fields
            own = {name: fields[name] for name in assigned[group.name]}
            try:
                codecs[group.name] = fit_codec(group, own, example, group.name == label, target)
            except DataError as error:
                raise DataError(f"{example.name}: group '{group.name}' {error}") from None
        return cls(codecs, label, Layout.of(example))

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each sensory group: what `parse` and `load` take as `shapes`."""
        return {name: codec.shape for name, codec in self.codecs.items()}

    @property
    def classes(self) -> list[Class] | None:
        """The class of each label neuron as the user wrote it; None for regression or no label."""
        codec = self.codecs.get(self.label or "")
        return codec.classes.names if isinstance(codec, ClassCodec) else None

    @property
    def text(self) -> list[TextCodec]:
        """The codecs of the input and of the label if the data is a text, and else none."""
        codecs: Iterable[object] = self.codecs.values()
        return [codec for codec in codecs if isinstance(codec, TextCodec)]

    def image_shape(self, group: str) -> tuple[int, ...] | None:
        """(height, width) or (height, width, 3) if `group` holds images, else None."""
        codec = self._codec(group)
        return codec.image_shape if isinstance(codec, NumberCodec) else None

    def describe(self) -> list[tuple[str, str]]:
        """Each column of the training table and what became of it; nothing if that was no table."""
        if self.column_sizes(self.input or "") is None:
            return []
        fates = dict.fromkeys(self.layout.columns, "left out: no group takes it")
        fates |= {name: f"left out: {reason}" for name, reason in self.layout.left_out.items()}
        for group, codec in self.codecs.items():
            role = "the label: " if group == self.label else ""
            for name in codec.fields:
                if isinstance(codec, ClassCodec):
                    fate = f"{len(codec.classes)} classes"
                elif name in codec.categories:
                    fate = f"words, a neuron each ({len(codec.categories[name])})"
                else:
                    column = codec.columns.get(name, NUMBERS)
                    order = f" ({column.spelling})" if column.spelling else ""
                    fate = _KINDS[column.kind] + (order if column.kind == "dates" else "")
                fates[name] = role + fate
        return list(fates.items())

    def column_sizes(self, group: str) -> list[int] | None:
        """The number of neurons of each column of `group`, in order; None if it is no table."""
        codec = self._codec(group)
        if not self.layout.columns or self.image_shape(group):
            return None
        sizes = [len(codec.classes)] if isinstance(codec, ClassCodec) else codec.column_sizes()
        return sizes if sum(sizes) == np.prod(codec.shape) else None

    def encode(
        self, dataset: Dataset, rows: Rows | None = None, groups: Iterable[str] | None = None
    ) -> tuple[Arrays, Arrays]:
        """The float32 values [n, *shape] of the items at `rows`, and which of them are known.

        Only a group with an empty cell or an unseen class in these rows has a `known` mask; its
        values are 0 there. Without `groups`, all are encoded, less the label if the data has none.
        """
        values, known = {}, {}
        for name in self.codecs if groups is None else groups:
            raw = self._gather(dataset, name)
            if raw is None and groups is None:
                continue
            if raw is None:
                raise DataError(f"{dataset.name} has no labels for the group '{name}'")
            values[name], mask = self.codecs[name].encode(raw if rows is None else raw[rows])
            if mask is not None:
                known[name] = mask
        return values, known

    def encode_group(self, group: str, items: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The values of one group and their `known` mask, or None if all are known.

        `items` is an array, tensor or list in the user's units (for the label: classes or one-hot
        rows), a data frame or a Dataset. A class that the network never saw is an error here.
        """
        if isinstance(items, Dataset | Mapping) or is_frame(items):
            values, known = self.encode(as_dataset(items), groups=[group])
            return values[group], known.get(group)
        codec = self._codec(group)
        array = np.atleast_1d(as_array(items, f"the values for '{group}'"))
        raw = self._read(group, [array], "the data")
        if isinstance(codec, ClassCodec) and raw.ndim == 1 and np.any(raw == UNSEEN):
            stranger = str(array[raw == UNSEEN].flat[0])
            raise DataError(unknown("class", stranger, map(str, codec.classes.names)))
        return codec.encode(raw)

    def decode(self, group: str, values: Any) -> np.ndarray:
        """Neuron values as classes [n], images [n, h, w(, 3)] in 0 to 1, or the user's units."""
        return self._codec(group).decode(as_array(values, f"the values of '{group}'"))

    def decode_columns(self, group: str, values: Any) -> np.ndarray:
        """Neuron values as [n, columns]: floats, or objects if a column holds no numbers.

        Those are words, bools, dates or datetimes, and None where the neurons are NaN.
        """
        codec, neurons = self._codec(group), as_array(values, f"the values of '{group}'")
        if self.column_sizes(group) is None:
            raise DataError(f"the group '{group}' was not trained on the columns of a table")
        if isinstance(codec, ClassCodec):
            return codec.decode(neurons).astype(object)[:, None]
        return codec.decode_columns(neurons)

    def fields_of(self, dataset: Dataset, group: str) -> list[tuple[np.ndarray, int]]:
        """The arrays of `dataset` that feed `group`, each with the number of neurons it takes."""
        codec = self._codec(group)
        fields = [dataset.fields[name] for name in self._find(dataset, group) or []]
        words = codec.categories if isinstance(codec, NumberCodec) else {}
        return [
            (field, len(words[name]) if name in words else np.size(field[0]))
            for name, field in zip(codec.fields, fields, strict=False)
        ]

    def has_labels(self, dataset: Dataset) -> bool:
        """Whether `dataset` has a field for the label group, so that answers can be scored."""
        return self.label is not None and self._gather(dataset, self.label) is not None

    def class_numbers(self, dataset: Dataset) -> np.ndarray:
        """Each item's position in `classes`, to score answers against.

        UNSEEN (-1) marks a class that training lacked, which every answer gets wrong.
        UNLABELLED (-2) marks an empty cell, which cannot be scored.
        """
        raw = self._gather(dataset, self.label) if self.label and self.classes else None
        if raw is None:
            raise DataError(f"{dataset.name} has no classes to compare the answers with")
        return raw if raw.ndim == 1 else raw.argmax(axis=1)

    def to_json(self) -> str:
        codecs = {name: codec.to_dict() for name, codec in self.codecs.items()}
        return json.dumps({"label": self.label, "groups": codecs, "layout": vars(self.layout)})

    @classmethod
    def from_json(cls, text: str) -> Encoding:
        try:
            saved = json.loads(text)
            codecs = {
                name: (TextCodec.from_dict if "vocabulary" in codec else codec_from_dict)(codec)
                for name, codec in saved["groups"].items()
            }
            return cls(codecs, saved["label"], Layout(**saved["layout"]))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ModelFileError(f"the saved scaling cannot be read: {error!r}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoding, (self.codecs, self.label, self.layout)  # weak references cannot be pickled

    def _codec(self, group: str) -> Codec:
        if group not in self.codecs:
            raise DataError(unknown("sensory group", group, self.codecs))
        return self.codecs[group]

    def _gather(self, dataset: Dataset, group: str) -> np.ndarray | None:
        """One array of all items for `group`, made once so that a batch only indexes it."""
        gathered = self._gathered.setdefault(dataset, {})
        if group not in gathered:
            codec, names = self._codec(group), self._find(dataset, group) or []
            if isinstance(codec, NumberCodec) and codec.image_shape and group != self.label:
                brightest = float(codec.scaling.low[0] + codec.scaling.span[0])
                dataset = dataset.for_model(codec.image_shape, brightest)
            fields = [dataset.fields[name] for name in names]
            own = [dataset.columns.get(name, NUMBERS) for name in names]
            raw = gathered[group] = self._read(group, fields, dataset.name, own) if names else None
            if raw is not None and isinstance(codec, ClassCodec) and raw.ndim == 1:
                _report_unseen(dataset.name, fields[0][raw == UNSEEN])
        return gathered[group]

    def _find(self, dataset: Dataset, group: str) -> list[str] | None:
        if self.text:
            return list(dataset.fields)
        trained = {name: codec.fields for name, codec in self.codecs.items()}
        return find_fields(dataset, group, trained, self.label, self.layout)

    def _read(
        self, group: str, fields: list[np.ndarray], source: str, own: Sequence[Column] = ()
    ) -> np.ndarray:
        try:
            return self.codecs[group].gather(fields, own)
        except DataError as error:
            raise DataError(f"{source}: group '{group}' {error}") from None


def _report_guesses(train: Dataset, used: set[str]) -> None:
    """Refuse a column in doubt that is `used`, and warn of the guesses that may be wrong."""
    if not train.table and (unused := train.fields.keys() - used - {train.label}):
        logging.getLogger("pcgraph").warning(
            "%s: no group takes %s; a group's option field= names its array",
            train.name,
            listed(sorted(unused)),
        )
    for name, column in train.columns.items():
        if column.doubt and name in used:
            raise DataError(column.doubt)
        if column.warning and (name in used) != bool(column.left_out):
            fate = f" is left out of the inputs, as {column.left_out};" if column.left_out else ":"
            logging.getLogger("pcgraph").warning(
                "%s: column '%s'%s %s", train.name, name, fate, column.warning
            )


def _report_unseen(source: str, labels: np.ndarray) -> None:
    if len(labels):
        logging.getLogger("pcgraph").warning(
            "%s: %d items are of classes that the training data lacks (%s); no answer can be right",
            source,
            len(labels),
            ", ".join(map(str, np.unique(labels)[:5])),
        )
