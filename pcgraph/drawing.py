"""Write a picture of a Topology to a file."""

import os
from pathlib import Path

from pcgraph.errors import UsageError
from pcgraph.topology import Topology
from pcgraph.topology.drawing import rendered


def draw(topology: Topology, path: str | os.PathLike[str], seed: int = 0) -> Path:
    """As PNG or SVG, by the suffix of `path`. `seed` draws the random masks."""
    file = Path(path)
    if file.suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"a drawing is a .png or an .svg file, not '{file.name}'")
    try:
        file.write_bytes(rendered(topology, file.suffix[1:].lower(), seed))
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
    return file
