"""The arguments that several commands share, and the topology that they name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pcgraph.cli.console import say
from pcgraph.errors import UsageError
from pcgraph.saving.paths import is_saved_model

if TYPE_CHECKING:
    from pcgraph.topology import Topology

DATA = "Data"
ENGINE = "Engine"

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

_MNIST_IMAGE, _MNIST_LABEL = (28, 28), (10,)


def params_of(settings: list[str] | None) -> dict[str, str]:
    params = {}
    for setting in settings or ():
        key, _, value = map(str.strip, setting.partition("="))
        if not key or not value:
            raise UsageError(f"--set takes KEY=VALUE, as in --set width=512, not '{setting}'")
        params[key] = value
    return params


def sized_topology(
    source: str, settings: list[str] | None, data: str | None, label: str | None
) -> "Topology":
    """The topology with every shape known: from the file, the data, or else as for MNIST."""
    from pcgraph import language

    params = params_of(settings)
    if is_saved_model(source):
        from pcgraph.network import Network

        return Network.load(Path(source), params=params).topology
    topology = language.load(source, params=params)
    waiting = [name for name, group in topology.groups.items() if group.sensory and not group.shape]
    if data is not None:
        from pcgraph.data import Encoding, load

        shapes = Encoding.fit(load(data, label=label)[0], topology.groups.values()).shapes
    elif label is not None:
        raise UsageError("--label has no effect without --data")
    else:
        shapes = {
            name: _MNIST_LABEL if name == topology.label else _MNIST_IMAGE for name in waiting
        }
    if not waiting:
        return topology
    sizes = ", ".join(f"{name}{list(shapes[name])}" for name in waiting)
    origin = f"from {data}" if data else "as for MNIST; --data takes them from your data"
    say(f"the shapes {sizes} are {origin}", "note", "yellow")
    return language.load(source, params=params, shapes=shapes)
