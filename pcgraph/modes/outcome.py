"""What a mode takes and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from pcgraph.data import Dataset
from pcgraph.errors import DataError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURED_ITEMS = 40


@dataclass
class Items:
    """The trained and the test items. A saved model may lack either, for the reason `absence`."""

    trained: Dataset | None
    test: Dataset | None
    absence: str = "none were given"

    def need_trained(self) -> Dataset:
        if self.trained is None:
            raise DataError(
                f"this mode needs the items that the model was trained on: {self.absence}"
            )
        return self.trained

    def need_test(self) -> Dataset:
        if self.test is None:
            raise DataError(f"this mode needs test items: {self.absence}")
        return self.test


@dataclass
class Outcome:
    arrays: dict[str, np.ndarray]
    metrics: dict[str, Any]
    draw: Callable[[ModuleType, str], "Figure"]
    """Takes `pcgraph.pictures` and a title, so that only a picture waits for matplotlib."""

    @property
    def headline(self) -> dict[str, float]:
        """The metrics that are one number each."""
        return {name: value for name, value in self.metrics.items() if isinstance(value, float)}

    def picture(self, mode: str) -> "Figure":
        from pcgraph import pictures

        scores = ", ".join(f"{name} {value:.4g}" for name, value in self.headline.items())
        return self.draw(pictures, f"{mode}: {scores}" if scores else mode)


def squared_errors(answer: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The mean squared error of each item over its cells that are not NaN; NaN if all are."""
    squares = np.square(answer - truth).reshape(len(answer), -1)
    present = ~np.isnan(squares)
    with np.errstate(invalid="ignore"):
        return squares.sum(axis=1, dtype=np.float64, where=present) / present.sum(axis=1)


def mean(name: str, values: np.ndarray) -> dict[str, float]:
    """The metric `name` as the mean of the values that are not NaN; none if there are none."""
    present = values[~np.isnan(values)]
    return {name: float(present.mean())} if len(present) else {}
