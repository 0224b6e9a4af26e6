"""Users' own activations, losses, kinds of edge and modules, for files to name.

Each is a function of torch tensors, and autograd supplies its derivatives.
"""

import runpy
import sys
import traceback
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

from pcgraph.errors import UsageError
from pcgraph.topology import options
from pcgraph.topology.regions import Shape

_BUILT_IN = {
    "activation": options.ACTIVATIONS,
    "loss": options.LOSSES,
    "connect": options.CONNECTS,
    "module": (*options.CONNECTS, *options.MODULES),
}
FILES: list[str] = []  # those that `run_file` has run


class OwnActivation(NamedTuple):
    function: Callable[[Any], Any]
    steepest: float


class OwnEdge(NamedTuple):
    predict: Callable[[Any, Any], Any]
    weight_shape: Callable[[Shape, Shape], Shape]


def register_activation(name: str, function: Callable[[Any], Any], steepest: float = 1.0) -> None:
    """`function(x)` acts on each number alone. Step sizes allow for its `steepest` slope."""
    plugin = OwnActivation(function, options.number(above=0)(steepest, "steepest"))
    _register("activation", name, plugin, function)


def register_loss(name: str, energy: Callable[[Any, Any], Any]) -> None:
    """`energy(x, mu)` gives each neuron's energy, `[batch, size]`. It is 0, its least, at `mu`."""
    _register("loss", name, energy, energy)


def register_edge(
    name: str, predict: Callable[[Any, Any], Any], weight_shape: Callable[[Shape, Shape], Shape]
) -> None:
    """`predict(weight, activity)` maps `[batch, *source]` to `[batch, *target]`, linearly or not.

    `weight_shape(source, target)` is given the shapes of the two groups.
    """
    _register("connect", name, OwnEdge(predict, weight_shape), predict, weight_shape)


def register_module(name: str, factory: Callable[..., Any]) -> None:
    """`factory(sources, target, **options)` makes the `torch.nn.Module` of one edge.

    It is given a list of the sources' shapes, the target's shape and the edge's other options. The
    module maps the sources' activities, each `[batch, *shape]`, to `[batch, *target]`.
    """
    try:
        if hasattr(factory, "forward") and not isinstance(factory, type):
            raise TypeError("it is a module already")
        signature(factory).bind_partial(None, None)
    except (TypeError, ValueError) as problem:
        raise UsageError(
            f"the module '{name}' needs a class or function that takes (sources, target): {problem}"
        ) from None
    _register("module", name, factory)


def run_file(path: str) -> None:
    """As `python path` would, but not as `__main__`. Workers get its classes by value."""
    if not Path(path).is_file():
        raise UsageError(f"--plugins takes a Python file, and there is no file '{path}'")
    sys.path.append(str(Path(path).resolve().parent))  # for the files beside it
    try:
        runpy.run_path(path)
    except Exception as problem:  # it is the user's code, which may raise anything
        lines = [
            f.lineno for f in traceback.extract_tb(problem.__traceback__) if f.filename == path
        ]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise UsageError(f"{where}: {type(problem).__name__}: {problem}") from problem
    FILES.append(path)


def _register(kind: str, name: str, plugin: object, *functions: object) -> None:
    word = options.name(name, "a plug-in's name").lower()
    option = "connect" if kind == "module" else kind
    if word in _BUILT_IN[kind]:
        raise UsageError(f"{option}={word} is built in; choose another name")
    for function in functions:
        if not callable(function):
            raise UsageError(f"the plug-in '{name}' needs a function, not {function!r}")
    for other in ("connect", "module") if option == "connect" else ():
        options.PLUGINS[other].pop(word, None)  # connect= names both kinds
    options.PLUGINS[kind][word] = plugin
