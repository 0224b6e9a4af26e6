"""NumPy's .npz and .npy files. Nothing is unpickled."""

import re
import zipfile
from pathlib import Path

import numpy as np

from pcgraph.data.arrays import from_fields
from pcgraph.data.columns import LABEL_NAMES
from pcgraph.data.dataset import INPUT, check_size
from pcgraph.data.readers import Parts
from pcgraph.errors import DataError

_PART_FIRST = re.compile(r"(?P<part>train|test|val|valid)_?(?P<field>.+)", re.IGNORECASE)
_PART_LAST = re.compile(r"(?P<field>.+?)_?(?P<part>train|test|val|valid)", re.IGNORECASE)


def read_parts(path: Path, name: str, label: str | None) -> Parts:
    """Keys such as x_train and test_labels divide the file, if it has both parts."""
    arrays = _read_arrays(path)
    divided: dict[str, dict[str, np.ndarray]] = {"train": {}, "test": {}}
    for key, array in arrays.items():
        if match := _divided_key(key):
            divided.get(match["part"].lower(), {})[match["field"]] = array
    if not all(divided.values()):
        divided = {"train": arrays}
    elif label and label in arrays and (match := _divided_key(label)):
        label = match["field"]
    return {part: from_fields(_per_item(own, label), name, label) for part, own in divided.items()}


def _divided_key(key: str) -> re.Match[str] | None:
    return _PART_FIRST.fullmatch(key) or _PART_LAST.fullmatch(key)


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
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
    except (DataError, PermissionError):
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


def _per_item(arrays: dict[str, np.ndarray], label: str | None) -> dict[str, np.ndarray]:
    """Without what describes the whole file, such as a version or the names of the classes."""
    arrays = {key: array for key, array in arrays.items() if array.ndim}
    if len(arrays) <= 2:
        return arrays
    count = len(max(arrays.values(), key=lambda array: array.size))
    kept = (label, *LABEL_NAMES)
    return {key: array for key, array in arrays.items() if len(array) == count or key in kept}
