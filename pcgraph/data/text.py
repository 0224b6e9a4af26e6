"""A text as data, by characters: reading it, its last tenth, and its windows as one-hot rows."""

from __future__ import annotations  # or inspect.signature fails on names imported for mypy alone

import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pcgraph.data.classes import MAX_CLASSES
from pcgraph.data.dataset import Column, Dataset, check_size
from pcgraph.errors import DataError
from pcgraph.system import tables

if TYPE_CHECKING:
    from pcgraph.topology import Group, Topology

BLANK = -1
"""The token before a text, after it, and at a character that the vocabulary lacks: all zeros."""
_FIELD = "characters"
_ARRAYS = (".npz", ".npy", "ubyte", "ubyte.gz")
PASSAGE = 128
"""A model recognises what it was trained on by stretches of so many characters."""
_BYTES_A_CHARACTER = 32  # at the peak of a run


@dataclass(frozen=True, eq=False, repr=False)
class Text(Dataset):
    """Its items are characters. Encoded, item `i` is the window that predicts those after `i`."""

    start: int = 0
    """Where it begins in its source."""
    rows: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The positions of each sensory group that is declared with no shape."""

    @property
    def characters(self) -> np.ndarray:
        return self.fields[_FIELD]

    @cached_property
    def vocabulary(self) -> str:
        """Its distinct characters, in Unicode's order."""
        present = np.zeros(_codes(self.characters).max() + 1, bool)
        present[_codes(self.characters)] = True
        return "".join(map(chr, np.flatnonzero(present)))

    def __str__(self) -> str:
        return self.characters.tobytes().decode("utf-32-le", "surrogatepass")

    def take(self, rows: Any) -> Text:
        """A stretch of it. Scattered characters would be no text."""
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise DataError(f"{self.name} is a text, so only a stretch of it can be taken")
        start = self.start + rows.indices(len(self))[0]
        return replace(self, fields={_FIELD: self.characters[rows]}, start=start)

    def split(self) -> tuple[Text, Text]:
        """The first nine tenths, and the last."""
        if len(self) < 20:
            raise DataError(f"{self.name} has {len(self)} characters, too few to hold out a tenth")
        cut = len(self) - len(self) // 10
        return self.take(slice(cut)), self.take(slice(cut, None))

    def cut_for(self, topology: Topology) -> Text:
        """The same text, knowing how long the windows of `topology` are."""
        return replace(self, rows=text_shapes(topology, ()))

    def passage_digests(self) -> np.ndarray:
        """40 bits for the passage that begins at each character, by a rolling hash."""
        base = 0x9E3779B97F4A7C15
        powers, inverses = (
            np.full(len(self), each, np.uint64).cumprod() for each in (base, pow(base, -1, 2**64))
        )
        sums = np.pad((_codes(self.characters) * powers).cumsum(), (1, 0))
        passages = sums[PASSAGE:] - sums[:-PASSAGE]
        return passages * inverses[: len(passages)] * np.uint64(base) >> np.uint64(24)


def takes_text(topology: Topology, source: Any) -> bool:
    """A network that embeds its input reads any file but arrays as a text."""
    if isinstance(source, Text) or not _embedded(topology):
        return isinstance(source, Text)
    if source is None:
        return topology.groups[topology.input or ""].shape is None
    is_file = isinstance(source, str | os.PathLike) and Path(source).expanduser().is_file()
    return is_file and not str(source).lower().endswith(_ARRAYS)


def as_text(source: Any) -> Text:
    """A string is the text itself, and a `Path` its file."""
    if isinstance(source, Text):
        return source
    if isinstance(source, os.PathLike):
        return read_text(source)
    if not isinstance(source, str):
        raise DataError(f"a text is a string or a Path, not {type(source).__name__}")
    return _text(source, "the text")


def read_text(source: str | os.PathLike[str]) -> Text:
    path = Path(source).expanduser()
    try:
        return _text(tables.read_text(path), str(path.resolve()))
    except (OSError, EOFError, ValueError) as error:  # what follows a ';' is advice on tables
        cause = getattr(error, "strerror", "") or str(error).partition(";")[0]
        raise DataError(f"cannot read {source}: {cause}") from None


def _text(content: str, name: str) -> Text:
    check_size(len(content) * _BYTES_A_CHARACTER, name)
    if not (characters := characters_of(content)).size:
        raise DataError(f"{name} is empty")
    return Text({_FIELD: characters}, (_FIELD,), name=name)


def characters_of(content: str) -> np.ndarray:
    """A line ends in "\\n", and an accented letter is one character, however they were saved."""
    lines = content.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    encoded = unicodedata.normalize("NFC", lines).encode("utf-32-le", "surrogatepass")
    return np.frombuffer(encoded, "<U1")


def _codes(characters: np.ndarray) -> np.ndarray:
    return characters.view("<u4")


def _embedded(topology: Topology) -> list[Group]:
    edges = (edge for edge in topology.edges if edge.connect == "embedding")
    return [topology.groups[edge.target] for edge in edges if edge.source == topology.input]


