"""Write a picture of a Topology to a file."""

import os
from pathlib import Path

from pcgraph.topology import Topology
from pcgraph.topology.drawing import figure


def draw(topology: Topology, path: str | os.PathLike[str], seed: int = 0) -> Path:
    """As PNG, SVG or PDF, by the suffix of `path`. `seed` draws the random masks."""
    return figure(topology, seed).save(path)
