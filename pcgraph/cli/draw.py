"""`pcgraph draw`: a picture of a topology."""

from itertools import count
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
    seed: Annotated[int, Option(min=0, help="Of the random masks.")] = 0,
    data: arguments.Data = None,
    label: arguments.Label = None,
    ignore: arguments.Ignore = None,
    words: arguments.Words = None,
    numbers: arguments.Numbers = None,
) -> None:
    """Draw a topology's graph and its block mask."""
    with console.reporting():
        from pcgraph import drawing

        topology = arguments.resolved_topology(
            source, settings, data, label=label, ignore=ignore, words=words, numbers=numbers
        )
        path = drawing.draw(topology, out or _unused_name(Path(source).stem), seed)
        console.say(f"the drawing is in {path}")


def _unused_name(stem: str) -> Path:
    paths = (Path(f"{stem}{f'-{number}' * (number > 1)}.png") for number in count(1))
    return next(path for path in paths if not path.exists())
