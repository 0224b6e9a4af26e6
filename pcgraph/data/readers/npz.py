"""NumPy's .npz and .npy files. Nothing is unpickled."""

import logging
import zipfile
from pathlib import Path

import numpy as np

from pcgraph.data.arrays import from_fields
from pcgraph.data.columns import LABEL_NAMES
from pcgraph.data.dataset import INPUT, check_size, listed
from pcgraph.data.readers import Parts
from pcgraph.data.readers.part_names import choose_parts, only_one, part_names
from pcgraph.errors import DataError

Arrays = dict[str, np.ndarray]


def read_parts(path: Path, name: str, label: str | None) -> Parts:
    """Keys such as x_train, x_val and test_labels divide the file, if it has several parts."""
    arrays = read_arrays(path)
    named = part_names(arrays)
    fields = {key: named[key].rest or INPUT for key in named}
    keys: dict[str, list[str]] = {}
    for key in arrays:
        keys.setdefault(named[key].part if key in named else "", []).append(key)
    # Beside x_test, a plain x holds the training items.
    if "train" not in keys and {*keys.get("", ())} & {*fields.values()}:
        keys["train"] = keys.pop("")
    # Beside x and y, arrays such as train_index or test_score are no parts.
    wide = {part for part, own in keys.items() if any(arrays[key].ndim > 1 for key in own)}
    if len(keys.keys() - {""}) < 2 or wide == {""}:
        return {"train": from_fields(_per_item(arrays, name, label), name, label)}
    label = label and fields.get(label, label)
    parts = {}
    for role, part in choose_parts(keys, name).items():
        by_field: dict[str, list[str]] = {}
        for key in keys[part]:
            by_field.setdefault(fields.get(key, key), []).append(key)
        own = {field: arrays[only_one(same, part, name)] for field, same in by_field.items()}
        parts[role] = from_fields(_per_item(own, name, label), name, label)
    return parts


def read_arrays(path: Path) -> Arrays:
    size = path.stat().st_size
    check_size(size, path)
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return {INPUT: content}
            check_size(sum(member.file_size for member in content.zip.infolist()), path)
            members = {key: content[key] for key in content}
            return {key: array for key, array in members.items() if isinstance(array, np.ndarray)}
    except DataError, PermissionError:
        raise
    except zipfile.BadZipFile as error:
        raise DataError(f"{path} is cut short or damaged: {error} ({size:,} bytes found)") from None
    except Exception as error:  # zipfile, zlib and NumPy's header parser each raise their own
        if "pickle" in str(error):
            raise DataError(
                f"{path} holds Python objects or is no NumPy file; only arrays of numbers and of "
                "words (dtype str) are read, since objects could run code"
            ) from None
        raise DataError(f"{path} is cut short or damaged: {error}") from None


def _per_item(arrays: Arrays, name: str, label: str | None) -> Arrays:
    """Without what describes the whole file, such as a version or the names of the classes."""
    kept = {key: array for key, array in arrays.items() if array.ndim}
    if len(kept) > 2:
        count, labels = len(max(kept.values(), key=np.size)), (label, *LABEL_NAMES)
        kept = {key: array for key, array in kept.items() if len(array) == count or key in labels}
    if unused := [key for key in arrays if key not in kept]:
        logging.getLogger("pcgraph").warning(
            "%s: left out %s, for not having one row an item", name, listed(unused)
        )
    return kept
