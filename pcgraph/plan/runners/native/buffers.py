"""Where each node's numbers are kept. Memory is reused once no one needs its value."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcgraph.plan import ops
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.runners.native.assembler import BYTES

_SMALLEST_FOR_HUGE_PAGES = 1 << 20


@dataclass(frozen=True, eq=False)
class Buffer:
    """Kernels get addresses only from buffers, and a buffer keeps its memory alive."""

    tensor: Tensor
    panel_stride: int = 0  # in bytes; 0 for what all samples share


def aligned(size: int) -> Tensor:
    """Aligned to a cache line. NumPy, unlike torch, asks for huge pages for large arrays."""
    if size < _SMALLEST_FOR_HUGE_PAGES:
        return torch.empty(size, dtype=torch.float32, device="cpu")
    array = np.empty(size + 16, np.float32)
    return torch.from_numpy(array[-array.ctypes.data % 64 // BYTES :][:size])


def _in_panels(rows: Tensor) -> Buffer:
    return Buffer(rows, rows.stride(0) * BYTES)


class Buffers:
    def __init__(self, batch: int, width: int) -> None:
        self.batch, self.panels, self.width = batch, -(-batch // width), width
        self.kept: dict[Value, Any] = {}  # the results of `call_and_keep`
        self.last_result: Tensor | None = None  # of a `call`, kept until a kernel has read it
        self._scratch: dict[tuple[int | str, int], Buffer] = {}
        self._places: dict[Value, Buffer] = {}
        self._of_leaves: dict[Node, Buffer] = {}
        self._occupants: dict[Buffer, Node] = {}
        self._spare: dict[ops.Extent, list[Buffer]] = defaultdict(list)
        self._reusable: dict[Buffer, ops.Extent] = {}

    def __getitem__(self, value: Value) -> Buffer:
        if not isinstance(value, Node):
            if value not in self._places:
                self._places[value] = Buffer(
                    torch.tensor([value], dtype=torch.float32, device="cpu")
                )
        elif value.op in (ops.STORED, ops.VARIABLE):
            return self.destination(value)
        return self._places[value]

    def _new(self, size: int, batched: bool) -> Buffer:
        if not batched:
            return Buffer(aligned(size))
        # Two spare rows keep one core's prefetches out of the next core's panel.
        return _in_panels(aligned(self.panels * (size + 2) * self.width).view(self.panels, -1))

    def scratch(self, position: int, size: int) -> Buffer:
        """`[batch, size]` for one operand of a Python call. The next call overwrites it."""
        if (position, size) not in self._scratch:
            rows = aligned(self.panels * self.width * size).view(-1, size)
            self._scratch[position, size] = Buffer(rows[: self.batch])
        return self._scratch[position, size]

    def workspace(self, purpose: str, size: int) -> Buffer:
        """Panels of `size` rows, zero at first, which calls with the same purpose share."""
        if (purpose, size) not in self._scratch:
            self._scratch[purpose, size] = self._new(size, True)
            self._scratch[purpose, size].tensor.zero_()
        return self._scratch[purpose, size]

    def destination(self, node: Node) -> Buffer:
        leaf = node.destination
        assert leaf is not None
        if leaf not in self._of_leaves:
            # A detached view holds on to the memory even if the parameter gets new `.data`.
            stored = leaf.op is ops.STORED
            buffer = Buffer(leaf.detail.detach()) if stored else self._new(*leaf.extent)
            self._of_leaves[leaf] = buffer
        return self._of_leaves[leaf]

    def occupy(self, node: Node, buffer: Buffer) -> None:
        self._places[node], self._occupants[buffer] = buffer, node

    def place(self, node: Node, size: int, *, needed_later: bool) -> None:
        """Put `node` straight into its destination if that is free, else into a spare buffer."""
        if node.op is ops.SAMPLE_WEIGHT:
            weights = aligned(self.panels * self.width).zero_()
            weights[: self.batch] = 1 / self.batch
            return self.occupy(node, _in_panels(weights.view(self.panels, -1)))
        if node.destination and not needed_later and self.destination(node) not in self._occupants:
            return self.occupy(node, self.destination(node))
        extent = ops.Extent(size, node.batched)
        buffer = self._spare[extent].pop() if self._spare[extent] else self._new(*extent)
        self._reusable[buffer] = extent
        return self.occupy(node, buffer)

    def release(self, node: Node) -> None:
        buffer = self[node]
        if self._occupants.get(buffer) is node:
            del self._occupants[buffer]
            if buffer in self._reusable:
                self._spare[self._reusable[buffer]].append(buffer)
