"""A tape is a list of kernel calls that PyTorch's OpenMP threads play without Python."""

import ctypes
from collections.abc import Callable, Iterable
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import binding, ir

from pcgraph.plan.native.assembler import INT32, VOID, WORD, Kernel, Register
from pcgraph.plan.native.memory import Buffer

# Tasks and the stride between them; None if any task may touch any part.
Share = tuple[int, int] | None

_OPENMP = ("GOMP_parallel", "GOMP_barrier", "omp_get_thread_num", "omp_get_num_threads")
# Adam's moments decay into denormal numbers, which some processors handle very slowly.
_FLUSH_DENORMALS = 0x8040


@cache
def openmp() -> Any:
    """The OpenMP library that PyTorch loaded, or None. Sharing it avoids a second thread pool."""
    library = ctypes.CDLL(torch._C.__file__)
    if not all(hasattr(library, name) for name in _OPENMP):
        return None
    for name in _OPENMP:
        binding.add_symbol(name, ctypes.cast(getattr(library, name), ctypes.c_void_p).value)
    library.GOMP_parallel.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_uint] * 2
    library.GOMP_parallel.restype = None
    return library


@cache
def _player() -> int:
    """Each thread walks the tape and does its share of every call's tasks."""
    kernel = Kernel(1)
    builder = kernel.builder
    repeats, length, table = kernel.arguments(3)
    thread, threads = (
        Register(kernel, builder.zext(kernel.call(name, INT32), WORD)) for name in _OPENMP[2:]
    )
    with builder.goto_entry_block():
        saved, flushing = builder.alloca(INT32), builder.alloca(INT32)
    kernel.call("llvm.x86.sse.stmxcsr", VOID, saved)
    builder.store(builder.or_(builder.load(saved, typ=INT32), INT32(_FLUSH_DENORMALS)), flushing)
    kernel.call("llvm.x86.sse.ldmxcsr", VOID, flushing)
    with kernel.loop(0, repeats), kernel.loop(0, length) as index:
        entry = table + index * 32
        code, tasks, waits, arguments = (kernel.load_as(WORD, entry + 8 * i) for i in range(4))
        with builder.if_then(kernel.word(0) < waits):
            kernel.call("GOMP_barrier", VOID)
        function = builder.inttoptr(code.value, ir.FunctionType(VOID, [WORD, WORD]).as_pointer())
        with kernel.loop(tasks * thread / threads, tasks * (thread + 1) / threads) as task:
            builder.call(function, [arguments.value, task.value])
    kernel.call("llvm.x86.sse.ldmxcsr", VOID, saved)
    return kernel.compile()


class Operand(NamedTuple):
    """Task `t` of a call is given the address `offset + t * stride` in `buffer`."""

    buffer: Buffer
    offset: int = 0
    stride: int = 0
    contained: bool = True  # whether the task keeps short of the next task's address


class Tape:
    def __init__(self) -> None:
        self._calls: list[list[int]] = []
        self._arguments: list[int] = []
        self._interludes: list[tuple[int, Callable[[], object]]] = []
        # How the threads have shared out each buffer since they last waited for each other.
        self._read: dict[Buffer, set[Share]] = {}
        self._written: dict[Buffer, Share] = {}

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
        position, waits = len(self._arguments), not self._calls
        writing, reading = (
            [(each.buffer, self._take(each, tasks)) for each in part] for part in (writes, reads)
        )
        for buffer, share in writing + reading:
            waits |= buffer in self._written and (share is None or self._written[buffer] != share)
        for buffer, share in writing:
            waits |= buffer in self._read and (share is None or self._read[buffer] != {share})
        if waits:
            self._read, self._written = {}, {}
        self._written.update(writing)
        for buffer, share in reading:
            self._read.setdefault(buffer, set()).add(share)
        self._calls.append([code, tasks, waits, position])
        self._arguments += rest
        return position

    def _take(self, operand: Operand, tasks: int) -> Share:
        self._arguments += operand.buffer.address + operand.offset, operand.stride
        if tasks == 1:
            return 1, 0
        return (tasks, operand.stride) if operand.stride and operand.contained else None

    def interrupt(self, function: Callable[[], object]) -> None:
        """Append a Python call, for which the threads stop."""
        self._interludes.append((len(self._calls), function))

    def close(self) -> None:
        self.arguments = np.array(self._arguments, dtype=np.int64)
        self._table = np.array(self._calls, dtype=np.int64).reshape(-1, 4)
        self._table[:, 3] = self.arguments.ctypes.data + 8 * self._table[:, 3]
        cuts = [0, *(position for position, _ in self._interludes), len(self._calls)]
        # For each stretch between Python calls: repeats, length, and the address of its first call.
        self._stretches = np.array(
            [
                (1, end - first, self._table.ctypes.data + 32 * first)
                for first, end in pairwise(cuts)
            ]
        )
        self._address = self._stretches.ctypes.data

    def play(self, times: int, threads: int) -> None:
        if not self._interludes:
            self._stretches[0, 0], times = times, 1
        for _ in range(times):
            openmp().GOMP_parallel(_player(), self._address, threads, 0)
            for index, (_, function) in enumerate(self._interludes, 1):
                function()
                openmp().GOMP_parallel(_player(), self._address + 24 * index, threads, 0)
