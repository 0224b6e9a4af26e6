"""What this machine offers the generated kernels. Finding out does not import llvmlite."""

import ctypes
from dataclasses import dataclass
from functools import cache

import torch

OPENMP_FUNCTIONS = ("GOMP_parallel", "GOMP_barrier", "omp_get_thread_num", "omp_get_num_threads")


@dataclass(frozen=True)
class Processor:
    lanes: int  # floats in a vector; 0 if there are no kernels for this machine
    has_bfloat16: bool

    @property
    def widest_panel(self) -> int:
        """The most samples for which a product's running sums all fit in registers."""
        return self.lanes * (4 if self.lanes == 16 else 2)

    @property
    def has_mask_registers(self) -> bool:
        """Without them, masks take registers from a product's sums and halve its speed."""
        return self.lanes == 16


@cache
def openmp() -> ctypes.CDLL:
    """The OpenMP library is reached through PyTorch's, so that both use the same threads."""
    return ctypes.CDLL(torch._C.__file__)


@cache
def this_processor() -> Processor:
    has = torch.cpu.get_capabilities().get
    lanes = 16 if has("avx512_vl") else 8 if has("avx2") and has("fma3") else 0
    usable = lanes and all(hasattr(openmp(), name) for name in OPENMP_FUNCTIONS)
    return Processor(lanes if usable else 0, bool(has("avx512_bf16")))
