"""Kernels for dense matrices: the product, and the copies that put its operands in order."""

from typing import Any

from llvmlite import ir

from pcgraph.plan.runners.native.assembler import BYTES, Cell, Kernel, Register
from pcgraph.plan.runners.native.compiler import compiled
from pcgraph.plan.runners.processor import VECTORS

_HALVES = ir.VectorType(ir.IntType(16), 32)


def tile_rows(lanes: int, width: int) -> int:
    """Rows of the result that stay in registers while the sum runs. The factors need the rest."""
    return min(VECTORS[lanes].registers * 3 // 4 // (width // lanes), 8)


def _multiply_add(total: Register, a: Register, b: Register, paired: bool) -> Register:
    kernel = total.kernel
    if not paired:
        return a * b + total
    a_pairs, b_pairs = (
        kernel.builder.bitcast(x.value, ir.VectorType(ir.IntType(32), 16)) for x in (a, b)
    )
    name = "llvm.x86.avx512bf16.dpbf16ps.512"
    return Register(kernel, kernel.call(name, kernel.vector, total.value, a_pairs, b_pairs))


@compiled
def multiply(kernel: Kernel, width: int, *, paired: bool, ragged: bool) -> None:
    """`c[i, :] (+)= sum over k of a[i, k] * b[k, :]`, in strips of `width` columns.

    `a` is read a number at a time, so it may have any strides. `k` is split into `runs` of `depth`
    terms, one for each panel that it spans. Task `t` does `min(part, rows - t * advance)` rows.
    With `paired`, each word of `a` and `b` holds two bfloat16. `ragged` allows any `columns`.
    """
    c, a, b = kernel.operands(3)
    rows, part, advance, columns, runs, depth, accumulate = kernel.arguments(7)
    c_row, a_row, a_step, a_run, b_row, ahead, ahead_step = kernel.arguments(7)
    rows = (rows - advance * kernel.task).at_most(part)
    height, offsets = tile_rows(kernel.lanes, width), range(0, width * BYTES, kernel.lanes * BYTES)

    with kernel.loop(0, columns, width) as column:
        masks: dict[int, Any] = {
            at: kernel.first_lanes(columns - column - at // BYTES) if ragged else None
            for at in offsets
        }
        with kernel.loop(0, rows, height) as top:
            # Past the end the last row is done again, which needs no second loop.
            tile = [(top + i).at_most(rows - 1) for i in range(height)]
            targets = [c + row * c_row + column * BYTES for row in tile]
            totals = [{at: Cell(kernel.zeros()) for at in offsets} for _ in tile]
            with kernel.builder.if_then(kernel.word(0) < accumulate):
                for target, cells in zip(targets, totals, strict=True):
                    for at, cell in cells.items():
                        cell.set(kernel.load(target + at, masks[at]))
            with kernel.loop(0, runs) as run:
                sources = [a + run * a_run + row * a_row for row in tile]
                strip = b + run * depth * b_row + column * BYTES
                with kernel.loop(0, depth) as k:
                    vectors = {at: kernel.load(strip + k * b_row + at, masks[at]) for at in offsets}
                    if not ragged:
                        kernel.prefetch(sources[0] + ahead + k * ahead_step)
                    for source, cells in zip(sources, totals, strict=True):
                        factor = kernel.broadcast(source + k * a_step)
                        for at, cell in cells.items():
                            cell.set(_multiply_add(cell.get(), factor, vectors[at], paired))
            for target, cells in zip(targets, totals, strict=True):
                for at, cell in cells.items():
                    kernel.store(cell.get(), target + at, masks[at])


@compiled
def transpose(kernel: Kernel) -> None:
    """`target[j, i] = source[min(task * advance + i, last), j]` for `rows` by `columns`."""
    lanes = kernel.lanes
    target, source = kernel.operands(2)
    rows, columns, advance, last, source_row, target_row = kernel.arguments(6)
    half = lanes // 2
    zips = [[i // 2 + start + i % 2 * lanes for i in range(lanes)] for start in (0, half)]
    with kernel.loop(0, rows, lanes) as top, kernel.loop(0, columns, lanes) as left:
        mask = kernel.first_lanes(columns - left)
        indices = [(kernel.task * advance + top + i).at_most(last) for i in range(lanes)]
        block = [kernel.load(source + i * source_row + left * BYTES, mask).value for i in indices]
        for _ in range(lanes.bit_length() - 1):
            block = [
                kernel.shuffle(block[i], block[i + half], order)
                for i in range(half)
                for order in zips
            ]
        mask = kernel.first_lanes(rows - top)
        # Last row first: those past the end land on the last row, which is then written properly.
        for j in reversed(range(lanes)):
            at = target + (left + j).at_most(columns - 1) * target_row + top * BYTES
            kernel.store(Register(kernel, block[j]), at, mask)


@compiled
def pair(kernel: Kernel, axis: int) -> None:
    """Round to bfloat16, two neighbours along `axis` to a word. Tasks split the target's rows."""
    target, source = kernel.operands(2)
    rows, part, advance, columns, source_row, target_row = kernel.arguments(6)
    rows = (rows - advance * kernel.task).at_most(part)
    down, across = (2, 1) if axis == 0 else (1, 2)
    with kernel.loop(0, rows, down) as row, kernel.loop(0, columns, 16 * across) as column:
        at, left = source + row * source_row + column * BYTES, columns - column
        first = kernel.load(at, kernel.first_lanes(left))
        if axis == 0:
            second = kernel.load(
                at + source_row, kernel.first_lanes(left.unless(rows < row + 2, 0))
            )
        else:
            second = kernel.load(at + 16 * BYTES, kernel.first_lanes(left - 16))
        name = "llvm.x86.avx512bf16.cvtne2ps2bf16.512"
        halves = kernel.call(name, _HALVES, second.value, first.value)
        if axis == 0:
            halves = kernel.shuffle(halves, halves, [i // 2 + i % 2 * 16 for i in range(32)])
        words = Register(kernel, kernel.builder.bitcast(halves, kernel.vector))
        at = target + row / down * target_row + column / across * BYTES
        kernel.store(words, at, kernel.first_lanes((left + (across - 1)) / across))
