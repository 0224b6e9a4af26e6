"""Kernels for a batch of one. Its panel is a plain array, so a vector holds several neurons."""

from collections.abc import Callable
from typing import Any

import torch

from pcgraph.plan import ops
from pcgraph.plan.fusion import Formula, Pass, Varies
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.runners.native import elementwise
from pcgraph.plan.runners.native.assembler import BYTES, Cell, Kernel, Register
from pcgraph.plan.runners.native.buffers import Buffer, aligned
from pcgraph.plan.runners.native.calls import Calls
from pcgraph.plan.runners.native.compiler import compiled
from pcgraph.plan.runners.native.tape import Operand

_ROWS_AT_ONCE = 8
_SMALLEST_TASK = 1 << 15  # in weights
_COPY = Formula(False, (Varies.NEURON,), ((ops.COPY, (0,)),), ((1, ops.COPY),))


def _task(kernel: Kernel) -> list[Register]:
    """Each task has `part` rows of the matrix."""
    target, matrix, x = kernel.operands(3)
    rows, part, columns, stride = kernel.arguments(4)
    return [target, matrix, x, (rows - part * kernel.task).at_most(part), columns, stride]


@compiled
def dots(kernel: Kernel) -> None:
    """`target[i] = matrix[i, :] . x`"""
    target, matrix, x, rows, columns, stride = _task(kernel)
    with kernel.loop(0, rows, kernel.lanes) as top:
        starts = [matrix + (top + i).at_most(rows - 1) * stride for i in range(kernel.lanes)]
        totals = [Cell(kernel.zeros()) for _ in starts]

        def multiply(offset: Register, mask: Any) -> None:
            values = kernel.load(x + offset, mask)
            for start, total in zip(starts, totals, strict=True):
                total.set(kernel.load(start + offset, mask) * values + total.get())

        kernel.each_vector(columns, multiply)
        sums = kernel.add_lanes(*(total.get() for total in totals))
        with kernel.builder.if_else(rows < top + kernel.lanes) as (some, whole):
            with some:
                kernel.store(sums, target + top * BYTES, kernel.first_lanes(rows - top))
            with whole:
                kernel.store(sums, target + top * BYTES)


@compiled
def weighted_rows(kernel: Kernel) -> None:
    """`target = sum over i of x[i] * matrix[i, :]`, reading the matrix in its own order."""
    target, matrix, x, rows, columns, stride = _task(kernel)

    def add_rows(top: Register, count: int) -> None:
        factors = [kernel.broadcast(x + (top + i) * BYTES) for i in range(count)]
        starts = [matrix + (top + i) * stride for i in range(count)]

        def add(offset: Register, mask: Any) -> None:
            total = kernel.load(target + offset, mask)
            for factor, start in zip(factors, starts, strict=True):
                total = factor * kernel.load(start + offset, mask) + total
            kernel.store(total, target + offset, mask)

        kernel.each_vector(columns, add)

    kernel.each_vector(columns, lambda at, mask: kernel.store(kernel.zeros(), target + at, mask))
    rest = rows / _ROWS_AT_ONCE * _ROWS_AT_ONCE
    with kernel.loop(0, rest, _ROWS_AT_ONCE) as top:
        add_rows(top, _ROWS_AT_ONCE)
    with kernel.loop(rest, rows) as top:
        add_rows(top, 1)


@compiled
def scaled_rows(kernel: Kernel) -> None:
    """`target[i, :] = factors[i] * x`"""
    target, factors, x, rows, columns, stride = _task(kernel)
    with kernel.loop(0, rows) as row:
        factor, start = kernel.broadcast(factors + row * BYTES), target + row * stride
        kernel.each_vector(
            columns,
            lambda at, mask: kernel.store(kernel.load(x + at, mask) * factor, start + at, mask),
        )


