"""Kernels that evaluate a whole formula in one pass over memory."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any

from llvmlite import ir

from pcgraph.plan.native.assembler import BYTES, INT32, Cell, Kernel, Register

_BITS_OF_ROOT_HALF = 0x3F3504F3


class Reach(Enum):
    """What an operand varies with."""

    NOTHING = auto()
    NEURON = auto()
    SAMPLE = auto()
    BOTH = auto()


@dataclass(frozen=True)
class Formula:
    """Registers are numbered: the inputs first, then the result of each operation."""

    batched: bool
    inputs: tuple[Reach, ...]
    operations: tuple[tuple[str, tuple[int, ...]], ...]
    outputs: tuple[tuple[int, str], ...]  # a register, and its reduction over the neurons if any


def _split_exp(x: Register) -> tuple[Register, Register]:
    """`(s, p)` with `exp(x) = s + s * p`: a power of two, and a Taylor series for what is left."""
    kernel, builder = x.kernel, x.kernel.builder
    x = x.at_least(-87.0).at_most(87.0)
    power = kernel.intrinsic("rint", x * (1 / math.log(2)))
    rest = x - power * (355 / 512) - power * (math.log(2) - 355 / 512)  # the first part is exact
    series = rest * (1 / math.factorial(7))
    for order in range(6, 0, -1):
        series = (series + 1 / math.factorial(order)) * rest
    integers = ir.VectorType(INT32, kernel.lanes)
    exponent = builder.shl(builder.fptosi((power + 127.0).value, integers), integers(23))
    return Register(kernel, builder.bitcast(exponent, kernel.vector)), series


def _exp(x: Register) -> Register:
    scale, series = _split_exp(x)
    return scale * series + scale


def _log(x: Register) -> Register:
    """For normal `x > 0`: a power of two, and the series of `2 atanh` for what is left."""
    kernel, builder = x.kernel, x.kernel.builder
    integers = ir.VectorType(INT32, kernel.lanes)
    bits = builder.bitcast(x.value, integers)
    exponent = builder.ashr(builder.sub(bits, integers(_BITS_OF_ROOT_HALF)), integers(23))
    rest_bits = builder.sub(bits, builder.shl(exponent, integers(23)))
    rest = Register(kernel, builder.bitcast(rest_bits, kernel.vector))
    t = (rest - 1.0) / (rest + 1.0)
    series = t * t * (2 / 9)
    for order in (7, 5, 3):
        series = (series + 2 / order) * t * t
    power = Register(kernel, builder.sitofp(exponent, kernel.vector))
    return power * math.log(2) + (series + 2.0) * t + x * 0.0  # the last term passes NaN on


def _tanh(x: Register) -> Register:
    scale, series = _split_exp(x + x)
    exp_minus_one = scale * series + (scale - 1.0)
    return exp_minus_one / (exp_minus_one + 2.0)


def _erf(x: Register) -> Register:
    """Abramowitz and Stegun's formula 7.1.26, good to 1.5e-7."""
    t = 1.0 / (x.kernel.intrinsic("fabs", x) * 0.3275911 + 1.0)
    series = t * 1.061405429
    for coefficient in (-1.453152027, 1.421413741, -0.284496736, 0.254829592):
        series = (series + coefficient) * t
    return x.kernel.intrinsic("copysign", 1.0 - series * _exp(0.0 - x * x), x)


OPERATIONS: dict[str, Callable[..., Register]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "maximum": Register.at_least,
    "minimum": Register.at_most,
    "absolute": lambda x: x.kernel.intrinsic("fabs", x),
    "sqrt": lambda x: x.kernel.intrinsic("sqrt", x),
    "exp": _exp,
    "log": _log,
    "tanh": _tanh,
    "erf": _erf,
    "if_less": lambda left, right, then, otherwise: otherwise.unless(left < right, then),
    "copy": lambda x: x,
    "sum_neurons": lambda x: x,
    "max_neurons": lambda x: x,
}
# What each reduction starts from, and how it takes in a neuron.
_REDUCTIONS: dict[str, tuple[float, Callable[[Register, Register], Register]]] = {
    "sum_neurons": (0.0, operator.add),
    "max_neurons": (-3e38, Register.at_least),
}


