"""The way to PyTorch's OpenMP threads. Threads of our own would compete with them for the cores.

These are the calls that a C compiler makes for `omp parallel` and `omp barrier`. Linux and macOS
take GCC's, which LLVM's library offers too. Windows takes Visual C's, as PyTorch does there.
"""

import ctypes
import sys
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_int, c_void_p
from functools import cache
from typing import NamedTuple

import torch


class OpenMP(NamedTuple):
    parallel: Callable[[int, int, int], None]  # runs `code(argument)` on so many threads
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
    return OpenMP(parallel, [ctypes.cast(library[name], c_void_p).value for name in names])


@cache
def openmp() -> OpenMP:
    # Windows finds a loaded library by its name. The others search what PyTorch's library needs.
    return interface(ctypes.CDLL("libiomp5md" if sys.platform == "win32" else torch._C.__file__))
