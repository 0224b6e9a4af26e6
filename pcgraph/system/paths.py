"""Telling a saved model from a topology file, without importing torch."""

import os
from pathlib import Path


def is_saved_model(source: str | os.PathLike[str]) -> bool:
    """By its suffix, or else by its first bytes: safetensors has zeros there, and text has none."""
    path = Path(source)
    if path.suffix.lower() in (".safetensors", ".pct"):
        return path.suffix.lower() == ".safetensors"
    try:
        with path.open("rb") as file:
            return file.read(9)[4:] == b"\0\0\0\0{"
    except OSError:
        return False
