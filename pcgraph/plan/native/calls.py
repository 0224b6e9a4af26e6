"""The kernel calls that compute each kind of node."""

from torch import Tensor

from pcgraph.plan.native import dense, elementwise, sparse
from pcgraph.plan.native.assembler import BYTES, Processor
from pcgraph.plan.native.elementwise import Reach
from pcgraph.plan.native.fusion import Pass
from pcgraph.plan.native.memory import Buffer, Memory
from pcgraph.plan.native.tape import Tape
from pcgraph.plan.nodes import Node, nodes_in
from pcgraph.plan.products import Rows

# The team of calls whose task `t` touches panel `t` alone, so that no thread waits for another.
PANELS = "panels"
# A product sums this many terms at a time, so that its part of the panel stays in the cache.
_DEPTH = 256
# Less work than this (multiplications, or numbers of a shared array) is not worth splitting.
_SMALLEST_SPLIT_PRODUCT, _SMALLEST_SPLIT_ARRAY = 1 << 20, 1 << 11
_CACHE_BYTES = 2 << 20


def _parts(total: int, count: int) -> int:
    return -(-total // count)


class Calls:
    """Writes calls to `tape`. There is one method for each operation that is not element-wise."""

    def __init__(self, tape: Tape, memory: Memory, processor: Processor, threads: int) -> None:
        self.tape, self.memory, self.processor, self.threads = tape, memory, processor, threads
        self.lanes, self.panels, self.width = processor.lanes, memory.panels, memory.width
        self.row = self.width * BYTES

    def matrix(self, node: Node) -> tuple[int, int, int]:
        """Rows, columns and row stride of `node`'s buffer, in words."""
        if node.op == "by_sample":  # an odd number of cache lines a row spreads over the cache
            return self.panels * self.width, node.size, (_parts(node.size, 16) | 1) * 16
        if node.op != "bfloat16":
            return node.size, self.width, self.width
        rows, columns, stride = self._unrounded(node)
        if node.detail[1] == 0:
            return _parts(rows, 2), columns, stride
        return rows, _parts(columns, 2), _parts(columns, 2)

    def _unrounded(self, node: Node) -> tuple[int, int, int]:
        shape = node.detail[0]
        return (*shape, shape[1]) if shape else self.matrix(nodes_in(node.args)[0])

    def size(self, node: Node) -> int:
        """What `node` needs of memory: rows of a panel if it is batched, else words."""
        if node.op not in ("by_sample", "bfloat16"):
            return node.size
        rows, _, stride = self.matrix(node)
        return _parts(rows * stride, self.width) if node.batched else rows * stride

    def _split(self, total: int, multiple: int, *, worthwhile: bool = True) -> tuple[int, int]:
        """Tasks, and the part of `total` that each gets."""
        part = _parts(total, multiple * (self.threads if worthwhile else 1)) * multiple or 1
        return _parts(total, part), part

    def elementwise(self, fused: Pass, targets: list[Buffer]) -> None:
        formula, size = fused.formula(), fused.extent[1]
        buffers = [self.memory[value] for value in fused.inputs] + targets
        if formula.batched:
            operands = [word for at in buffers for word in (at.address, at.panel_stride)]
            code = elementwise.over_panels(self.lanes, formula, self.width)
            self.tape.add(code, self.panels, [size, *operands], PANELS)
            return
        tasks, part = self._split(size, 16, worthwhile=size >= _SMALLEST_SPLIT_ARRAY)
        strides = [part * BYTES * (reach is not Reach.NOTHING) for reach in formula.inputs]
        strides += [part * BYTES] * len(targets)
        operands = [
            w for at, step in zip(buffers, strides, strict=True) for w in (at.address, step)
        ]
        code = elementwise.over_shared(self.lanes, formula)
        self.tape.add(code, tasks, [size, part, *operands], "alone" if tasks == 1 else None)

    def load(self, target: Buffer, size: int, batch: int) -> int:
        """Fill panels from `[batch, size]`, whose address goes at the returned position."""
        shape = [self.width, size, self.width, batch - 1, size * BYTES, self.row]
        arguments = [0, 0, target.address, target.panel_stride, *shape]
        return self.tape.add(dense.transpose(self.lanes), self.panels, arguments, PANELS)

    def unload(self, source: Buffer, size: int, address: int, stride: int) -> int:
        """Copy panels to rows of `stride` words. Returns the position of `address`."""
        shape = [size, self.width, 0, size - 1, self.row, stride * BYTES]
        arguments = [source.address, source.panel_stride, address, stride * self.row, *shape]
        return 2 + self.tape.add(dense.transpose(self.lanes), self.panels, arguments, PANELS)

    def by_sample(self, node: Node, target: Buffer, source: Buffer) -> None:
        self.unload(source, node.size, target.address, self.matrix(node)[2])

    def sum_samples(self, node: Node, target: Buffer, source: Buffer) -> None:
        arguments = [source.address, target.address, node.size, self.panels, source.panel_stride]
        self.tape.add(elementwise.sum_samples(self.lanes, self.width), 1, arguments)

    def bfloat16(self, node: Node, target: Buffer, source: Buffer) -> None:
        rows, columns, stride = self._unrounded(node)
        axis, target_row = node.detail[1], self.matrix(node)[2] * BYTES
        if node.batched:
            tasks, part, advance = self.panels, rows, 0
            steps = source.panel_stride, target.panel_stride
        else:
            tasks, part = self._split(rows, 2)
            advance, steps = part, (part * stride * BYTES, part // (2 - axis) * target_row)
        arguments = [source.address, steps[0], target.address, steps[1], rows, part, advance]
        arguments += [columns, stride * BYTES, target_row]
        self.tape.add(dense.pair(axis), tasks, arguments, PANELS if node.batched else None)

    def product(self, node: Node, target: Buffer, matrix: Buffer, x: Buffer) -> None:
        (shape, transposed), (weights, source) = node.detail, nodes_in(node.args)
        paired = weights.op == "bfloat16"
        stride = (self.matrix(weights)[2] if paired else shape[1]) * BYTES
        a_row, a_step = (BYTES, stride) if transposed else (stride, BYTES)
        terms, rows = self.matrix(source)[0], node.size
        code = dense.multiply(self.lanes, self.width, paired=paired, ragged=False)
        height = dense.tile_rows(self.lanes, self.width)
        tasks, part = self._split(rows, height)
        ahead = 64 if transposed else 0
        block = _parts(terms, _parts(terms, _DEPTH if transposed else 8 * _DEPTH))
        for first in range(0, terms, block):
            a, b = matrix.address + first * a_step, x.address + first * self.row
            rest = [self.width, 1, min(block, terms - first), first]
            rest += [self.row, a_row, a_step, 0, self.row, ahead]
            if not self._by_rows(rows * terms):
                operands = [target.address, target.panel_stride, a, 0, b, x.panel_stride]
                self.tape.add(code, self.panels, [*operands, rows, rows, 0, *rest], PANELS)
                continue
            for panel in range(self.panels):
                operands = [target.address + panel * target.panel_stride, part * self.row]
                operands += [a, part * a_row, b + panel * x.panel_stride, 0]
                self.tape.add(code, tasks, [*operands, rows, part, part, *rest], node)

    def _by_rows(self, weights: int) -> bool:
        """Whether threads should split a product's rows, since the panels do not go round."""
        return self.panels % self.threads > 0 and weights * self.width >= _SMALLEST_SPLIT_PRODUCT

    def outer(self, node: Node, target: Buffer, left: Buffer, right: Buffer) -> None:
        errors, activities = nodes_in(node.args)
        depth, b_row = self.matrix(errors)[1], self.matrix(activities)[2] * BYTES
        strides = depth * BYTES, BYTES, left.panel_stride, b_row
        self._shared_product(node, node.detail, (target, left, right), self.panels, depth, strides)

    def gram(self, node: Node, target: Buffer, matrix: Buffer) -> None:
        terms, size = node.detail
        terms = _parts(terms, 2) if nodes_in(node.args)[0].op == "bfloat16" else terms
        strides = BYTES, size * BYTES, 0, size * BYTES
        for first in range(0, terms, _DEPTH):
            block, depth = Buffer(matrix.address + first * size * BYTES), min(_DEPTH, terms - first)
            self._shared_product(
                node, (size, size), (target, block, block), 1, depth, strides, first
            )

    def _shared_product(
        self,
        node: Node,
        shape: tuple[int, int],
        buffers: tuple[Buffer, Buffer, Buffer],
        runs: int,
        depth: int,
        strides: tuple[int, int, int, int],
        accumulate: int = 0,
    ) -> None:
        (rows, columns), (c, a, b) = shape, (buffer.address for buffer in buffers)
        width = self.lanes if columns <= self.lanes else self.processor.widest_panel
        paired = nodes_in(node.args)[0].op == "bfloat16"
        code = dense.multiply(self.lanes, width, paired=paired, ragged=True)
        tasks, part = self._split(rows, 1)
        arguments = [c, part * columns * BYTES, a, part * strides[0], b, 0, rows, part, part]
        arguments += [columns, runs, depth, accumulate, columns * BYTES, *strides, 0]
        self.tape.add(code, tasks, arguments, node)

    def _structure(self, rows: Rows) -> tuple[list[int], bool]:
        words = [rows.starts.data_ptr(), rows.columns.data_ptr(), len(rows.columns)]
        return words, rows.shape[1] * self.row > _CACHE_BYTES

    def sparse_product(self, node: Node, target: Buffer, values: Buffer, x: Buffer) -> None:
        structure, distant = self._structure(node.detail)
        code = sparse.multiply(self.lanes, self.width, distant=distant)
        rest = [values.address, *structure, node.size]
        if not self._by_rows(4 * len(node.detail.columns)):
            operands = [target.address, target.panel_stride, x.address, x.panel_stride]
            self.tape.add(code, self.panels, [*operands, *rest, node.size, 0], PANELS)
            return
        tasks, part = self._split(node.size, 1)
        for panel in range(self.panels):
            c, b = (at.address + panel * at.panel_stride for at in (target, x))
            self.tape.add(code, tasks, [c, 0, b, 0, *rest, part, part], node)

    def sparse_outer(self, node: Node, target: Buffer, left: Buffer, right: Buffer) -> None:
        structure, distant = self._structure(node.detail)
        rows = node.detail.shape[0]
        tasks, part = self._split(rows, 1)
        for panel in range(self.panels):
            code = sparse.outer(self.lanes, self.width, distant=distant, accumulate=panel > 0)
            operands = [at.address + panel * at.panel_stride for at in (left, right, target)]
            self.tape.add(code, tasks, [*operands, *structure, rows, part, part], node)

    def take(self, node: Node, target: Buffer, source: Buffer) -> None:
        order: Tensor = node.detail
        tasks, part = self._split(node.size, 16)
        arguments = [target.address, source.address, order.data_ptr(), node.size, part, part]
        self.tape.add(sparse.take(self.lanes), tasks, arguments)
