"""`pcgraph draw`: a picture of a topology, or of the inside of a saved model."""

from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pcgraph.cli import arguments, console
from pcgraph.cli.arguments import QUERIES, option
from pcgraph.errors import UsageError, unknown
from pcgraph.system.garbage import collector_paused
from pcgraph.system.paths import is_saved_model

if TYPE_CHECKING:
    from pcgraph.system.canvas import Picture

_COLUMNS = ("label", "ignore", "words", "numbers")
_OF_ITEMS = ("seed", "data", "lesion", *_COLUMNS)
_OF_EDGES = ("error", "delay", "parameter")
_EDGE = "Which edge"
# What can be drawn, and the options that each takes.
_SUBJECTS = {
    "wiring": ("seed", "data", *_COLUMNS),
    "weights": _OF_EDGES,
    "fields": _OF_EDGES,
    "activity": ("mode", "item", *_OF_ITEMS),
    "latents": _OF_ITEMS,
}


def draw(
    source: arguments.Source,
    what: Annotated[
        str, Argument(help="wiring or, of a saved model, weights, fields, activity or latents.")
    ] = "wiring",
    names: Annotated[
        list[str] | None,
        Argument(help="For weights and fields, a source and a target. For the others, groups."),
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="A .png, .svg or .pdf file.", show_default="NAME.png"),
    ] = None,
    settings: arguments.Settings = None,
    plugins: arguments.Plugins = None,
    seed: Annotated[
        int | None, Option(min=0, help="Of masks and cues.", show_default="the model's, or 0")
    ] = None,
    data: arguments.Data = None,
    label: arguments.Label = None,
    ignore: arguments.Ignore = None,
    words: arguments.Words = None,
    numbers: arguments.Numbers = None,
    mode: Annotated[str | None, option(QUERIES, "The mode whose activity is drawn.")] = None,
    item: Annotated[int | None, option(QUERIES, "The item, or sequence, from 0.", min=0)] = None,
    lesion: arguments.Lesion = None,
    error: Annotated[str | None, option(_EDGE, "The error that it feeds.")] = None,
    delay: Annotated[int | None, option(_EDGE, "Its delay.", min=0)] = None,
    parameter: Annotated[str | None, option(_EDGE, "Of a module: which of its weights.")] = None,
) -> None:
    """Draw a topology's wiring, or a saved model's weights, fields, activity or latents."""
    given = {key: value for key, value in locals().items() if value not in (None, [])}
    with console.reporting():
        from pcgraph.system.formats import picture_formats

        if what not in _SUBJECTS:
            raise UsageError(unknown("picture", what, _SUBJECTS))
        options = {key: given[key] for key in chain(*_SUBJECTS.values()) if key in given}
        for key in options.keys() - _SUBJECTS[what]:
            raise UsageError(f"--{key} has no effect on a picture of the {what}")
        path = out or _unused_name(Path(source).stem + f"-{what}" * (what != "wiring"))
        picture_formats(path.suffix)
        if what == "wiring" and names:
            raise UsageError("a picture of the wiring takes no names")
        if what == "wiring":
            picture = _wiring(source, settings, **options)
        elif is_saved_model(source):
            picture = _inside(Path(source), what, names or [], settings, **options)
        else:
            raise UsageError(f"{what} needs a saved model, such as a run's model.safetensors")
        console.say(f"the drawing is in {picture.save(path)}")


def _wiring(
    source: str, settings: Any, seed: int | None = None, data: Any = None, **columns: Any
) -> Picture:
    from pcgraph.topology.drawing import figure

    if not is_saved_model(source):
        return figure(arguments.resolved_topology(source, settings, data, **columns), seed or 0)
    from pcgraph.network import Network

    net = Network.load(source, params=arguments.params_of(settings))
    return figure(net.topology, net.seed if seed is None else seed)


def _inside(
    model: Path, what: str, names: list[str], settings: Any, item: int = 0, **options: Any
) -> Picture:
    with collector_paused():
        from pcgraph.experiment import inspection
        from pcgraph.experiment.options import RunOptions
        from pcgraph.network import Network

    params = arguments.params_of(settings)
    if what in ("weights", "fields"):
        return inspection.of_edge(Network.load(model, params=params), what, names, **options)
    asked = RunOptions(**options, params=params, device="cpu")
    if what == "activity":
        return inspection.activity(model, names, item, asked)
    return inspection.latents(model, names, asked)


def _unused_name(stem: str) -> Path:
    paths = (Path(f"{stem}{f'-{number}' * (number > 1)}.png") for number in count(1))
    endings = ".png", ".numbers.csv", ".numbers.npz"  # an SVG of that name may own the numbers
    return next(p for p in paths if not any(p.with_suffix(end).exists() for end in endings))
