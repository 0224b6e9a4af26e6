"""What training reports as it goes, and the hooks through which it does."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Epoch:
    """One pass over the data. While it lasts, the figures cover its batches so far.

    `energy` and `accuracy` are measured on at most 16 batches, evenly spread.
    """

    number: int
    energy: float = 0.0
    """The mean energy of a sample after its relaxation."""
    accuracy: float | None = None
    """The fraction of samples whose class the network guessed before it saw their label."""
    items: int = 0
    seconds: float = 0.0
    test: dict[str, Any] = field(default_factory=dict)
    """Metrics on held-out data, where a callback measured them."""
    trace: dict[str, list[float]] = field(default_factory=dict)
    """In a traced fit: the energy of each error at each step of the middle batch."""
    update_sizes: dict[str, float] = field(default_factory=dict)
    """In a traced fit: the size of each edge's update in the middle batch."""
    perplexity: float | None = None
    """Of a text: that of a character, on batches that the network is about to learn."""


class Callback:
    """Override what you need. Each hook is given the `Trainer` that calls it.

    `fit` also takes a plain function, and calls it as `on_epoch`.
    """

    every_batch = True
    """If false, `on_batch` may come once for many frames of a series, which is much faster."""

    def on_start(self, trainer: Any, epochs: int, batches: int) -> None:
        """Called once, with the number of the last epoch and of the batches in each."""

    def on_batch(self, trainer: Any, epoch: Epoch) -> None:
        """Called after each update."""

    def on_epoch(self, trainer: Any, epoch: Epoch) -> None:
        """Called after each epoch, before its checkpoint."""


class EpochFunction(Callback):
    def __init__(self, function: Callable[[Any, Epoch], object]) -> None:
        self._function = function

    def on_epoch(self, trainer: Any, epoch: Epoch) -> None:
        self._function(trainer, epoch)