class OneSample(Calls):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._splits: dict[Value, tuple[int, int]] = {}  # of what several threads have computed

    def elementwise(self, fused: Pass, targets: list[Buffer]) -> None:
        formula = fused.formula()
        shared = {Varies.SAMPLE: Varies.NOTHING, Varies.BOTH: Varies.NEURON}
        inputs = tuple(shared.get(varies, varies) for varies in formula.inputs)
        split = None
        if not formula.reduces:
            # Each thread goes on with the neurons that it has, and so waits for no other.
            split = next(filter(None, map(self._splits.get, fused.inputs)), None)
            self._splits.update(dict.fromkeys(fused.outputs, split) if split else {})
        self.over_shared(fused, formula._replace(batched=False, inputs=inputs), targets, split)

    def _copy(self, target: Buffer | None, source: Buffer | None, size: int) -> int:
        code = elementwise.over_shared(self.lanes, _COPY)
        return self.tape.add(code, 1, [Operand(target)], [Operand(source)], [size, size])

    def load(self, target: Buffer, size: int) -> int:
        return 2 + self._copy(target, None, size)

    def unload(self, target: Buffer | None, source: Buffer, size: int, stride: int) -> int:
        return self._copy(target, source, size)

    def product(self, node: Node, target: Buffer, matrix: Buffer, x: Buffer) -> None:
        """Threads split the stored rows either way, so that each keeps its own in its cache."""
        shape, transposed, outputs, terms = node.detail
        add_up, stride = weighted_rows(self.lanes), shape[1] * BYTES
        for outside in (range(outputs.start), range(outputs.stop, node.size)):
            if outside:  # a sum of no rows
                zeros = [Operand(target, outside.start * BYTES)]
                self.tape.add(add_up, 1, zeros, [Operand(x)] * 2, [0, 0, len(outside), 0])
        rows, columns = (terms, outputs) if transposed else (outputs, terms)
        tasks, part = self._split_rows(len(rows), len(columns))
        first, sizes = rows.start * stride + columns.start * BYTES, [len(rows), part, len(columns)]
        weights = Operand(matrix, first, part * stride, contained=not first)
        result = Operand(target, outputs.start * BYTES, part * BYTES, contained=not rows.start)
        values = Operand(
            x, terms.start * BYTES, part * BYTES * transposed, contained=not rows.start
        )
        if tasks > 1 and not transposed and len(rows) == node.size:
            self._splits[node] = tasks, part
        if tasks == 1 or not transposed:
            code = add_up if transposed else dots(self.lanes)
            self.tape.add(code, tasks, [result], [weights, values], [*sizes, stride])
            return
        apart = -(-len(columns) // 16) * 16
        sums = Operand(Buffer(aligned(tasks * apart)), 0, apart * BYTES)
        self.tape.add(add_up, tasks, [sums], [weights, values], [*sizes, stride])
        ones = Operand(Buffer(torch.ones(tasks, dtype=torch.float32, device="cpu")))
        self.tape.add(add_up, 1, [result], [sums, ones], [tasks, tasks, len(columns), sums.stride])

    def _split_rows(self, rows: int, columns: int) -> tuple[int, int]:
        return self.split(rows, 16, most=rows * columns // _SMALLEST_TASK)

    def outer(self, node: Node, target: Buffer, left: Buffer, right: Buffer) -> None:
        rows, columns = node.detail
        (tasks, part), stride = self._split_rows(rows, columns), columns * BYTES
        operands = (
            [Operand(target, 0, part * stride)],
            [Operand(left, 0, part * BYTES), Operand(right)],
        )
        self.tape.add(scaled_rows(self.lanes), tasks, *operands, [rows, part, columns, stride])
        if tasks > 1:
            self._splits[node] = tasks, part * columns

    def sum_samples(self, node: Node, target: Buffer, source: Buffer) -> None:
        self._copy(target, source, node.size)


FORMS: dict[ops.Op, Callable[..., None]] = {
    ops.PRODUCT: OneSample.product,
    ops.OUTER: OneSample.outer,
    ops.SUM_SAMPLES: OneSample.sum_samples,
}
