"""Arrays, tensors, pairs, mappings and data frames as a Dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pcgraph.data.choices import Choices
from pcgraph.data.columns import LABEL_NAMES, from_columns, without_copies
from pcgraph.data.dataset import (
    INPUT,
    LABEL,
    Dataset,
    NoSuchLabelError,
    are_equal,
    as_text,
    find_name,
    is_numeric,
)
from pcgraph.data.dates import as_seconds
from pcgraph.errors import DataError, unknown

_INPUT_NAMES = ("input", "inputs", "x", "image", "images", "data", "features", "arr_0")


def as_dataset(
    data: Any,
    *,
    label: str | None = None,
    name: str = "the data",
    ignore: Sequence[str] = (),
    words: Sequence[str] = (),
    numbers: Sequence[str] = (),
) -> Dataset:
    """Wrap items that are in memory, without copying arrays.

    `data` is an array or tensor of inputs, a pair (inputs, labels), a mapping from groups or fields
    to arrays, or a data frame. `label` names the field or column of the labels. `ignore` names
    columns to leave out, and `words` and `numbers` say what columns hold.
    """
    choices = Choices(label, ignore, words, numbers)
    parts: tuple[Any, ...] = data if _is_tuple_of_fields(data) else (data,)
    if len(parts) not in (1, 2):
        raise DataError(
            f"{name} has {len(parts)} parts; give (inputs, labels), or a mapping that names each"
        )
    if is_frame(parts[0]):
        if len(parts) == 2:
            return _with_labels(parts[0], parts[1], name, choices)
        return from_columns(frame_columns(parts[0]), name, choices)
    if isinstance(data, Dataset) and data.table and choices.name_columns:
        columns = {column: as_column(values) for column, values in data.fields.items()}
        table = from_columns(columns, data.name, replace(choices, label=label or data.label))
        return replace(table, positions=data.positions, header=data.header, paired=data.paired)
    choices.refuse_for(name)
    if isinstance(data, Dataset):
        return data
    if isinstance(data, Mapping):
        return from_fields({str(key): value for key, value in data.items()}, name, label)
    return from_fields(dict(zip((INPUT, LABEL), parts, strict=False)), name, label)


def from_fields(arrays: Mapping[str, Any], name: str, label: str | None = None) -> Dataset:
    """Named arrays, of which the inputs and the labels are told by their names or shapes."""
    fields = {key: as_array(value, f"{name}: '{key}'") for key, value in arrays.items()}
    for key, field in fields.items():
        if field.ndim == 0 or (len(field) and not field.size):
            raise DataError(f"{name}: '{key}' has the shape {list(field.shape)}, not [items, ...]")
    if label is not None and find_name(label, fields) is None:
        raise NoSuchLabelError(f"{name}: {unknown('label field', label, fields)}")
    flat = [key for key, field in fields.items() if field.size == len(field)]
    if label is not None:
        label = find_name(label, fields)
    elif len(fields) > 1:
        only_flat = flat[0] if len(fields) == 2 and len(flat) == 1 else None
        label = _first_of((*LABEL_NAMES, "arr_1"), fields) or only_flat
    rest = [key for key in fields if key != label]
    wide = [key for key in rest if key not in flat]
    evident = _first_of(_INPUT_NAMES, rest) or (wide[0] if len(wide) == 1 else None)
    inputs = () if wide and not evident else (evident,) if evident and wide else tuple(rest)
    return Dataset(fields, inputs, label, name)


def as_array(values: Any, what: str) -> np.ndarray:
    """An array of numbers or of words, with None as an empty cell."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        values = tensor.float() if "bfloat" in str(tensor.dtype) else tensor
    if hasattr(values, "isna") and values.isna().to_numpy().any():
        values = values.astype(object).where(values.notna(), None)
    if np.ma.is_masked(values):
        values = np.where(values.mask, np.nan if is_numeric(values) else "", values.data)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{what}: the items differ in shape") from None
    if is_numeric(array) or array.dtype.kind == "U":
        return array
    if array.dtype.kind == "T":
        return array.astype(object)
    if array.dtype.kind == "S":
        return np.char.decode(array, errors="replace")
    kinds = (
        set(map(type, array.flat)) - {type(None)} if array.dtype == object else {array.dtype.type}
    )
    if all(issubclass(kind, int | float | np.integer | np.floating | np.bool_) for kind in kinds):
        return np.where(np.equal(array, np.array(None)), np.nan, array).astype(np.float64)
    if array.dtype.kind == "M":
        return as_seconds(array)
    if not any(issubclass(kind, str) for kind in kinds):
        raise DataError(f"{what}: expected numbers or words, found {kinds.pop().__name__}")
    words = as_text("" if cell is None or cell != cell else cell for cell in array.flat)
    return words.reshape(array.shape)


def is_frame(data: Any) -> bool:
    """Whether `data` is a data frame of pandas, Polars or the like, without importing one."""
    return hasattr(data, "columns") and hasattr(data, "to_numpy")


def frame_columns(frame: Any) -> dict[str, Any]:
    if not len(frame) or not len(frame.columns):
        raise DataError("the data frame holds no items")
    if len({str(column) for column in frame.columns}) < len(frame.columns):
        raise DataError("the data frame has two columns of one name")
    return {str(column): as_column(np.asarray(frame[column])) for column in frame.columns}


def as_column(values: np.ndarray) -> Any:
    """Objects become text, so that they are read as a file's cells are."""
    import pandas
    import pyarrow

    if values.dtype.kind in "biufM":
        return values
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    return pyarrow.array(map(str, np.where(pandas.isna(values), "", values)), "string")


def _with_labels(frame: Any, given: Any, name: str, choices: Choices) -> Dataset:
    """A frame and its labels, which get a name that no other column has."""
    columns, labels = frame_columns(frame), as_array(given, name)
    if len(frame) != len(labels):
        raise DataError(f"{name} has {len(frame)} rows, but {len(labels)} labels")
    own_names = given.columns if is_frame(given) else [getattr(given, "name", None)]
    label = str(own_names[0] or LABEL) if len(own_names) == 1 else LABEL
    in_frame = label in frame.columns and are_equal(as_array(frame[label], name), labels.ravel())
    while not in_frame and find_name(label, columns):
        label += " (label)"
    columns[label] = labels[:, 0] if labels.shape[1:] == (1,) else labels
    table = from_columns(columns, name, replace(choices, label=label))
    return replace(without_copies(table, labels, [*map(str, own_names)]), paired=True)


def _is_tuple_of_fields(data: Any) -> bool:
    """A DataLoader gives [inputs, labels] as a list, which is not to be taken for two items."""
    if not isinstance(data, list) or not data or not hasattr(data[0], "shape"):
        return isinstance(data, tuple)
    return len(data) == 2 and np.shape(data[0]) != np.shape(data[1])


def _first_of(names: tuple[str, ...], fields: Any) -> str | None:
    return next(filter(None, (find_name(name, fields) for name in names)), None)
