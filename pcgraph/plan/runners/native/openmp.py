"""The way to PyTorch's OpenMP threads. Threads of our own would compete with them for the cores.

These are the calls that a C compiler makes for `omp parallel` and `omp barrier`. Linux and macOS
take GCC's, which LLVM's library offers too. Windows takes Visual C's, as PyTorch does there.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_int, c_void_p
from functools import cache
from typing import NamedTuple

import torch

Parallel = Callable[[int, int, int], None]  # runs `code(argument)` on so many threads


class OpenMP(NamedTuple):
    parallel: Parallel
    functions: list[int | None]  # addresses of: the barrier, a thread's number, the thread count


def interface(library: ctypes.CDLL) -> OpenMP:
    if hasattr(library, "_vcomp_fork"):
        set_threads = CFUNCTYPE(None, c_int)(("_vcomp_set_num_threads", library))
        fork = CFUNCTYPE(None, c_int, c_int, c_void_p, c_void_p)(("_vcomp_fork", library))
        barrier = "_vcomp_barrier"

        def parallel(code: int, argument: int, threads: int) -> None:
            set_threads(threads)  # for the next fork alone
            fork(True, 1, code, argument)
    else:
        start = CFUNCTYPE(None, c_void_p, c_void_p, c_int, c_int)(("GOMP_parallel", library))
        barrier = "GOMP_barrier"

        def parallel(code: int, argument: int, threads: int) -> None:
            start(code, argument, threads, 0)

    names = barrier, "omp_get_thread_num", "omp_get_num_threads"
    addresses = [ctypes.cast(library[name], c_void_p).value for name in names]
    return OpenMP(_staying_awake(parallel, library), addresses)


def _staying_awake(parallel: Parallel, library: ctypes.CDLL) -> Parallel:
    """Let threads wait a millisecond at a barrier before they sleep, unless the user has chosen.

    Where there are two kinds of core, as in Apple's processors, LLVM's and Intel's libraries put
    them to sleep at once. That doubles the time of a small network's step.
    """
    chosen = os.environ.keys() & {"KMP_BLOCKTIME", "OMP_WAIT_POLICY"}
    if chosen or not hasattr(library, "kmp_get_blocktime") or library.kmp_get_blocktime():
        return parallel

    def awake(code: int, argument: int, threads: int) -> None:
        library.kmp_set_blocktime(1)
        parallel(code, argument, threads)
        library.kmp_set_blocktime(0)

    return awake


@cache
def openmp() -> OpenMP:
    # Windows finds a loaded library by its name. The others search what PyTorch's library needs.
    return interface(ctypes.CDLL("libiomp5md" if sys.platform == "win32" else torch._C.__file__))
