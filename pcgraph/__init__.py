"""Predictive-coding networks of any shape, from a small text file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcgraph import data, pictures
    from pcgraph.engine import Result
    from pcgraph.errors import (
        DataError,
        DivergenceError,
        ModelFileError,
        PCGraphError,
        TopologyError,
        UsageError,
    )
    from pcgraph.experiment import run
    from pcgraph.history import Callback, Epoch
    from pcgraph.language import load, parse
    from pcgraph.network import Network
    from pcgraph.topology import Builder, Topology
    from pcgraph.trainer import Trainer

__all__ = [
    "Builder",
    "Callback",
    "DataError",
    "DivergenceError",
    "Epoch",
    "ModelFileError",
    "Network",
    "PCGraphError",
    "Result",
    "Topology",
    "TopologyError",
    "Trainer",
    "UsageError",
    "data",
    "load",
    "parse",
    "pictures",
    "run",
]

# Each name is imported at its first use, so that describing a network never waits for torch.
# The modules that need no torch come first.
_MODULES = (
    "errors",
    "history",
    "topology",
    "language",
    "engine",
    "network",
    "trainer",
    "experiment",
)


def __getattr__(name: str) -> Any:
    if name in ("data", "pictures"):
        return import_module(f"pcgraph.{name}")
    if name in __all__:
        modules = (import_module(f"pcgraph.{module}") for module in _MODULES)
        globals()[name] = next(getattr(module, name) for module in modules if hasattr(module, name))
        return globals()[name]
    raise AttributeError(f"module 'pcgraph' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
