"""A tape is a list of kernel calls that PyTorch's OpenMP threads play without Python."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import CFUNCTYPE, c_void_p
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pcgraph.plan.runners.native.assembler import INT32, VOID, WORD, Kernel, Register
from pcgraph.plan.runners.native.buffers import Buffer
from pcgraph.plan.runners.native.compiler import compiled
from pcgraph.plan.runners.native.crowding import crowding
from pcgraph.plan.runners.native.openmp import openmp
from pcgraph.plan.runners.processor import this_processor

# How a call splits a buffer: its tasks, and the stride between them. None if they overlap.
Split = tuple[int, int] | None


@contextmanager
def _denormals_as_zero(kernel: Kernel) -> Iterator[None]:
    """Adam's moments decay into denormal numbers, which some processors handle very slowly."""
    builder = kernel.builder
    if kernel.on_arm:
        saved = kernel.call("llvm.aarch64.get.fpcr", WORD)
        kernel.call("llvm.aarch64.set.fpcr", VOID, builder.or_(saved, WORD(1 << 24)))
        yield
        kernel.call("llvm.aarch64.set.fpcr", VOID, saved)
    else:
        with builder.goto_entry_block():
            saved, flushing = builder.alloca(INT32), builder.alloca(INT32)
        kernel.call("llvm.x86.sse.stmxcsr", VOID, saved)
        builder.store(builder.or_(builder.load(saved, typ=INT32), INT32(0x8040)), flushing)
        kernel.call("llvm.x86.sse.ldmxcsr", VOID, flushing)
        yield
        kernel.call("llvm.x86.sse.ldmxcsr", VOID, saved)


@compiled
def _player(kernel: Kernel) -> None:
    """Each thread walks each stretch of calls, and does its part of every call's tasks."""
    builder = kernel.builder
    rounds, count, stretches, barrier, *counters = kernel.arguments(6)
    thread, threads = (
        Register(kernel, builder.zext(kernel.call_at(counter, INT32), WORD)) for counter in counters
    )

    def wait_if(wanted: Register) -> None:
        with builder.if_then(kernel.word(0) < wanted * (threads - 1)):
            kernel.call_at(barrier, VOID)  # which also shows each thread what the others wrote

    with _denormals_as_zero(kernel), kernel.loop(0, rounds) as past, kernel.loop(0, count) as place:
        stretch = stretches + place * 24
        repeats, length, table = (kernel.load_as(WORD, stretch + 8 * i) for i in range(3))
        wait_if(past + place)
        with kernel.loop(0, repeats), kernel.loop(0, length) as index:
            entry = table + index * 32
            code, tasks, waits, arguments = (kernel.load_as(WORD, entry + 8 * i) for i in range(4))
            wait_if(waits)
            with kernel.loop(tasks * thread / threads, tasks * (thread + 1) / threads) as task:
                kernel.call_at(code, VOID, arguments.value, task.value)


class Playlist:
    """Stretches of tapes, played in order without a return to Python. It keeps no tape alive."""

    def __init__(self, tables: Sequence[np.ndarray]) -> None:
        self._stretches = np.array([(1, len(table), table.ctypes.data) for table in tables])
        self.times = self._stretches[:, 0]  # how often each repeats
        self._parallel, functions = openmp()
        self._arguments = np.array([1, len(tables), self._stretches.ctypes.data, *functions])
        self._code, self._address = _player(this_processor().lanes), self._arguments.ctypes.data
        self._alone = CFUNCTYPE(None, c_void_p)(self._code)
        self._is_split = any((table[:, 1] > 1).any() for table in tables)

    def play(self, threads: int, rounds: int = 1) -> None:
        self._arguments[0] = rounds
        if self._is_split and (threads := crowding.threads(threads)) > 1:
            self._parallel(self._code, self._address, threads)
        else:
            self._alone(self._address)


class Operand(NamedTuple):
    """Task `t` of a call is given the address `offset + t * stride` in `buffer`."""

    buffer: Buffer | None  # None for a tensor that each run supplies, through `Tape.point`
    offset: int = 0
    stride: int = 0
    contained: bool = True  # whether each task stays below the next task's address


class Tape:
    def __init__(self) -> None:
        self._calls: list[list[int]] = []
        self._arguments: list[int] = []
        self._buffers: set[Buffer | None] = set()  # kept alive for as long as their addresses are
        self.python_calls: list[tuple[int, Callable[[], object]]] = []
        # How the threads have split each buffer since they last waited for each other.
        self._read: dict[Buffer | None, set[Split]] = {}
        self._written: dict[Buffer | None, Split] = {}

    def add(
        self,
        code: int,
        tasks: int,
        writes: Iterable[Operand],
        reads: Iterable[Operand],
        rest: list[int],
    ) -> int:
        """Append a call, and return where its arguments begin: the operands, then the `rest`.

        Threads wait before it only if one may touch what another wrote, or write what it read.
        """
        position, waits = len(self._arguments), False
        writing = [(each.buffer, self._take(each, tasks)) for each in writes]
        reading = [(each.buffer, self._take(each, tasks)) for each in reads]
        for buffer, split in writing + reading:
            waits |= buffer in self._written and (split is None or self._written[buffer] != split)
        for buffer, split in writing:
            waits |= buffer in self._read and (split is None or self._read[buffer] != {split})
        if waits:
            self._read, self._written = {}, {}
        self._written.update(writing)
        for buffer, split in reading:
            self._read.setdefault(buffer, set()).add(split)
        self._calls.append([code, tasks, waits, position])
        self._arguments += rest
        return position

    def _take(self, operand: Operand, tasks: int) -> Split:
        buffer, offset, stride, contained = operand
        self._buffers.add(buffer)
        self._arguments += (buffer.tensor.data_ptr() if buffer else 0) + offset, stride
        if tasks == 1:
            return 1, 0
        return (tasks, stride) if stride and contained else None

    def interrupt(self, function: Callable[[], object]) -> None:
        """Append a Python call, for which the threads stop."""
        self.python_calls.append((len(self._calls), function))

    def close(self) -> None:
        """Lay the calls out as the player reads them: code, tasks, waits, arguments."""
        self.words = np.array(self._arguments, dtype=np.int64)
        self.table = np.array(self._calls, dtype=np.int64).reshape(-1, 4)
        self.table[:, 3] = self.words.ctypes.data + 8 * self.table[:, 3]
        # If no call waits for another, neither need a repeat wait for the one before it.
        self.table[:1, 2] = self.table[:, 2].any()
        cuts = [position for position, _ in self.python_calls]
        self._first, *self._others = (Playlist([part]) for part in np.split(self.table, cuts))

    def point(self, position: int, tensor: Tensor) -> None:
        """Supply an operand. The caller has checked `tensor`, and keeps it while the tape plays."""
        self.words[position] = tensor.data_ptr()

    def play(self, times: int, threads: int) -> None:
        if not self.python_calls:
            self._first.times[0], times = times, 1
        for _ in range(times):
            self._first.play(threads)
            for (_, function), following in zip(self.python_calls, self._others, strict=True):
                function()
                following.play(threads)
