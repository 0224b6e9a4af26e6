"""Where each node of a native program lives. Memory is reused as soon as a value is dead."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcgraph.plan.native.assembler import BYTES
from pcgraph.plan.nodes import Node, Value

Kind = tuple[bool, int]


@dataclass(frozen=True, eq=False)
class Buffer:
    address: int
    panel_stride: int = 0  # 0 for what all samples share
    tensor: Tensor | None = None


def aligned(size: int) -> Tensor:
    """Aligned to a cache line. NumPy, unlike torch, asks for huge pages for large arrays."""
    array = np.empty(size + 16, np.float32)
    return torch.from_numpy(array[-array.ctypes.data % 64 // BYTES :][:size])


class Memory:
    def __init__(self, batch: int, width: int) -> None:
        self.batch, self.panels, self.width = batch, -(-batch // width), width
        self._scratch: dict[tuple[int, int], Buffer] = {}
        self.held: dict[Value | None, Any] = {}  # what Python calls have returned
        self._places: dict[Value, Buffer] = {}
        self._homes: dict[Node, Buffer] = {}
        self._tenants: dict[Buffer, Node] = {}
        self._spare: dict[Kind, list[Buffer]] = defaultdict(list)
        self._borrowed: dict[Buffer, Kind] = {}

    def __getitem__(self, value: Value) -> Buffer:
        if not isinstance(value, Node):
            if value not in self._places:
                self._places[value] = self.wrap(torch.tensor(value, dtype=torch.float32))
        elif value.op in ("stored", "variable"):
            return self.destination(value)
        return self._places[value]

    @staticmethod
    def wrap(tensor: Tensor) -> Buffer:
        return Buffer(tensor.data_ptr(), 0, tensor)

    def new(self, batched: bool, size: int) -> Buffer:
        if not batched:
            return self.wrap(aligned(size))
        # Spare rows keep one core's prefetches out of the next core's panel.
        tensor = aligned(self.panels * (size + 2) * self.width).view(self.panels, -1)
        return Buffer(tensor.data_ptr(), tensor.stride(0) * BYTES, tensor)

    def scratch(self, position: int, size: int) -> Buffer:
        """Rows of `size` for one operand of a Python call, good until the next call."""
        if (position, size) not in self._scratch:
            rows = aligned(self.panels * self.width * size).view(-1, size)
            self._scratch[position, size] = self.wrap(rows[: self.batch])
        return self._scratch[position, size]

    def destination(self, node: Node) -> Buffer:
        leaf = node.destination
        assert leaf is not None
        if leaf not in self._homes:
            stored = leaf.op == "stored"
            self._homes[leaf] = (
                self.wrap(leaf.detail) if stored else self.new(leaf.batched, leaf.size)
            )
        return self._homes[leaf]

    def occupy(self, node: Node, buffer: Buffer) -> None:
        self._places[node], self._tenants[buffer] = buffer, node

    def place(self, node: Node, size: int, *, lasting: bool) -> None:
        """Put `node` in its home if that is vacant and the node is not to outlast it."""
        if (
            node.destination is not None
            and not lasting
            and self.destination(node) not in self._tenants
        ):
            return self.occupy(node, self.destination(node))
        kind = (node.batched, size)
        buffer = self._spare[kind].pop() if self._spare[kind] else self.new(*kind)
        self._borrowed[buffer] = kind
        return self.occupy(node, buffer)

    def fix(self, node: Node, rows: Tensor) -> None:
        """Give `node` values that never change: one row for each panel."""
        self.release(node)
        self._places[node] = Buffer(rows.data_ptr(), rows.stride(0) * BYTES, rows)

    def release(self, node: Node) -> None:
        buffer = self[node]
        if self._tenants.get(buffer) is node:
            del self._tenants[buffer]
            if buffer in self._borrowed:
                self._spare[self._borrowed[buffer]].append(buffer)
