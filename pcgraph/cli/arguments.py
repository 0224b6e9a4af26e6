"""The arguments that several commands share, and the topology that they name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pcgraph.cli.console import keeping_results_clean, reporting, say
from pcgraph.errors import UsageError
from pcgraph.system.paths import is_saved_model

if TYPE_CHECKING:
    from pcgraph.topology import Topology

DATA = "Data"
TRAINING = "Training"
QUERIES = "Queries"
ENGINE = "Engine"
WORKERS = "Workers"


def option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, **more)


def _run_plugins(paths: list[str] | None) -> None:
    for path in paths or ():
        from pcgraph.topology.plugins import run_file

        with reporting(), keeping_results_clean():
            run_file(path)


Source = Annotated[
    str,
    Argument(
        metavar="FILE",
        help="A .pct file, a shipped topology's name such as bpcn, or a saved model.",
    ),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a param or a setting: width=512, train.lr=1e-3, mode.recall.steps=200.",
    ),
]
Plugins = Annotated[
    list[str] | None,
    Option(
        metavar="FILE.py",
        callback=_run_plugins,
        help="Run this Python file first, for the modules that it registers. Repeatable.",
    ),
]
Data = Annotated[
    str | None,
    Option(
        help="mnist, fashion-mnist, cifar10, or a path: CSV, .npz, IDX or a folder of images.",
        show_default="the packaged MNIST sample",
        rich_help_panel=DATA,
    ),
]
Label = Annotated[
    str | None, Option(help="The column or field of the labels.", rich_help_panel=DATA)
]
Backend = Annotated[
    str, Option(help="auto, dense, sparse or torch-sparse.", rich_help_panel=ENGINE)
]
Out = Annotated[
    Path | None, Option(help="A new or empty folder.", show_default="a new one under runs/")
]
Pictures = Annotated[
    list[str] | None,
    Option(help="png, svg or pdf; several with commas.", metavar="FORMAT", show_default="png"),
]
Target = Annotated[str | None, option(DATA, "Whether numeric labels are classes or numbers.")]
Items = Annotated[int | None, option(DATA, "Train on a stratified sample of N items.")]
First = Annotated[bool, option(DATA, "Take the first N items instead of a sample.", "--first")]
Ignore = Annotated[
    list[str] | None, option(DATA, "Leave this column out. Repeatable.", metavar="COLUMN")
]
Words = Annotated[
    list[str] | None, option(DATA, "Read this column as categories. Repeatable.", metavar="COLUMN")
]
Numbers = Annotated[
    list[str] | None, option(DATA, "Read this column as numbers. Repeatable.", metavar="COLUMN")
]
Time = Annotated[
    list[str] | None, option(DATA, "A series' column of times. Repeatable.", metavar="COLUMN")
]
Sequences = Annotated[
    list[str] | None,
    option(DATA, "The column that tells sequences apart. Repeatable.", metavar="COLUMN"),
]
Dates = Annotated[
    str | None, option(DATA, "day-first, month-first or year-first.", metavar="ORDER")
]
Horizon = Annotated[int | None, option(QUERIES, "How many frames ahead to forecast.")]
Epochs = Annotated[int | None, option(TRAINING, "Overrides the file's epochs.")]
Resume = Annotated[bool, option(TRAINING, "Go on with what this same command began.", "--resume")]
Keep = Annotated[float | None, option(QUERIES, "The share of each input shown.")]
Part = Annotated[str | None, option(QUERIES, "What is shown: top, bottom or random.")]
Noise = Annotated[float | None, option(QUERIES, "The deviation of denoise's noise.")]
Lesion = Annotated[
    list[str] | None,
    option(QUERIES, 'Silence "a -> b", or a group, in the queries. Repeatable.', metavar="PART"),
]
Device = Annotated[str, option(ENGINE, "cpu, cuda, cuda:N, or auto: a GPU that passes a check.")]
Products = Annotated[str, option(ENGINE, "float32 or bfloat16.")]

ValidationData = Annotated[
    str | None, option(DATA, "Items to score on.", show_default="a fifth of the training items")
]
ValidationItems = Annotated[int | None, option(DATA, "Score on a sample of N validation items.")]
Workers = Annotated[
    int | None,
    option(WORKERS, "Trials at once; 0 runs them in this process.", show_default="one a core"),
]
Threads = Annotated[int, option(WORKERS, "Threads of each trial.")]
Ray = Annotated[
    str | None, option(WORKERS, "Run the trials on this Ray cluster.", metavar="ADDRESS")
]

_MNIST_IMAGE, _MNIST_LABEL = (28, 28), (10,)
_CHARACTERS = 96


def params_of(
    settings: list[str] | None, usage: str = "--set takes KEY=VALUE, as in --set width=512"
) -> dict[str, str]:
    params = {}
    for setting in settings or ():
        key, _, value = map(str.strip, setting.partition("="))
        if not key or not value:
            raise UsageError(f"{usage}, not '{setting}'")
        params[key] = value
    return params


def resolved_topology(
    source: str, settings: list[str] | None, data: str | None, **columns: Any
) -> Topology:
    """As `run` would train it. Shapes come from the file, the data, or else are MNIST's."""
    from pcgraph import defaults, language
    from pcgraph.data.text import read_text, takes_text, text_shapes

    params = params_of(settings)
    columns = {name: value for name, value in columns.items() if value}
    if is_saved_model(source):
        from pcgraph.network import Network

        return Network.load(Path(source), params=params).topology
    topology = language.load(source, params=params)
    waiting = [name for name, group in topology.groups.items() if group.sensory and not group.shape]
    statistics, like = None, "MNIST"
    if data is not None:
        from pcgraph.data import Dataset, Encoding, load
        from pcgraph.data.statistics import Statistics

        if takes_text(topology, data):
            train: Dataset = read_text(data).cut_for(topology).split()[0]
        else:
            train = load(data, **columns)[0]
        encoding = Encoding.fit(train, topology.groups.values())
        shapes, statistics = encoding.shapes, Statistics.of(train, encoding)
    elif columns:
        raise UsageError(f"--{next(iter(columns))} has no effect without --data")
    elif takes_text(topology, None):
        shapes, like = text_shapes(topology, (_CHARACTERS,)), "plain English text"
    else:
        shapes = {
            name: _MNIST_LABEL if name == topology.label else _MNIST_IMAGE for name in waiting
        }
    if waiting:
        sizes = ", ".join(f"{name}{list(shapes[name])}" for name in waiting)
        origin = f"from {data}" if data else f"as for {like}; --data takes them from your data"
        say(f"the shapes {sizes} are {origin}", "note", "yellow")
        topology = language.load(source, params=params, shapes=shapes)
    return defaults.resolve(topology, fit=True, data=statistics)