def _evaluate(formula: Formula, inputs: list[Register]) -> list[Register]:
    registers = list(inputs)
    for op, args in formula.operations:
        registers.append(OPERATIONS[op](*(registers[arg] for arg in args)))
    return [registers[index] for index, _ in formula.outputs]


@cache
def over_panels(lanes: int, formula: Formula, width: int) -> int:
    """A task is a panel."""
    kernel = Kernel(lanes)
    targets, sources = kernel.operands(len(formula.outputs)), kernel.operands(len(formula.inputs))
    [neurons] = kernel.arguments(1)
    inputs = list(zip(sources, formula.inputs, strict=True))
    scalars = {at: kernel.broadcast(at) for at, reach in inputs if reach is Reach.NOTHING}
    outputs = zip(targets, formula.outputs, strict=True)
    reduced = {at: _REDUCTIONS[op] for at, (_, op) in outputs if op}
    row = width * BYTES
    for at, (first, _) in reduced.items():
        for column in range(0, row, lanes * BYTES):
            kernel.store(kernel.zeros() + first, at + column)

    with kernel.loop(0, neurons * row, lanes * BYTES) as offset:
        sample = Register(kernel, kernel.builder.and_(offset.value, offset.raw(row - 1)))

        def read(at: Register, reach: Reach) -> Register:
            if reach is Reach.NEURON:
                return kernel.broadcast(at + offset / row * BYTES)
            if reach is Reach.NOTHING:
                return scalars[at]
            return kernel.load(at + (sample if reach is Reach.SAMPLE else offset))

        results = _evaluate(formula, [read(*operand) for operand in inputs])
        for at, result in zip(targets, results, strict=True):
            if at in reduced:
                kernel.store(reduced[at][1](kernel.load(at + sample), result), at + sample)
            else:
                kernel.store(result, at + offset)
    return kernel.compile()


@cache
def over_shared(lanes: int, formula: Formula) -> int:
    """A task is a `part` of the numbers."""
    kernel = Kernel(lanes)
    targets, sources = kernel.operands(len(formula.outputs)), kernel.operands(len(formula.inputs))
    size, part = kernel.arguments(2)
    inputs = zip(sources, formula.inputs, strict=True)
    scalars = {at: kernel.broadcast(at) for at, reach in inputs if reach is Reach.NOTHING}

    def evaluate(offset: Register, mask: Any) -> None:
        values = [scalars.get(at) or kernel.load(at + offset, mask) for at in sources]
        for at, result in zip(targets, _evaluate(formula, values), strict=True):
            kernel.store(result, at + offset, mask)

    count = (size - part * kernel.task).at_most(part).at_least(0)
    whole = count / lanes * lanes
    with kernel.loop(0, whole * BYTES, lanes * BYTES) as offset:
        evaluate(offset, None)
    with kernel.builder.if_then(whole < count):
        evaluate(whole * BYTES, kernel.first_lanes(count - whole))
    return kernel.compile()


@cache
def sum_samples(lanes: int, width: int) -> int:
    kernel = Kernel(lanes)
    target, source = kernel.operands(2)
    neurons, panels, panel_stride = kernel.arguments(3)
    with kernel.loop(0, neurons) as neuron:
        total = Cell(kernel.zeros())
        with kernel.loop(0, panels) as panel:
            row = source + panel * panel_stride + neuron * (width * BYTES)
            for column in range(0, width, lanes):
                total.set(total.get() + kernel.load(row + column * BYTES))
        kernel.store(kernel.add_lanes(total.get()), target + neuron * BYTES)
    return kernel.compile()
