"""`pcgraph draw`: a picture of a topology."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pcgraph.cli import arguments, console


def draw(
    source: arguments.Source,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A .png or .svg file.", show_default="NAME.png")
    ] = None,
    settings: arguments.Settings = None,
    data: arguments.Data = None,
    label: arguments.Label = None,
) -> None:
    """Draw a topology's graph and its block mask."""
    with console.reporting():
        from pcgraph import drawing

        topology = arguments.sized_topology(source, settings, data, label)
        drawing.draw(topology, out)
