"""Kernels for a batch of one. Its panel is a plain array, so a vector holds several neurons."""

from collections.abc import Callable
from typing import Any

import torch

from pcgraph.plan import ops
from pcgraph.plan.fusion import Formula, Pass, Varies
from pcgraph.plan.nodes import Node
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


class OneSample(Calls):
    def elementwise(self, fused: Pass, targets: list[Buffer]) -> None:
        formula = fused.formula()
        shared = {Varies.SAMPLE: Varies.NOTHING, Varies.BOTH: Varies.NEURON}
        inputs = tuple(shared.get(varies, varies) for varies in formula.inputs)
        self.over_shared(fused, formula._replace(batched=False, inputs=inputs), targets)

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
        tasks, part = self.split(len(rows), 16, most=len(rows) * len(columns) // _SMALLEST_TASK)
        first, sizes = rows.start * stride + columns.start * BYTES, [len(rows), part, len(columns)]
        weights = Operand(matrix, first, part * stride, contained=False)
        result = Operand(target, outputs.start * BYTES, part * BYTES, contained=False)
        values = Operand(x, terms.start * BYTES, part * BYTES * transposed, contained=False)
        if tasks == 1 or not transposed:
            code = add_up if transposed else dots(self.lanes)
            self.tape.add(code, tasks, [result], [weights, values], [*sizes, stride])
            return
        apart = -(-len(columns) // 16) * 16
        sums = Operand(Buffer(aligned(tasks * apart)), 0, apart * BYTES)
        self.tape.add(add_up, tasks, [sums], [weights, values], [*sizes, stride])
        ones = Operand(Buffer(torch.ones(tasks, dtype=torch.float32, device="cpu")))
        self.tape.add(add_up, 1, [result], [sums, ones], [tasks, tasks, len(columns), sums.stride])

    def sum_samples(self, node: Node, target: Buffer, source: Buffer) -> None:
        self._copy(target, source, node.size)


FORMS: dict[ops.Op, Callable[..., None]] = {
    ops.PRODUCT: OneSample.product,
    ops.SUM_SAMPLES: OneSample.sum_samples,
}
