"""Frames in the order of time."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from pcgraph.data.columns import as_measured
from pcgraph.data.dataset import NUMBERS, Dataset, Rows
from pcgraph.data.spacing import Spacing
from pcgraph.errors import DataError


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Series(Dataset):
    """A Dataset whose items are frames: one sequence after another, each at a regular spacing.

    All cells of a missing frame are empty.
    """

    lengths: np.ndarray
    """The number of frames of each sequence."""
    times: np.ndarray
    """Of each frame: a datetime64, or a number."""
    scored: np.ndarray
    """False for the frames of a test part that are only there as the past of the others."""
    spacing: Spacing = field(default_factory=Spacing)
    names: np.ndarray | None = None
    """Of the sequences, if the data names them."""

    @classmethod
    def of(cls, frames: Dataset, lengths: np.ndarray, times: np.ndarray | None = None) -> Series:
        """Without `times`, the frames of each sequence are numbered from 0."""
        times = places_within(lengths) if times is None else times
        scored = np.ones(len(frames), bool)
        return cls(**_as_keywords(frames), lengths=lengths, times=times, scored=scored)

    def __repr__(self) -> str:
        sequences = f" in {len(self.lengths)} sequences" if len(self.lengths) > 1 else ""
        return f"<Series {self.name}: {len(self)} frames{sequences}, {self.spacing} apart>"

    @property
    def starts(self) -> np.ndarray:
        """The row of each sequence's first frame."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def values(self) -> np.ndarray:
        """The inputs that are no words, as floats [frames, ...] that are NaN where unknown."""
        columns = {name: self.columns.get(name, NUMBERS) for name in self.inputs}
        parts = [as_measured(self.fields[n], c) for n, c in columns.items() if c.kind != "words"]
        return np.column_stack(parts or [np.empty((len(self), 0))]).astype(np.float64, copy=False)

    def take(self, rows: Rows) -> Dataset:
        """The frames at `rows`, which are no series any more."""
        return Dataset(**_as_keywords(self)).take(rows)

    def padded(self, array: np.ndarray, fill: float = 0) -> np.ndarray:
        """An array [frames, ...] as [sequence, frame, ...], with `fill` after a sequence's end."""
        present = np.arange(self.lengths.max()) < self.lengths[:, None]
        if present.all():
            return array.reshape(*present.shape, *array.shape[1:])
        result = np.full((*present.shape, *array.shape[1:]), fill, array.dtype)
        result[present] = array
        return result

    def next_times(self, horizon: int) -> np.ndarray:
        """The times [sequence, horizon] that follow each sequence's last."""
        last = self.times[np.cumsum(self.lengths) - 1]
        return self.spacing.after(last[:, None], np.arange(1, horizon + 1))

    def split(self, share: float = 0.2) -> tuple[Series, Series]:
        """The earlier frames, and the whole series with only its last `share` to be scored.

        Sequences with dates are cut at one date, or one's future would tell of another's.
        """
        if self.times.dtype.kind == "M":
            late = self.times >= np.sort(self.times)[-max(round(share * len(self)), 1)]
        else:
            held: np.ndarray = np.rint(share * self.lengths).clip(min=1)
            kept = (self.lengths - held).clip(min=1)
            late = places_within(self.lengths) >= np.repeat(kept, self.lengths)
        if late.all() or not late.any():
            raise DataError(f"{self.name} has too few frames to split into training and test")
        return self.where(~late), replace(self, scored=late)

    def where(self, kept: np.ndarray) -> Series:
        """The frames at which `kept` is true, which must be one stretch of each sequence."""
        lengths = np.add.reduceat(kept, self.starts, dtype=int)
        return replace(
            self,
            **_as_keywords(self.take(np.flatnonzero(kept))),
            lengths=lengths[lengths > 0],
            times=self.times[kept],
            scored=self.scored[kept],
            names=None if self.names is None else self.names[lengths > 0],
        )


def places_within(lengths: np.ndarray) -> np.ndarray:
    """0, 1, 2 ... for each of `lengths` in turn."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _as_keywords(dataset: Dataset) -> dict[str, Any]:
    return {each.name: getattr(dataset, each.name) for each in fields(Dataset)}
