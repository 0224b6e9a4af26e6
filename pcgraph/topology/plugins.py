"""Users' own activations, losses and kinds of edge, for files to name.

Each is a function of torch tensors, and autograd supplies its derivatives.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from pcgraph.errors import UsageError
from pcgraph.topology import options
from pcgraph.topology.regions import Shape

_BUILT_IN = {"activation": options.ACTIVATIONS, "loss": options.LOSSES, "connect": options.CONNECTS}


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


def _register(option: str, name: str, plugin: object, *functions: object) -> None:
    word = options.name(name, "a plug-in's name").lower()
    if word in _BUILT_IN[option]:
        raise UsageError(f"{option}={word} is built in; choose another name")
    for function in functions:
        if not callable(function):
            raise UsageError(f"the plug-in '{name}' needs a function, not {function!r}")
    options.PLUGINS[option][word] = plugin
