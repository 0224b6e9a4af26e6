"""Kernels that evaluate a whole formula in one pass over memory."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from pcgraph.plan import ops
from pcgraph.plan.fusion import Formula, Varies
from pcgraph.plan.runners.native.assembler import BYTES, INT32, Cell, Kernel, Register
from pcgraph.plan.runners.native.compiler import compiled

_BITS_OF_ROOT_HALF = 0x3F3504F3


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


def exp(x: Register) -> Register:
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
    return x.kernel.intrinsic("copysign", 1.0 - series * exp(0.0 - x * x), x)


FORMS: dict[ops.Op, Callable[..., Register]] = {
    ops.ADD: operator.add,
    ops.SUBTRACT: operator.sub,
    ops.MULTIPLY: operator.mul,
    ops.DIVIDE: operator.truediv,
    ops.MAXIMUM: Register.at_least,
    ops.MINIMUM: Register.at_most,
    ops.ABSOLUTE: lambda x: x.kernel.intrinsic("fabs", x),
    ops.SQRT: lambda x: x.kernel.intrinsic("sqrt", x),
    ops.EXP: exp,
    ops.LOG: _log,
    ops.TANH: _tanh,
    ops.ERF: _erf,
    ops.IF_LESS: lambda left, right, then, otherwise: otherwise.unless(left < right, then),
    ops.COPY: lambda x: x,
    ops.SUM_NEURONS: lambda x: x,
    ops.MAX_NEURONS: lambda x: x,
}
# What each reduction starts from, and how it takes in a neuron.
_REDUCTIONS: dict[ops.Op, tuple[float, Callable[[Register, Register], Register]]] = {
    ops.SUM_NEURONS: (0.0, operator.add),
    ops.MAX_NEURONS: (-3e38, Register.at_least),
}


def _evaluate(formula: Formula, inputs: list[Register]) -> list[Register]:
    registers = list(inputs)
    for op, args in formula.operations:
        registers.append(FORMS[op](*(registers[arg] for arg in args)))
    return [registers[index] for index, _ in formula.outputs]


@compiled
def over_panels(kernel: Kernel, formula: Formula, width: int) -> None:
    """A formula with a row for each sample. Each task does one panel."""
    targets, sources = kernel.operands(len(formula.outputs)), kernel.operands(len(formula.inputs))
    [neurons] = kernel.arguments(1)
    inputs = list(zip(sources, formula.inputs, strict=True))
    scalars = {at: kernel.broadcast(at) for at, varies in inputs if varies is Varies.NOTHING}
    outputs = zip(targets, formula.outputs, strict=True)
    reduced = {at: _REDUCTIONS[op] for at, (_, op) in outputs if op in _REDUCTIONS}
    row = width * BYTES
    for at, (first, _) in reduced.items():
        for column in range(0, row, kernel.lanes * BYTES):
            kernel.store(kernel.zeros() + first, at + column)

    with kernel.loop(0, neurons * row, kernel.lanes * BYTES) as offset:
        sample = Register(kernel, kernel.builder.and_(offset.value, offset.raw(row - 1)))

        def read(at: Register, varies: Varies) -> Register:
            if varies is Varies.NEURON:
                return kernel.broadcast(at + offset / row * BYTES)
            if varies is Varies.NOTHING:
                return scalars[at]
            return kernel.load(at + (sample if varies is Varies.SAMPLE else offset))

        results = _evaluate(formula, [read(*operand) for operand in inputs])
        for at, result in zip(targets, results, strict=True):
            if at in reduced:
                kernel.store(reduced[at][1](kernel.load(at + sample), result), at + sample)
            else:
                kernel.store(result, at + offset)


@compiled
def over_shared(kernel: Kernel, formula: Formula) -> None:
    """A formula that all samples share, such as an update. Each task does `part` numbers.

    It also serves a batch of one. A formula with a reduction must then be a single task.
    """
    targets, sources = kernel.operands(len(formula.outputs)), kernel.operands(len(formula.inputs))
    size, part = kernel.arguments(2)
    inputs = zip(sources, formula.inputs, strict=True)
    scalars = {at: kernel.broadcast(at) for at, varies in inputs if varies is Varies.NOTHING}
    outputs = zip(targets, formula.outputs, strict=True)
    reduced = {at: _REDUCTIONS[op] for at, (_, op) in outputs if op in _REDUCTIONS}
    totals = {at: Cell(kernel.zeros() + first) for at, (first, _) in reduced.items()}

    def evaluate(offset: Register, mask: Any) -> None:
        values = [scalars.get(at) or kernel.load(at + offset, mask) for at in sources]
        for at, result in zip(targets, _evaluate(formula, values), strict=True):
            if at not in reduced:
                kernel.store(result, at + offset, mask)
                continue
            total = reduced[at][1](before := totals[at].get(), result)
            totals[at].set(total if mask is None else before.unless(mask, total))

    kernel.each_vector((size - part * kernel.task).at_most(part).at_least(0), evaluate)
    for at, (_, combine) in reduced.items():
        total, run = totals[at].get(), kernel.lanes
        while run := run // 2:
            swapped = kernel.shuffle(
                total.value, total.value, [i ^ run for i in range(kernel.lanes)]
            )
            total = combine(total, Register(kernel, swapped))
        kernel.store(Register(kernel, kernel.builder.extract_element(total.value, INT32(0))), at)


@compiled
def sum_samples(kernel: Kernel, width: int) -> None:
    target, source = kernel.operands(2)
    neurons, panels, panel_stride = kernel.arguments(3)
    with kernel.loop(0, neurons) as neuron:
        total = Cell(kernel.zeros())
        with kernel.loop(0, panels) as panel:
            row = source + panel * panel_stride + neuron * (width * BYTES)
            for column in range(0, width, kernel.lanes):
                total.set(total.get() + kernel.load(row + column * BYTES))
        kernel.store(kernel.add_lanes(total.get()), target + neuron * BYTES)