def text_shapes(topology: Topology, row: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """With a `row` at each position. The input has as many positions as its embedding.

    The label has those of a group that a module predicts it from. Otherwise it is one character.
    """
    modules = (e for e in topology.edges if e.target == topology.label and e.is_module)
    sources = [topology.groups[edge.source] for edge in modules if edge.connect != "average"]
    shapes = {}
    for name, others in {topology.input: _embedded(topology), topology.label: sources}.items():
        if name is not None and topology.groups[name].shape is None:
            shapes[name] = (*(others[0].known_shape[:-1] if others else ()), *row)
    return shapes


@dataclass
class TextCodec:
    """A neuron for each character at each position. Spare neurons are never on."""

    fields: tuple[str, ...]
    shape: tuple[int, ...]
    range: tuple[float, float]
    vocabulary: str
    first: int
    """Where the window of an item begins, counted from that item."""

    @property
    def positions(self) -> int:
        return self.shape[0] if len(self.shape) > 1 else 1

    def tokens(self, characters: np.ndarray) -> np.ndarray:
        """Each character's place in the vocabulary, or BLANK."""
        known, codes = [*map(ord, self.vocabulary)], _codes(characters)
        table = np.full(max(*known, codes.max(initial=0)) + 1, BLANK, np.int16)
        table[known] = np.arange(len(known))
        return table[codes]

    def windows(self, tokens: np.ndarray) -> np.ndarray:
        """A view `[..., item, position]` of `tokens`, so that no window takes memory."""
        before, after = max(-self.first, 0), self.first + self.positions - 1
        padding = [(0, 0)] * (tokens.ndim - 1) + [(before, after)]
        padded = np.pad(tokens, padding, constant_values=BLANK)[..., self.first + before :]
        return sliding_window_view(padded, self.positions, axis=-1)

    def gather(self, fields: list[np.ndarray], own: Sequence[Column] = ()) -> np.ndarray:
        if len(fields) != 1 or fields[0].ndim != 1 or fields[0].dtype != "<U1":
            raise DataError("was trained on a text, and takes nothing else")
        return self.windows(self.tokens(fields[0]))

    def encode(self, raw: np.ndarray) -> tuple[np.ndarray, None]:
        values = np.full((*raw.shape, self.shape[-1]), self.range[0], np.float32)
        places = np.nonzero(raw != BLANK)
        values[*places, raw[places]] = self.range[1]
        return values.reshape(-1, *self.shape), None

    def tokens_in(self, values: np.ndarray) -> np.ndarray:
        """Undoes `encode`."""
        rows = values.reshape(len(values), self.positions, -1)
        return np.where(rows.max(axis=-1) > rows.min(axis=-1), rows.argmax(axis=-1), BLANK)

    def decode(self, values: np.ndarray) -> np.ndarray:
        scores = values.reshape(-1, *self.shape)[..., : len(self.vocabulary)]
        return np.array([*self.vocabulary])[scores.argmax(axis=-1)]

    def starts(self, length: int, random: np.random.Generator) -> np.ndarray:
        """Of the label: the items of one epoch, shuffled. They tile the text from a new offset."""
        count = self.count(length)
        offset = random.integers(length - count * self.positions)
        return offset + self.positions * random.permutation(count)

    def count(self, length: int) -> int:
        """Of the label: how many windows fit at any offset."""
        return length // self.positions - 1

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> TextCodec:
        tuples: dict[str, Any] = {key: tuple(saved[key]) for key in ("fields", "shape", "range")}
        return cls(**{**saved, **tuples})


def fit_text(text: Text, sensory: Sequence[Group]) -> dict[str, TextCodec]:
    """The codecs of the input and of the label, which holds the input's last positions, one on."""
    groups = sorted(sensory, key=lambda group: {"input": -1, "label": 1}.get(str(group.field), 0))
    if len(groups) != 2:
        raise DataError(
            f"{text.name} is read as a text, which needs two sensory groups, as in "
            f"`sensory text, next`; the network has {len(groups)}"
        )
    size = len(text.vocabulary)
    if not 1 < size <= MAX_CLASSES:
        raise DataError(f"{text.name} must have 2 to {MAX_CLASSES:,} distinct characters")
    source, label = (
        TextCodec((_FIELD,), shape, group.range, text.vocabulary, 1)
        for group in groups
        for shape in [group.shape or (*text.rows.get(group.name, ()), size)]
    )
    for group, codec in zip(groups, (source, label), strict=True):
        if len(codec.shape) > 2 or codec.shape[-1] < size or codec.positions > source.positions:
            raise DataError(
                f"'{group.name}' is declared with the shape {list(codec.shape)}, but {text.name} "
                f"needs [{source.positions}, {size}]: a row for each position, and a neuron for "
                "each character; correct the shape, or leave it out"
            )
    source.first = label.positions - source.positions
    return {groups[0].name: source, groups[1].name: label}
