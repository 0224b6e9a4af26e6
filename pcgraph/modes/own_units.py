"""What takes the place of an Encoding in a network that was never fitted to data."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pcgraph.data import Dataset
from pcgraph.data.arrays import as_array
from pcgraph.errors import DataError
from pcgraph.topology import Topology


class OwnUnits:
    """Values are the neurons' own, and a class is the index of its label neuron."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self.input, self.label = topology.input, topology.label

    def image_shape(self, group: str) -> tuple[int, ...]:
        return self._topology.group(group).known_shape

    def encode(self, dataset: Dataset, rows: slice, groups: Iterable[str]) -> Any:
        raise DataError(
            "this network has no scaling, since it was not trained by Trainer.fit; "
            "give it an array in the neurons' own units"
        )

    def encode_group(self, group: str, items: Any) -> tuple[np.ndarray, np.ndarray | None]:
        values = as_array(items, f"the values for '{group}'")
        if values.dtype.kind not in "biuf":
            raise DataError(
                f"the values for '{group}' must be numbers: this network has no classes"
            )
        if group == self.label and values.ndim == 1:
            return self._one_hot(group, values), None
        if values.dtype.kind != "f":
            values = values.astype(np.float32)
        empty = np.isnan(values)
        return values, ~empty if empty.any() else None

    def decode(self, group: str, values: np.ndarray) -> np.ndarray:
        return values

    def _one_hot(self, name: str, classes: np.ndarray) -> np.ndarray:
        group = self._topology.group(name)
        chosen = classes[:, None] == np.arange(group.size)
        if not chosen.any(axis=1).all():
            stranger = classes[~chosen.any(axis=1)][0]
            raise DataError(f"the classes of '{name}' are 0 to {group.size - 1}, not {stranger}")
        low, high = group.range
        return np.where(chosen, high, low).reshape(-1, *group.known_shape)
