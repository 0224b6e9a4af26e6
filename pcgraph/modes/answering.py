"""The modes of a run: each clamps some data, reads an answer and scores it."""

from collections.abc import Callable
from typing import Any

from pcgraph.modes import custom, generation, labels, restoration
from pcgraph.modes.outcome import Items, Outcome
from pcgraph.modes.query import Query
from pcgraph.network import Network

__all__ = ["Items", "Outcome", "answer"]


_TASKS: dict[str, Callable[[Query, Any, Items], Outcome]] = {
    "classify": labels.classify,
    "predict": labels.predict,
    "generate": generation.generate,
    "recall": restoration.recall,
    "complete": restoration.complete,
    "denoise": restoration.denoise,
}


def answer(net: Network, mode: str, items: Items, **settings: Any) -> Outcome:
    """Query a network that has an encoding. The keywords override the file's `mode` line."""
    return _TASKS.get(mode, custom.answer)(net.query(mode, **settings), net.encoding, items)
