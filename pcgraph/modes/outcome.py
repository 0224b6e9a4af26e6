"""A mode's answers, metrics and picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from pcgraph.errors import UsageError

if TYPE_CHECKING:
    from pcgraph.system.canvas import Picture

PICTURED_ITEMS = 40


@dataclass
class Outcome:
    arrays: dict[str, np.ndarray]
    metrics: dict[str, Any]
    draw: Callable[[ModuleType, str], Picture] | None
    """Takes `pcgraph.pictures` and a title, so that only a picture waits for matplotlib."""
    predictions: np.ndarray | None = None
    """A row for each test item, to be written as predictions.csv."""
    write_table: Callable[[Path], None] | None = None
    """Writes `<mode>.csv`."""
    texts: Sequence[str] = ()
    """To be printed, and written as `<mode>.txt`."""

    @property
    def headline(self) -> dict[str, float]:
        """The metrics that are one number each."""
        return {name: value for name, value in self.metrics.items() if isinstance(value, float)}

    def picture(self, mode: str) -> Picture:
        from pcgraph import pictures

        if self.draw is None:
            raise UsageError(f"{mode} answers with text here, so it has no picture")
        scores = ", ".join(f"{name} {value:.4g}" for name, value in self.headline.items())
        return self.draw(pictures, f"{mode}: {scores}" if scores else mode)


def with_baseline(scores: dict[str, Any], baseline: dict[str, float]) -> dict[str, Any]:
    """The metrics of a mode: its scores, and those of the trivial answer."""
    return scores | {"baseline": baseline} if scores else {}
