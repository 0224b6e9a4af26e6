"""Predictive-coding networks of any shape, from a small text file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pcgraph.system.garbage import collector_paused

if TYPE_CHECKING:
    from pcgraph import data, distributed, pictures
    from pcgraph.errors import (
        DataError,
        DivergenceError,
        ModelFileError,
        PCGraphError,
        TopologyError,
        UsageError,
    )
    from pcgraph.experiment.runner import run
    from pcgraph.language import load, parse
    from pcgraph.learning.history import Callback, Epoch
    from pcgraph.network import Network
    from pcgraph.search.exploring import explore
    from pcgraph.search.sweeping import sweep
    from pcgraph.solvers.result import Result
    from pcgraph.streaming import FrameStream
    from pcgraph.topology import (
        Builder,
        Topology,
        register_activation,
        register_edge,
        register_loss,
        register_module,
    )
    from pcgraph.trainer import Trainer

__all__ = [
    "Builder",
    "Callback",
    "DataError",
    "DivergenceError",
    "Epoch",
    "FrameStream",
    "ModelFileError",
    "Network",
    "PCGraphError",
    "Result",
    "Topology",
    "TopologyError",
    "Trainer",
    "UsageError",
    "data",
    "distributed",
    "explore",
    "load",
    "parse",
    "pictures",
    "register_activation",
    "register_edge",
    "register_loss",
    "register_module",
    "run",
    "sweep",
]

# Each name is imported at its first use, so that describing a network never waits for torch.
_HOMES = {
    "Builder": "topology",
    "Callback": "learning.history",
    "Epoch": "learning.history",
    "FrameStream": "streaming",
    "Network": "network",
    "Result": "solvers.result",
    "Topology": "topology",
    "Trainer": "trainer",
    "explore": "search.exploring",
    "load": "language",
    "parse": "language",
    "register_activation": "topology",
    "register_edge": "topology",
    "register_loss": "topology",
    "register_module": "topology",
    "run": "experiment.runner",
    "sweep": "search.sweeping",
}


@collector_paused()
def __getattr__(name: str) -> Any:
    if name in ("data", "distributed", "pictures", "sklearn", "strategies"):
        return import_module(f"pcgraph.{name}")
    if name in __all__:
        globals()[name] = getattr(import_module(f"pcgraph.{_HOMES.get(name, 'errors')}"), name)
        return globals()[name]
    raise AttributeError(f"module 'pcgraph' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
