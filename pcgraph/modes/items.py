"""The items that a mode answers and is scored on."""

from dataclasses import dataclass, field

import numpy as np

from pcgraph.data import Dataset, Encoding
from pcgraph.data.provenance import mean_item
from pcgraph.errors import DataError


@dataclass
class Items:
    """The trained and the test items. A saved model may lack either, for the reason `absence`."""

    trained: Dataset | None
    test: Dataset | None
    absence: str = "none were given"
    held_out: np.ndarray | None = None
    """Which test items count for a score; None if all do. The others are only answered."""
    means: dict[str, np.ndarray] = field(default_factory=dict)
    """The training means that are known so far, by group."""
    origin: Dataset | None = None
    """What the test items are a part of, if that was given in memory."""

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

    @property
    def scored(self) -> np.ndarray | slice:
        """The rows of the test items that count for a score."""
        return slice(None) if self.held_out is None else self.held_out

    def test_counts(self) -> dict[str, int]:
        """How many test items were scored and, if there were more, how many were answered."""
        if self.held_out is None:
            return {"items": len(self.need_test())}
        return {"items": int(self.held_out.sum()), "answered": len(self.held_out)}

    def training_mean(self, encoding: Encoding, group: str) -> np.ndarray:
        """The neurons' mean [1, size] over the trained items or, without those, the test items."""
        if group not in self.means:
            self.means[group] = mean_item(self.trained or self.need_test(), encoding, group)
        return self.means[group].reshape(1, -1)
