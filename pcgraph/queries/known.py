"""A caller's mask of the known entries of one group."""

from typing import Any

import numpy as np

from pcgraph.data.arrays import as_array
from pcgraph.data.dataset import is_numeric
from pcgraph.data.scaling import as_image_layout
from pcgraph.errors import UsageError
from pcgraph.topology import Group


class Known:
    """One boolean mask for all items, or one an item."""

    def __init__(self, known: Any, group: Group, image_shape: tuple[int, ...] | None) -> None:
        self.group, self._image_shape = group, image_shape
        mask = as_array(known, "known")
        if mask.dtype != bool:
            raise UsageError(f"known must be boolean, not {mask.dtype}")
        self._given = mask.shape
        fitting = (image_shape, group.shape, (group.size,))
        layouts = (as_image_layout(each, image_shape) for each in (mask[None], mask))
        self._masks = next((each for each in layouts if each.shape[1:] in fitting), None)

    def at(self, rows: slice, total: int) -> np.ndarray:
        """The masks [1 or n, size] of the items at `rows` of `total`."""
        if self._masks is None or len(self._masks) not in (1, total):
            item = list(self.group.known_shape)
            raise UsageError(
                f"known has the shape {list(self._given)}; for '{self.group.name}' it must be "
                f"{item}, or {[total, *item]} for a mask an item"
            )
        masks = self._masks if len(self._masks) == 1 else self._masks[rows]
        return masks.reshape(len(masks), -1)

    def blanked(self, items: Any, masks: np.ndarray) -> np.ndarray:
        """Zero the unknown entries, so that they cannot sway how the others are scaled."""
        array = as_array(items, f"the values for '{self.group.name}'")
        array = as_image_layout(array, self._image_shape)
        if not is_numeric(array) or array[0].size != self.group.size:
            return array  # the encoding says what is wrong, or spells out words
        return np.where(masks.reshape(-1, *array.shape[1:]), array, array.dtype.type(0))
