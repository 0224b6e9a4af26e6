"""From a file, a data frame or arrays to a Series."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from pcgraph.data import sources
from pcgraph.data.arrays import as_array, as_column, as_dataset, frame_columns, is_frame
from pcgraph.data.choices import Choices
from pcgraph.data.dataset import INPUT, Dataset
from pcgraph.data.readers import npz
from pcgraph.data.readers.part_names import part_names
from pcgraph.data.series import Series
from pcgraph.errors import DataError
from pcgraph.system import tables

Shape = tuple[int, ...] | None
_TIME = re.compile(r"t|(?i:times?|dates?|timestamps?)")


def as_series(
    source: Any,
    *,
    time: str | Sequence[str] = (),
    sequence: str | Sequence[str] = (),
    dates: str | None = None,
    label: str | None = None,
    ignore: Sequence[str] = (),
    words: Sequence[str] = (),
    numbers: Sequence[str] = (),
    part: str = "train",
    shape: Shape = None,
) -> Series:
    """A path, a data frame, a pandas Series, an array or a list of sequences, as frames in time.

    `time` and `sequence` name a table's columns of times and of sequences' names, and `dates` is
    "day-first", "month-first" or "year-first". By default all three are found from the table.
    An array of up to two axes is one sequence, and any other is [sequence, frame, ...], unless the
    `shape` of a frame says otherwise.
    """
    if isinstance(source, Series):
        return source
    choices = Choices(label, ignore, words, numbers, time, sequence, dates)
    name = "the data"
    if source is None or isinstance(source, str | os.PathLike):
        path, name = sources.locate(sources.SAMPLE if source is None else os.fspath(source))
        if path.name.lower().endswith(tables.SUFFIXES) and path.is_file():
            from pcgraph.data.readers.table import read_table
            from pcgraph.data.timed_table import series_of_columns

            return cast(Series, read_table(path, name, choices, series_of_columns))
        source = _sequences_in(path) or sources.read(source, label=label, part=part)
    if isinstance(source, Mapping) and source and all(map(_is_list_of_arrays, source.values())):
        choices.refuse_for(name)
        return _of_lists(source, name, label)
    if columns := _columns_of(source, choices):
        from pcgraph.data.timed_table import series_of_columns

        if isinstance(source, Dataset):
            return series_of_columns(columns, source.name, choices, source.header)
        return series_of_columns(columns, name, choices)
    choices.refuse_for(name)
    if _is_list_of_arrays(source):
        if not (shape and np.prod(shape) > 1 and all(np.shape(each) == shape for each in source)):
            return _of_lists({INPUT: source}, name, label)
        source = np.stack([as_array(each, name) for each in source])
    return _of_arrays(as_dataset(source, label=label), shape, label)


def _sequences_in(path: Path) -> list[np.ndarray] | None:
    """The arrays of an .npz file, if each is a sequence: `savez(*sequences)`, or unequal ones."""
    if path.suffix.lower() != ".npz" or not path.is_file():
        return None
    arrays = npz.read_arrays(path)
    shapes = {array.shape for array in arrays.values()}
    if part_names(arrays) or () in shapes or len({shape[1:] for shape in shapes}) > 1:
        return None
    unnamed = len(arrays) > 1 and all(key.startswith("arr_") for key in arrays)
    return list(arrays.values()) if unnamed or len(shapes) > 1 else None


def _columns_of(source: Any, choices: Choices) -> dict[str, Any] | None:
    """The columns of a table in memory, with a data frame's index first; None for arrays."""
    if isinstance(source, list) and source and all(hasattr(each, "iloc") for each in source):
        import pandas

        source = pandas.concat(dict(enumerate(source)), names=["sequence"])
        choices.sequence = ("sequence",)
    if hasattr(source, "iloc"):
        frame = source if is_frame(source) else source.to_frame(source.name or "value")
        frame = frame.to_timestamp() if hasattr(frame.index, "to_timestamp") else frame
        levels = {}
        for place, name in enumerate(frame.index.names):
            if name is None and np.array_equal(frame.index, np.arange(len(frame))):
                break
            level = frame.index.get_level_values(place)
            name = name or ("time" if level.dtype.kind in "fm" else f"Unnamed: 0.{place}")
            levels[str(name)] = as_column(np.asarray(level))
        return levels | frame_columns(frame)
    if is_frame(source):
        return frame_columns(source)
    fields = source.fields if isinstance(source, Dataset) else source
    if not isinstance(fields, Mapping) or any(np.ndim(each) != 1 for each in fields.values()):
        return None
    is_table = getattr(source, "table", False) or any(_TIME.fullmatch(str(key)) for key in fields)
    if not (is_table or choices.name_columns):
        return None
    if len({len(each) for each in fields.values()}) > 1:
        raise DataError("the columns differ in length")
    return {str(key): as_column(np.asarray(each)) for key, each in fields.items()}


def _is_list_of_arrays(source: Any) -> bool:
    return isinstance(source, list) and bool(source) and np.ndim(source[0]) > 0


def _of_lists(lists: Mapping[str, list[Any]], name: str, label: str | None) -> Series:
    """From a list of sequences for each field."""
    fields, lengths = {}, set()
    for key, sequences in lists.items():
        arrays = [as_array(each, f"{name}: sequence {n}") for n, each in enumerate(sequences, 1)]
        for number, array in enumerate(arrays, 1):
            if not array.ndim or not len(array) or array.shape[1:] != arrays[0].shape[1:]:
                raise DataError(
                    f"{name}: sequence {number} has the shape {list(array.shape)}, and the first "
                    f"{list(arrays[0].shape)}; each needs a frame or more, and all frames one shape"
                )
        fields[key] = np.concatenate(arrays)
        lengths.add(tuple(map(len, arrays)))
    if len(lengths) > 1:
        raise DataError(f"{name}: the fields differ in the lengths of their sequences")
    return Series.of(as_dataset(fields, label=label, name=name), np.array(lengths.pop()))


def _of_arrays(items: Dataset, shape: Shape, label: str | None) -> Series:
    widest = max(items.fields.values(), key=np.ndim)
    many = widest.ndim > 2
    if shape and widest.ndim > 1:
        many = np.prod(widest.shape[1:]) != np.prod(shape) or widest.shape[2:] == shape
    if not many:
        if widest.ndim == 1 and label is None and INPUT not in items.fields:
            items = replace(items, inputs=tuple(items.fields), label=None)  # x and y are a path
        return Series.of(items, np.array([len(items)]))
    count, length = widest.shape[:2]
    fields = {
        key: values.reshape(count * length, *values.shape[2:])
        if values.shape[:2] == (count, length)
        else np.repeat(values, length, axis=0)  # what describes a sequence holds for each frame
        for key, values in items.fields.items()
    }
    frames = Dataset(fields, items.inputs, items.label, items.name)
    series = Series.of(frames, np.full(count, length))
    if widest.dtype.kind != "f" or not np.isnan(widest[:, -1]).any():
        return series
    # Shorter sequences are padded with NaN.
    filled = ~np.isnan(widest).reshape(count, length, -1).all(axis=2)
    return series.where(np.logical_or.accumulate(filled[:, ::-1], axis=1)[:, ::-1].ravel())
