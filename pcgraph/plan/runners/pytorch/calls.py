"""A call of PyTorch, and the device and batch that it is made for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from torch import Tensor

from pcgraph.plan.nodes import Node
from pcgraph.plan.ops import Extent


class Memory(Enum):
    """Where the result of a call lies."""

    NEW = auto()
    ANY = auto()  # in `out=` if that is given, which may be an operand
    SHARED = auto()  # perhaps within an operand, or in a tensor that is not ours


@dataclass(eq=False)
class Call:
    """`function(*args, **keywords)`, or without a function, a tensor from outside the stage."""

    function: Callable[..., Any] | None
    args: tuple[Any, ...]  # calls, and fixed objects
    extent: Extent
    memory: Memory = Memory.NEW
    keywords: dict[str, float] = field(default_factory=dict)
    varying: bool = False  # whether it changes from one step of a loop to the next
    # A flag and an array: unless the flag is true, the call is skipped and gives that array.
    unless: tuple[Call, ...] = ()
    destination: Node | None = None  # the stored tensor of which it is a new value

    @property
    def operands(self) -> list[Call]:
        return [arg for arg in (*self.args, *self.unless) if isinstance(arg, Call)]


def constant(tensor: Tensor, extent: Extent) -> Call:
    return Call(None, (tensor,), extent, Memory.SHARED)


@dataclass(frozen=True)
class Target:
    like: Tensor
    batch: int
    has_bfloat16: bool
    on_host: bool  # whether Python may look at values: on a CPU, that needs no wait
    compiles: bool = False  # whether Inductor is to read the calls

    def shape(self, extent: Extent) -> tuple[int, ...]:
        return (self.batch, extent.size) if extent.batched else (extent.size,)


def copy(x: Tensor, shape: tuple[int, ...], out: Tensor | None = None) -> Tensor:
    return (x.new_empty(shape) if out is None else out).copy_(x)
