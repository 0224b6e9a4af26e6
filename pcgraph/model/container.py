"""The container of saved models and checkpoints: safetensors, a description and a checksum."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from pcgraph.errors import ModelFileError, TopologyError
from pcgraph.system import files

FORMAT_VERSION = 2
TRAINING = "#training/"  # begins the name of each tensor that only a checkpoint has
# safetensors orders metadata at random, so one key makes equal models equal files.
_KEY = "pcgraph"
_LONGEST_HEADER = 100_000_000  # safetensors' own limit
# An entry of the description that is longer than this is kept as a tensor, under this prefix.
_LONGEST_ENTRY, _ENTRY = 1_000_000, "#description/"
_UNREGISTERED = re.compile(r"unknown ((?:connect|activation|loss) '.+?')")


def write(path: Path, tensors: Mapping[str, torch.Tensor], description: Mapping[str, Any]) -> None:
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = {}
    for key, value in {**description, "format_version": FORMAT_VERSION}.items():
        if len(text := json.dumps(value)) > _LONGEST_ENTRY:
            stored[_ENTRY + key] = torch.frombuffer(bytearray(text, "ascii"), dtype=torch.uint8)
        else:
            header[key] = json.loads(text)
    header["checksum"] = _checksum(stored, header)
    files.write(path, safetensors.torch.save(stored, {_KEY: json.dumps(header)}))


def read(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    """The tensors and the description, once they are known to be as they were written."""
    try:
        _check_length(path)
        with safe_open(path, framework="pt") as file:
            description = _description(path, file.metadata() or {})
            # The library maps the file, and a copy stays valid whatever becomes of that.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise ModelFileError(f"cannot open {path}: {error.strerror or error}") from error
    except (SafetensorError, RuntimeError, ValueError) as error:
        raise ModelFileError(f"{path} is damaged: its header cannot be read ({error})") from error
    if description.pop("checksum", None) != _checksum(tensors, description):
        raise ModelFileError(f"{path} was altered or damaged: its checksum does not match")
    with interpreting(path):
        for name in [name for name in tensors if name.startswith(_ENTRY)]:
            description[name.removeprefix(_ENTRY)] = json.loads(tensors.pop(name).numpy().tobytes())
    return tensors, description


def weights(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The network's own tensors, without those that a checkpoint adds."""
    return {name: tensor for name, tensor in tensors.items() if not name.startswith(TRAINING)}


def training_state(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The tensors that a checkpoint adds, under their own names."""
    return {n.removeprefix(TRAINING): t for n, t in tensors.items() if n.startswith(TRAINING)}


def inconsistent(path: Path, cause: Exception) -> ModelFileError:
    if plugins := dict.fromkeys(_UNREGISTERED.findall(str(cause))):
        return ModelFileError(
            f"{path} needs a plug-in for {', '.join(plugins)}. A saved model holds no code: "
            "register each plug-in before you load it, or name their file with --plugins"
        )
    return ModelFileError(f"{path} does not hold a consistent model: {cause}")


@contextmanager
def interpreting(path: Path) -> Iterator[None]:
    """Blame `path` for whatever is amiss in what was read from it."""
    try:
        yield
    except (ModelFileError, TopologyError) as error:
        raise inconsistent(path, error) from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelFileError(f"{path} has a malformed description: {error!r}") from error


def _check_length(path: Path) -> None:
    """Tell a file that was cut short from one of another kind, which the library does not."""
    found = path.stat().st_size
    with path.open("rb") as file:
        header_length = int.from_bytes(file.read(8), "little")
        if found > 8 and (header_length > _LONGEST_HEADER or file.peek(1)[:1] != b"{"):
            raise ModelFileError(f"{path} is not a pcgraph model: it is no safetensors file")
        expected = 8 + max(header_length, 1)
        if found >= expected:
            expected += _data_length(file.read(header_length))
    if found < expected:
        raise ModelFileError(
            f"{path} is cut short: expected at least {expected:,} bytes, found {found:,}"
        )


def _data_length(header: bytes) -> int:
    try:
        entries = json.loads(header)
        return max(
            int(entries[name]["data_offsets"][1]) for name in entries.keys() - {"__metadata__"}
        )
    except LookupError, OverflowError, TypeError, ValueError:
        return 0  # the library says what is wrong with such a header


def _description(path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
    if _KEY not in metadata:
        raise ModelFileError(f"{path} is not a pcgraph model: it holds tensors but no topology")
    description = json.loads(metadata[_KEY])
    version = description.get("format_version") if isinstance(description, dict) else None
    if not isinstance(version, int) or version < 1:
        raise ModelFileError(f"{path} is damaged: it has no format version")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} was written by a newer pcgraph: its format is version {version}, "
            f"and this one reads up to {FORMAT_VERSION}. Upgrade pcgraph"
        )
    return description


def _checksum(tensors: Mapping[str, torch.Tensor], description: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, str(tensor.dtype), list(tensor.shape)]).encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return f"sha256:{digest.hexdigest()}"
