"""Which entries of one group are known: by a caller's mask, or a part of each item."""

from collections.abc import Sequence
from dataclasses import replace
from math import floor, prod
from typing import Any

import numpy as np

from pcgraph.data import Dataset, Encoding
from pcgraph.data.arrays import as_array
from pcgraph.data.dataset import is_numeric
from pcgraph.data.scaling import as_image_layout
from pcgraph.errors import UsageError
from pcgraph.topology import Group

Shape = tuple[int, ...]


class Known:
    """One boolean mask for all items, or one an item. A table's may have an entry a column."""

    def __init__(
        self, known: Any, group: Group, image_shape: Shape | None, column_sizes: Sequence[int]
    ) -> None:
        self.group, self._image_shape = group, image_shape
        mask = as_array(known, "known")
        if mask.dtype != bool:
            raise UsageError(f"known must be boolean, not {mask.dtype}")
        self._given, self._item = mask.shape, list(group.known_shape)
        if column_sizes:
            self._item = [len(column_sizes)]
            if mask.shape[-1:] == (len(column_sizes),):
                mask = mask.repeat(column_sizes, axis=-1)
        fitting = (image_shape, group.shape, (group.size,))
        layouts = (as_image_layout(each, image_shape) for each in (mask[None], mask))
        self._masks = next((each for each in layouts if each.shape[1:] in fitting), None)

    def at(self, rows: slice, total: int) -> np.ndarray:
        """The masks [1 or n, size] of the items at `rows` of `total`."""
        if self._masks is None or len(self._masks) not in (1, total):
            item = self._item
            raise UsageError(
                f"known has the shape {list(self._given)}; for '{self.group.name}' it must be "
                f"{item}, or {[total, *item]} for one mask for each item"
            )
        masks = self._masks if len(self._masks) == 1 else self._masks[rows]
        return masks.reshape(len(masks), -1)

    def blanked(self, items: Any, masks: np.ndarray) -> np.ndarray:
        """Zero the unknown entries. They may be infinite, or make pixels pass for bytes."""
        array = as_array(items, f"the values for '{self.group.name}'")
        array = as_image_layout(array, self._image_shape)
        if not is_numeric(array) or array[0].size != self.group.size:
            return array  # words, or a wrong shape, which the encoding will report
        return np.where(masks.reshape(-1, *array.shape[1:]), array, array.dtype.type(0))

    def encode(self, encoding: Encoding, items: Dataset, rows: slice, masks: np.ndarray) -> Any:
        """As `Encoding.encode`, with the fields blanked first."""
        name, part = self.group.name, items.take(rows)
        found, blanked, start = encoding.fields_of(part, name), {}, 0
        for field, width in found:
            own, start = masks[:, start : start + width], start + width
            if len(found) == 1:
                blanked[id(field)] = self.blanked(field, masks)
            elif is_numeric(field) and own.shape[1] == field[0].size:
                blanked[id(field)] = np.where(own.reshape(-1, *field.shape[1:]), field, 0)
        fields = {key: blanked.get(id(field), field) for key, field in part.fields.items()}
        return encoding.encode(replace(part, fields=fields), None, [name])


class Part(Known):
    """A share `keep` of each item: rows of an image, random pixels, or columns of a table.

    Items must be asked for in order.
    """

    def __init__(
        self,
        group: Group,
        image_shape: Shape | None,
        column_sizes: Sequence[int],
        keep: float,
        part: str,
        seed: int,
    ) -> None:
        self.group, self._image_shape = group, image_shape
        shape = (len(column_sizes),) if column_sizes else image_shape or group.known_shape
        places = prod(shape[:2]) if part == "random" else shape[0]
        shown = np.arange(places) < floor(keep * places + 0.5)
        self._shown = shown[::-1] if part == "bottom" else shown
        self._sizes = column_sizes or group.size // places
        # One stream, drawn item by item, so that the size of a chunk changes no mask.
        self._random = np.random.default_rng([seed, 1]) if part == "random" else None

    def at(self, rows: slice, total: int) -> np.ndarray:
        masks = self._shown[None]
        if self._random is not None:
            masks = self._random.permuted(np.tile(masks, (len(range(total)[rows]), 1)), axis=1)
        return np.repeat(masks, self._sizes, axis=1)

    def encode(self, encoding: Encoding, items: Dataset, rows: slice, masks: np.ndarray) -> Any:
        """These items are whole, so they need no blanking and are scaled as in training."""
        return encoding.encode(items, rows, [self.group.name])
