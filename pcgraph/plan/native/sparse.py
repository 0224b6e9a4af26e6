"""Kernels for compressed sparse rows. Each weight meets a whole row of a panel."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from pcgraph.plan.native.assembler import BYTES, FLOAT, Cell, Kernel, Register

# How many weights ahead a source row is fetched, for groups that do not fit in the cache.
_LOOK_AHEAD = 12


@contextmanager
def _rows_of_task(kernel: Kernel) -> Iterator[Register]:
    rows, part, advance = kernel.arguments(3)
    first = advance * kernel.task
    with kernel.loop(first, (first + part).at_most(rows)) as row:
        yield row


@contextmanager
def _weights_of_row(
    row: Register, structure: list[Register], x: Register, width: int, distant: bool
) -> Iterator[tuple[Register, list[Register]]]:
    """Yield the offset of each weight, and the vectors of the row of `x` that it multiplies."""
    kernel, (starts, columns, count) = row.kernel, structure
    begin, end = (kernel.load_index(starts + (row + i) * BYTES) * BYTES for i in (0, 1))
    offsets = range(0, width * BYTES, kernel.lanes * BYTES)
    with kernel.loop(begin, end, BYTES) as entry:
        if distant:
            soon = (entry + _LOOK_AHEAD * BYTES).at_most((count - 1) * BYTES)
            upcoming = x + kernel.load_index(columns + soon) * (width * BYTES)
            for at in range(0, width * BYTES, 64):
                kernel.prefetch(upcoming + at)
        source = x + kernel.load_index(columns + entry) * (width * BYTES)
        yield entry, [kernel.load(source + at) for at in offsets]


@cache
def multiply(lanes: int, width: int, *, distant: bool) -> int:
    """`target[r, :] = sum over the entries e of row r of values[e] * x[columns[e], :]`."""
    kernel = Kernel(lanes)
    target, values, x = kernel.operands(3)
    structure = kernel.arguments(3)
    with _rows_of_task(kernel) as row:
        totals = [Cell(kernel.zeros()) for _ in range(width // lanes)]
        with _weights_of_row(row, structure, x, width, distant) as (entry, vectors):
            weight = kernel.broadcast(values + entry)
            for total, vector in zip(totals, vectors, strict=True):
                total.set(weight * vector + total.get())
        for index, total in enumerate(totals):
            kernel.store(total.get(), target + (row * width + index * lanes) * BYTES)
    return kernel.compile()


@cache
def outer(lanes: int, width: int, *, distant: bool, accumulate: bool) -> int:
    """`values[e] (+)= left[r, :] . right[columns[e], :]` for the entries of row r, in one panel."""
    kernel = Kernel(lanes)
    values, left, right = kernel.operands(3)
    structure = kernel.arguments(3)
    with _rows_of_task(kernel) as row:
        own = [kernel.load(left + (row * width + i) * BYTES) for i in range(0, width, lanes)]
        with _weights_of_row(row, structure, right, width, distant) as (entry, vectors):
            first, *rest = (a * b for a, b in zip(own, vectors, strict=True))
            total = kernel.add_lanes(sum(rest, first))
            if accumulate:
                total += kernel.load_as(FLOAT, values + entry)
            kernel.store(total, values + entry)
    return kernel.compile()


@cache
def take(lanes: int) -> int:
    """`target[i] = source[order[i]]`."""
    kernel = Kernel(lanes)
    target, source = kernel.operands(2)
    [order] = kernel.arguments(1)
    with _rows_of_task(kernel) as index:
        at = source + kernel.load_index(order + index * BYTES) * BYTES
        kernel.store(kernel.load_as(FLOAT, at), target + index * BYTES)
    return kernel.compile()
