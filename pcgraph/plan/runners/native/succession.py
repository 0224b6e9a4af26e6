"""Plays a program's tapes many times in one call. After each run, some addresses move on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from pcgraph.plan.runners.native.assembler import BYTES, FLOAT, WORD, Kernel
from pcgraph.plan.runners.native.buffers import Buffer
from pcgraph.plan.runners.native.compiler import compiled
from pcgraph.plan.runners.native.tape import Operand, Playlist, Tape
from pcgraph.plan.runners.succession import Succession


@compiled
def _copy_rows(kernel: Kernel) -> None:
    target, source = kernel.operands(2)
    rows, columns, source_row = kernel.arguments(3)
    with kernel.loop(0, rows) as row:
        to, at = target + row * columns * BYTES, source + row * source_row
        kernel.each_vector(
            columns, lambda by, mask: kernel.store(kernel.load(at + by, mask), to + by, mask)
        )


@compiled
def _advance(kernel: Kernel) -> None:
    """Unless the flag is 0, each word in a list of `(address, step)` rises by its step."""
    flag, entries, count = kernel.arguments(3)
    is_set = kernel.builder.fcmp_unordered("!=", kernel.load_as(FLOAT, flag).value, FLOAT(0.0))
    with kernel.builder.if_then(is_set), kernel.loop(0, count) as index:
        word, step = (kernel.load_as(WORD, entries + index * 16 + at) for at in (0, 8))
        kernel.store(kernel.load_as(WORD, word) + step, word)


def play(
    succession: Succession,
    tapes: Sequence[tuple[Tape, int]],
    inputs: list[tuple[Tape, int, Tensor]],
    reports: Mapping[Any, Tensor],
    lanes: int,
    threads: int,
) -> int:
    """Each tape so many times in each run. Returns the number of runs that were accepted.

    `inputs` says where on the tapes each is, and `reports` are where the last tape writes.
    """
    before, after, moving = Tape(), Tape(), list(inputs)

    def copy(tape: Tape, target: Tensor, source: Tensor) -> int:
        operands = [Operand(Buffer(target))], [Operand(Buffer(source))]
        return tape.add(_copy_rows(lanes), 1, *operands, [*source.shape, source.stride(0) * BYTES])

    for stored, values in succession.stored.items():
        moving.append((before, 2 + copy(before, stored, values[:1]), values))
    for key, output in succession.outputs.items():
        moving.append((after, copy(after, output, reports[key]), output))
    entries, done = np.zeros((len(moving) + 1, 2), np.int64), np.zeros(1, np.int64)
    flag = reports[succession.accepted].data_ptr()
    after.add(_advance(lanes), 1, [], [], [flag, entries.ctypes.data, len(entries)])
    before.close()
    after.close()
    steps = ((t.words.ctypes.data + 8 * at, x.nbytes // len(x)) for t, at, x in moving)
    entries[:] = [(done.ctypes.data, 1), *steps]
    playlist = Playlist([before.table, *(tape.table for tape, _ in tapes), after.table])
    playlist.times[1:-1] = [times for _, times in tapes]
    playlist.play(threads, succession.runs)
    return int(done[0])
