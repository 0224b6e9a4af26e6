"""Kernels for compressed sparse rows. Each weight multiplies all the samples of a panel at once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pcgraph.plan.runners.native.assembler import BYTES, FLOAT, Cell, Kernel, Register
from pcgraph.plan.runners.native.compiler import compiled

# How many weights ahead a source row is fetched, for groups that do not fit in the cache.
_LOOK_AHEAD = 12
# Weights taken at a time, so that one's sum need not wait for another's.
_TOGETHER = 4


@contextmanager
def _rows_of_task(kernel: Kernel) -> Iterator[Register]:
    rows, part, advance = kernel.arguments(3)
    first = advance * kernel.task
    with kernel.loop(first, (first + part).at_most(rows)) as row:
        yield row


def _visit_row(
    row: Register,
    structure: list[Register],
    x: Register,
    width: int,
    distant: bool,
    visit: Callable[[Register, list[list[Register]]], None],
) -> None:
    """Call `visit(offset, vectors)` for a few weights at a time, each with its row of `x`."""
    kernel, (starts, columns, count) = row.kernel, structure
    begin, end = (kernel.load_index(starts + (row + i) * BYTES) * BYTES for i in (0, 1))

    def fetch(entry: Register) -> list[Register]:
        if distant:
            soon = (entry + _LOOK_AHEAD * BYTES).at_most((count - 1) * BYTES)
            upcoming = x + kernel.load_index(columns + soon) * (width * BYTES)
            for at in range(0, width * BYTES, 64):
                kernel.prefetch(upcoming + at)
        source = x + kernel.load_index(columns + entry) * (width * BYTES)
        return [kernel.load(source + at * BYTES) for at in range(0, width, kernel.lanes)]

    stride = _TOGETHER * BYTES
    rest = begin + (end - begin) / stride * stride
    with kernel.loop(begin, rest, stride) as entry:
        visit(entry, [fetch(entry + at) for at in range(0, stride, BYTES)])
    with kernel.loop(rest, end, BYTES) as entry:
        visit(entry, [fetch(entry)])


def _dot(lefts: Sequence[Register], rights: Sequence[Register]) -> Register:
    first, *rest = (left * right for left, right in zip(lefts, rights, strict=True))
    return sum(rest, first)


@compiled
def multiply(kernel: Kernel, width: int, *, distant: bool) -> None:
    """`target[r, :] = sum over the entries e of row r of values[e] * x[columns[e], :]`."""
    target, values, x = kernel.operands(3)
    structure = kernel.operands(2) + kernel.arguments(1)
    with _rows_of_task(kernel) as row:
        totals = [Cell(kernel.zeros()) for _ in range(width // kernel.lanes)]

        def visit(entry: Register, rows: list[list[Register]]) -> None:
            weights = [kernel.broadcast(values + entry + i * BYTES) for i in range(len(rows))]
            for total, vectors in zip(totals, zip(*rows, strict=True), strict=True):
                total.set(total.get() + _dot(weights, vectors))

        _visit_row(row, structure, x, width, distant, visit)
        for index, total in enumerate(totals):
            kernel.store(total.get(), target + (row * width + index * kernel.lanes) * BYTES)


@compiled
def outer(kernel: Kernel, width: int, *, distant: bool, accumulate: bool) -> None:
    """`values[e] (+)= left[r, :] . right[columns[e], :]` for the entries of row r, in one panel."""
    values, left, right = kernel.operands(3)
    structure = kernel.operands(2) + kernel.arguments(1)
    with _rows_of_task(kernel) as row:
        own = [kernel.load(left + (row * width + i) * BYTES) for i in range(0, width, kernel.lanes)]

        def visit(entry: Register, rows: list[list[Register]]) -> None:
            totals = kernel.add_lanes(*(_dot(own, vectors) for vectors in rows))
            if accumulate:
                totals += kernel.load_as(totals.value.type, values + entry)
            kernel.store(totals, values + entry)

        _visit_row(row, structure, right, width, distant, visit)


@compiled
def take(kernel: Kernel) -> None:
    """`target[i] = source[order[i]]`."""
    target, source, order = kernel.operands(3)
    with _rows_of_task(kernel) as index:
        at = source + kernel.load_index(order + index * BYTES) * BYTES
        kernel.store(kernel.load_as(FLOAT, at), target + index * BYTES)
