"""What this machine offers the generated kernels. Finding out does not import llvmlite."""

from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import torch


class Vectors(NamedTuple):
    """All that the shape of a kernel depends on. LLVM chooses the instructions."""

    needs: tuple[str, ...]  # as `torch.cpu.get_capabilities` names them
    registers: int
    # Where a load of part of a vector keeps its mask. With none, it goes a lane at a time.
    masks: Literal["own registers", "vector registers", "none"]


# By the number of floats in a vector, widest first.
VECTORS = {
    16: Vectors(("avx512_vl",), 32, "own registers"),
    8: Vectors(("avx2", "fma3"), 16, "vector registers"),
    4: Vectors(("neon",), 32, "none"),
}


@dataclass(frozen=True)
class Processor:
    lanes: int  # floats in a vector; 0 if there are no kernels for this machine
    has_bfloat16: bool

    @property
    def widest_panel(self) -> int:
        """The most samples for which a product's running sums all fit in registers."""
        return self.lanes * VECTORS[self.lanes].registers // 8

    @property
    def has_mask_registers(self) -> bool:
        """Without them, masks halve the speed of a product."""
        return VECTORS[self.lanes].masks == "own registers"


@cache
def this_processor() -> Processor:
    has = torch.cpu.get_capabilities().get
    offered = (lanes for lanes, vectors in VECTORS.items() if all(map(has, vectors.needs)))
    return Processor(next(offered, 0), bool(has("avx512_bf16")))
