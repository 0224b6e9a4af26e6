"""Writing a file so that it is either whole or as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pcgraph.errors import PCGraphError

PARTIAL = ".partial"


class WriteError(PCGraphError):
    """A file could not be written. What was there before is untouched."""

    def __init__(self, path: Path, cause: OSError) -> None:
        super().__init__(f"cannot write {path}: {cause.strerror or cause}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` once all of it is on the disk."""
    final = path.resolve()  # a link goes on pointing at the file
    partial = final.parent / f".{final.name}.{os.getpid()}{PARTIAL}"
    try:
        if final.exists() and not final.is_file():
            raise OSError("it is not a regular file")
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            if final.is_file():
                shutil.copymode(final, partial)
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise WriteError(path, error) from error


def write(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
