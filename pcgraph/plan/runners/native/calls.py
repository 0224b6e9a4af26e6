"""The kernel calls that compute each kind of node."""

from collections.abc import Callable, Sequence
from math import gcd, inf
from typing import Any

from pcgraph.plan import ops
from pcgraph.plan.fusion import Formula, Pass, Varies
from pcgraph.plan.matrices import Rows
from pcgraph.plan.nodes import Node, nodes_in
from pcgraph.plan.runners.checks import conform
from pcgraph.plan.runners.native import dense, elementwise, sparse
from pcgraph.plan.runners.native.assembler import BYTES
from pcgraph.plan.runners.native.buffers import Buffer, Buffers
from pcgraph.plan.runners.native.tape import Operand, Tape
from pcgraph.plan.runners.processor import Processor

# A product sums this many terms at a time, so that its part of the panel stays in the cache.
_DEPTH = 256
# Less work than this (multiplications, or numbers of a shared array) is not worth splitting.
_SMALLEST_SPLIT_PRODUCT, _SMALLEST_SPLIT_ARRAY = 1 << 20, 1 << 11
_SMALLEST_SPLIT_PANEL = 1 << 16  # in numbers, for a formula on fewer panels than threads
_CACHE_BYTES = 2 << 20


def _parts(total: int, count: int) -> int:
    return -(-total // count)


def by_panel(buffer: Buffer, offset: int = 0) -> Operand:
    """Task `t` gets panel `t`; every task gets the whole of a shared buffer."""
    return Operand(buffer, offset, buffer.panel_stride)


def in_panel(buffer: Buffer, panel: int, offset: int = 0, stride: int = 0) -> Operand:
    return Operand(buffer, panel * buffer.panel_stride + offset, stride)


class Calls:
    """Writes calls to `tape`. There is one method for each operation that is not element-wise."""

    def __init__(self, tape: Tape, buffers: Buffers, processor: Processor, threads: int) -> None:
        self.tape, self.buffers, self.processor, self.threads = tape, buffers, processor, threads
        self.lanes, self.panels, self.width = processor.lanes, buffers.panels, buffers.width
        self.row = self.width * BYTES

    def _layout(self, node: Node) -> tuple[int, int, int]:
        """Rows, columns and row stride of `node`'s buffer, in words."""
        if node.op is ops.STACK:  # rows of an odd number of cache lines do not evict each other
            return self.panels * self.width, node.size, (_parts(node.size, 16) | 1) * 16
        if node.op is not ops.BFLOAT16:
            return node.size, self.width, self.width
        rows, columns, stride = self._unrounded(node)
        if node.detail.axis == 0:
            return _parts(rows, 2), columns, stride
        return rows, _parts(columns, 2), _parts(columns, 2)

    def _unrounded(self, node: Node) -> tuple[int, int, int]:
        """The layout of the part of its operand that a `bfloat16` node reads."""
        shape, axis, terms = node.detail
        layout = [*shape, shape[1]] if shape else [*self._layout(nodes_in(node.args)[0])]
        layout[axis] = len(terms) if terms else layout[axis]
        return layout[0], layout[1], layout[2]

    def size(self, node: Node) -> int:
        """The size of `node`'s buffer: rows of a panel if it is batched, else words."""
        if node.op not in (ops.STACK, ops.BFLOAT16):
            return node.size
        rows, _, stride = self._layout(node)
        return _parts(rows * stride, self.width) if node.batched else rows * stride

    def split(self, total: int, multiple: int, *, most: float = inf) -> tuple[int, int]:
        """The number of tasks, and the part of `total` that each gets."""
        part = _parts(total, multiple * int(max(min(self.threads, most), 1))) * multiple or 1
        return _parts(total, part), part

    def elementwise(self, fused: Pass, targets: list[Buffer]) -> None:
        formula, size = fused.formula(), fused.extent.size
        sources = [self.buffers[value] for value in fused.inputs]
        if formula.batched:
            code = elementwise.over_panels(self.lanes, formula, self.width)
            idle = self.panels < self.threads and size * self.width >= _SMALLEST_SPLIT_PANEL
            if formula.reduces or not idle or (tasks := gcd(size, self.threads)) <= self.panels:
                operands = map(by_panel, targets), map(by_panel, sources)
                self.tape.add(code, self.panels, *operands, [size])
                return
            part = size // tasks
            strides = {Varies.BOTH: part * self.row, Varies.NEURON: part * BYTES}
            for panel in range(self.panels):
                inputs = zip(sources, formula.inputs, strict=True)
                reads = [in_panel(each, panel, 0, strides.get(how, 0)) for each, how in inputs]
                writes = [in_panel(each, panel, 0, part * self.row) for each in targets]
                self.tape.add(code, tasks, writes, reads, [part])
        else:
            self.over_shared(fused, formula, targets)

    def over_shared(
        self,
        fused: Pass,
        formula: Formula,
        targets: list[Buffer],
        split: tuple[int, int] | None = None,
    ) -> None:
        size, sources = fused.extent.size, [self.buffers[value] for value in fused.inputs]
        # One sample's next product needs all of its values, so threads would only wait.
        least = _SMALLEST_SPLIT_PANEL if fused.extent.batched else _SMALLEST_SPLIT_ARRAY
        most = 1 if size < least or formula.reduces else inf
        tasks, part = split or self.split(size, 16, most=most)
        writes = [Operand(buffer, 0, part * BYTES) for buffer in targets]
        reads = [
            Operand(buffer, 0, 0 if varies is Varies.NOTHING else part * BYTES)
            for buffer, varies in zip(sources, formula.inputs, strict=True)
        ]
        self.tape.add(
            elementwise.over_shared(self.lanes, formula), tasks, writes, reads, [size, part]
        )

    def load(self, target: Buffer, size: int) -> int:
        """Fill panels from a `[batch, size]` that each run supplies, at the returned position."""
        shape = [self.width, size, self.width, self.buffers.batch - 1, size * BYTES, self.row]
        operands = [by_panel(target)], [Operand(None)]
        return 2 + self.tape.add(dense.transpose(self.lanes), self.panels, *operands, shape)

    def unload(self, target: Buffer | None, source: Buffer, size: int, stride: int) -> int:
        """Copy panels to rows of `stride` words. Returns the position of the target's address."""
        shape = [size, self.width, 0, size - 1, self.row, stride * BYTES]
        operands = [Operand(target, 0, stride * self.row)], [by_panel(source)]
        return self.tape.add(dense.transpose(self.lanes), self.panels, *operands, shape)

    def stack(self, node: Node, target: Buffer, source: Buffer) -> None:
        self.unload(target, source, node.size, self._layout(node)[2])

    def sum_samples(self, node: Node, target: Buffer, source: Buffer) -> None:
        code = elementwise.sum_samples(self.lanes, self.width)
        shape = [node.size, self.panels, source.panel_stride]
        self.tape.add(code, 1, [Operand(target)], [Operand(source)], shape)

    def bfloat16(self, node: Node, target: Buffer, source: Buffer) -> None:
        rows, columns, stride = self._unrounded(node)
        (_, axis, terms), target_row = node.detail, self._layout(node)[2] * BYTES
        tasks, part, advance = self.panels, rows, 0
        first = terms.start * (1 if axis else stride) * BYTES if terms else 0
        write, read = by_panel(target), by_panel(source, first)
        if not node.batched:
            tasks, part = self.split(rows, 2)
            write = Operand(target, 0, part // (2 - axis) * target_row)
            read, advance = Operand(source, first, part * stride * BYTES, contained=not first), part
        shape = [rows, part, advance, columns, stride * BYTES, target_row]
        self.tape.add(dense.pair(self.lanes, axis), tasks, [write], [read], shape)

    def product(self, node: Node, target: Buffer, matrix: Buffer, x: Buffer) -> None:
        (_, transposed, rows, terms), (weights, source) = node.detail, nodes_in(node.args)
        if weights.op is ops.BFLOAT16:
            terms = range(source.size - source.size // 2)  # two to a word
        for outside in (range(rows.start), range(rows.stop, node.size)):
            if outside:
                self._block(node, (target, matrix, x), outside, range(0), False, by_rows=False)
        # If each thread has just updated some rows of the weights, it has them in its cache.
        fresh = weights.op is not ops.STORED and weights.destination and not transposed
        by_rows = self._by_rows(
            len(rows) * len(terms), wanted=bool(fresh) and len(terms) > 2 * self.width
        )
        # With AVX2, large transposed products measure a tenth faster in blocks half as deep.
        deepest = _DEPTH * self.lanes // 16 if transposed else 8 * _DEPTH
        depth = _parts(len(terms), _parts(len(terms), deepest))
        for first in range(0, len(terms), depth):
            block = terms[first : first + depth]
            self._block(node, (target, matrix, x), rows, block, first > 0, by_rows=by_rows)

    def _block(
        self,
        node: Node,
        buffers: tuple[Buffer, Buffer, Buffer],
        rows: range,
        terms: range,
        accumulate: bool,
        *,
        by_rows: bool,
    ) -> None:
        """Some `terms` of the sums for some `rows` of a product."""
        (shape, transposed, *_), weights = node.detail, nodes_in(node.args)[0]
        (target, matrix, x), paired = buffers, weights.op is ops.BFLOAT16
        stride = (self._layout(weights)[2] if paired else shape[1]) * BYTES
        a_row, a_step = (BYTES, stride) if transposed else (stride, BYTES)
        code = dense.multiply(self.lanes, self.width, paired=paired, ragged=False)
        height = dense.tile_rows(self.lanes, self.width)
        # What the next tile reads is fetched meanwhile: the next cache line, or the next rows.
        ahead = (64, stride) if transposed else (height * stride, height * BYTES)
        rest = [self.width, 1, len(terms), accumulate, self.row, a_row, a_step, 0, self.row, *ahead]
        in_a = rows.start * a_row + terms.start * a_step
        in_b, in_c = terms.start * self.row, rows.start * self.row
        if not by_rows:
            operands = [by_panel(target, in_c)], [Operand(matrix, in_a), by_panel(x, in_b)]
            self.tape.add(code, self.panels, *operands, [len(rows), len(rows), 0, *rest])
            return
        tasks, part = self.split(len(rows), 1)
        a = Operand(matrix, in_a, part * a_row, contained=not (transposed or rows.start))
        for panel in range(self.panels):
            c, b = in_panel(target, panel, in_c, part * self.row), in_panel(x, panel, in_b)
            self.tape.add(code, tasks, [c], [a, b], [len(rows), part, part, *rest])

    def _by_rows(self, weights: int, *, wanted: bool = False) -> bool:
        """Whether to split a product by rows, as when panels do not divide among the threads."""
        large = weights * max(self.width, self.lanes) >= _SMALLEST_SPLIT_PRODUCT
        return large and (wanted or 0 < self.panels % self.threads * 4 >= self.panels)

    def outer(self, node: Node, target: Buffer, left: Buffer, right: Buffer) -> None:
        errors, activities = nodes_in(node.args)
        depth, b_row = self._layout(errors)[1], self._layout(activities)[2] * BYTES
        strides = [depth * BYTES, BYTES, left.panel_stride, b_row]
        self._shared_product(node, target, (left, right), (0, 0), [self.panels, depth, 0], strides)

    def gram(self, node: Node, target: Buffer, left: Buffer, right: Buffer) -> None:
        matrix = nodes_in(node.args)[0]
        rows, columns = (size * BYTES for size in node.detail)
        terms = _parts(matrix.size // node.detail[0], 2 if matrix.op is ops.BFLOAT16 else 1)
        for first in range(0, terms, _DEPTH):
            sums, offsets = [1, min(_DEPTH, terms - first), first], (first * rows, first * columns)
            self._shared_product(
                node, target, (left, right), offsets, sums, [BYTES, rows, 0, columns]
            )

    def _shared_product(
        self,
        node: Node,
        target: Buffer,
        factors: tuple[Buffer, Buffer],
        offsets: tuple[int, int],
        sums: list[int],
        strides: list[int],
    ) -> None:
        rows, columns = node.detail
        paired = nodes_in(node.args)[0].op is ops.BFLOAT16
        tasks, part = self.split(rows, 1, most=1 if node.size < _SMALLEST_SPLIT_ARRAY else inf)
        a = Operand(factors[0], offsets[0], part * strides[0], contained=False)
        widest = self.processor.widest_panel
        unmasked = 0 if self.processor.has_mask_registers else columns // widest * widest
        for first, count, ragged in ((0, unmasked, False), (unmasked, columns - unmasked, True)):
            if not count:
                continue
            width = self.lanes if count <= self.lanes else widest
            code = dense.multiply(self.lanes, width, paired=paired, ragged=ragged)
            shape = [rows, part, part, count, *sums, columns * BYTES, *strides, 0, 0]
            c = Operand(target, first * BYTES, part * columns * BYTES)
            b = Operand(factors[1], offsets[1] + first * BYTES)
            self.tape.add(code, tasks, [c], [a, b], shape)

    def _structure(self, rows: Rows) -> tuple[list[Operand], list[int], bool]:
        """The indices, their sizes, and whether the source's panel is too large for the cache."""
        indices = [Operand(Buffer(tensor.detach())) for tensor in (rows.starts, rows.columns)]
        return indices, [len(rows.columns), rows.shape[0]], rows.shape[1] * self.row > _CACHE_BYTES

    def sparse_product(self, node: Node, target: Buffer, values: Buffer, x: Buffer) -> None:
        indices, sizes, distant = self._structure(node.detail)
        code = sparse.multiply(min(self.lanes, self.width), self.width, distant=distant)
        if not self._by_rows(4 * len(node.detail.columns)):
            reads = [Operand(values), by_panel(x), *indices]
            self.tape.add(code, self.panels, [by_panel(target)], reads, [*sizes, node.size, 0])
            return
        tasks, part = self.split(node.size, 1)
        for panel in range(self.panels):
            reads = [Operand(values), in_panel(x, panel), *indices]
            self.tape.add(code, tasks, [in_panel(target, panel)], reads, [*sizes, part, part])

    def sparse_outer(self, node: Node, target: Buffer, left: Buffer, right: Buffer) -> None:
        indices, sizes, distant = self._structure(node.detail)
        tasks, part = self.split(node.detail.shape[0], 1)
        for panel in range(self.panels):
            code = sparse.outer(
                min(self.lanes, self.width), self.width, distant=distant, accumulate=panel > 0
            )
            reads = [in_panel(left, panel), in_panel(right, panel), *indices]
            self.tape.add(code, tasks, [Operand(target)], reads, [*sizes, part, part])

    def take(self, node: Node, target: Buffer, source: Buffer) -> None:
        tasks, part = self.split(node.size, 16)
        reads = [Operand(source), Operand(Buffer(node.detail.detach()))]
        self.tape.add(
            sparse.take(self.lanes), tasks, [Operand(target)], reads, [node.size, part, part]
        )

    def _python(self, node: Node, sources: Sequence[Buffer]) -> Callable[[], Any]:
        """The call of `node`'s PyTorch form, with batched operands as `[batch, size]`."""
        tensors, kept = [], self.buffers.kept
        for position, (arg, source) in enumerate(zip(node.args, sources, strict=True)):
            if isinstance(arg, Node) and arg.batched and arg not in kept:
                rows = self.buffers.scratch(position, arg.size)
                self.unload(rows, source, arg.size, arg.size)
                tensors.append(rows.tensor)
            else:
                tensors.append(source.tensor.view(-1))
        assert node.op.torch is not None
        form = node.op.torch
        return lambda: form(node.detail, *map(kept.get, node.args, tensors, strict=True))

    def call_and_keep(self, node: Node, target: Buffer, *sources: Buffer) -> None:
        """As `call`, for a result that only other Python calls read."""
        function, kept = self._python(node, sources), self.buffers.kept
        kept.setdefault(node)
        self.tape.interrupt(lambda: kept.update({node: function()}))

    def call(self, node: Node, target: Buffer, *sources: Buffer) -> None:
        function, buffers, tape = self._python(node, sources), self.buffers, self.tape
        shape = (buffers.batch, node.size) if node.batched else (node.size,)

        def take_the_result() -> None:
            result = conform(function(), shape, target.tensor, "a function's result")
            if node.batched:
                buffers.last_result = result.contiguous()
                tape.point(position, buffers.last_result)
            else:
                target.tensor.view(-1).copy_(result)  # it may be a weight, with its own shape

        tape.interrupt(take_the_result)
        position = self.load(target, node.size) if node.batched else 0


FORMS: dict[ops.Op, Callable[..., None]] = {
    ops.SUM_SAMPLES: Calls.sum_samples,
    ops.STACK: Calls.stack,
    ops.BFLOAT16: Calls.bfloat16,
    ops.PRODUCT: Calls.product,
    ops.OUTER: Calls.outer,
    ops.GRAM: Calls.gram,
    ops.SPARSE_PRODUCT: Calls.sparse_product,
    ops.SPARSE_OUTER: Calls.sparse_outer,
    ops.TAKE: Calls.take,
    ops.CALL: Calls.call,
    ops.OBJECT: Calls.call_and_keep,
}
