"""Products, layer norm and attention on the rows of a sequence. Threads share out each panel.

A vector holds one number of several samples, so attention needs no shuffle and no sum of lanes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

from pcgraph.plan import ops
from pcgraph.plan.nodes import Node
from pcgraph.plan.runners.native import dense, elementwise
from pcgraph.plan.runners.native.assembler import BYTES, Cell, Kernel, Register
from pcgraph.plan.runners.native.buffers import Buffer, Buffers
from pcgraph.plan.runners.native.calls import Calls, in_panel
from pcgraph.plan.runners.native.compiler import compiled
from pcgraph.plan.runners.native.tape import Operand
from pcgraph.plan.runners.processor import VECTORS
from pcgraph.plan.sequences import EPSILON

_QUERIES = 8  # at a time, so that their scores stay in the cache
_TERMS = 256  # of an outer product at a time, for the same reason


def left_to_torch(nodes: list[Node], buffers: Buffers) -> set[Node]:
    """A few samples would leave most lanes idle."""
    few = 4 * buffers.batch <= max(buffers.width, 4)
    return {node for node in nodes if node.op in FORMS and few}


def row_product(calls: Calls, node: Node, target: Buffer, weight: Buffer, x: Buffer) -> None:
    positions, shape, transposed = node.detail
    rows, depth, row, stride = shape[transposed], shape[not transposed], calls.row, shape[1] * BYTES
    code = dense.multiply(calls.lanes, calls.width, paired=False, ragged=False)
    steps = (BYTES, stride) if transposed else (stride, BYTES)
    rest = [rows, rows, 0, calls.width, 1, depth, 0, row, *steps, 0, row, 0, 0]
    for panel in range(calls.panels):
        factors = [Operand(weight), in_panel(x, panel, 0, depth * row)]
        calls.tape.add(code, positions, [in_panel(target, panel, 0, rows * row)], factors, rest)


def row_outer(calls: Calls, node: Node, target: Buffer, left: Buffer, right: Buffer) -> None:
    """Each position of each panel is one run of a long sum."""
    positions, (rows, columns), _ = node.detail
    width, row, stride = calls.width, calls.row, -(-columns // 16) | 1  # in cache lines, as a stack
    stack, runs = calls.buffers.workspace("rows", positions * stride * 16), max(_TERMS // width, 1)
    tasks, part = calls.split(rows, 1)
    strip = calls.lanes if columns <= 2 * calls.lanes else calls.processor.widest_panel
    code = dense.multiply(calls.lanes, strip, paired=False, ragged=columns % strip > 0)
    for panel in range(calls.panels):
        operands = (
            [in_panel(stack, 0, 0, width * stride * 64)],
            [in_panel(right, panel, 0, columns * row)],
        )
        shape = [columns, width, 0, columns - 1, row, stride * 64]
        calls.tape.add(dense.transpose(calls.lanes), positions, *operands, shape)
        for first in range(0, positions, runs):
            a = in_panel(left, panel, first * rows * row, part * row)._replace(contained=False)
            factors = [a, in_panel(stack, 0, first * width * stride * 64)]
            sums = [min(runs, positions - first), width, panel + first]
            strides = [columns * BYTES, row, BYTES, rows * row, stride * 64, 0, 0]
            c = Operand(target, 0, part * columns * BYTES)
            calls.tape.add(code, tasks, [c], factors, [rows, part, part, columns, *sums, *strides])


@contextmanager
def _columns(kernel: Kernel, row: Register, addresses: list[Register]) -> Iterator[list[Register]]:
    """A loop over the vectors that make up the width of a panel."""
    with kernel.loop(0, row, kernel.lanes * BYTES) as column:
        yield [address + column for address in addresses]


def _sum(
    kernel: Kernel, end: Register, step: Register | int, term: Callable[[Register], Register]
) -> Register:
    total = Cell(kernel.zeros())
    with kernel.loop(0, end, step) as at:
        total.set(term(at) + total.get())
    return total.get()


@compiled
def _normalise(kernel: Kernel, channels: int, *, back: bool) -> None:
    """Each task does one position."""
    operands, [row] = kernel.operands(3 if back else 2), kernel.arguments(1)
    load, end = kernel.load, row * channels

    def mean(term: Callable[[Register], Register]) -> Register:
        return _sum(kernel, end, row, term) * (1 / channels)

    with _columns(kernel, row, operands) as (target, x, *by_result):
        centre = mean(lambda at: load(x + at))
        variance = mean(lambda at: (load(x + at) - centre) * (load(x + at) - centre))
        scale = 1.0 / kernel.intrinsic("sqrt", variance + EPSILON)

        def y(at: Register) -> Register:
            return (load(x + at) - centre) * scale

        if back:
            common = mean(lambda at: load(by_result[0] + at))
            along_y = mean(lambda at: load(by_result[0] + at) * y(at))
        with kernel.loop(0, end, row) as at:
            result = (load(by_result[0] + at) - common - y(at) * along_y) * scale if back else y(at)
            kernel.store(result, target + at)


def normalise(calls: Calls, node: Node, *buffers: Buffer) -> None:
    code = _normalise(calls.lanes, node.detail, back=node.op is ops.NORMALISE_BACK)
    for panel in range(calls.panels):
        target, *sources = (in_panel(each, panel, 0, node.detail * calls.row) for each in buffers)
        calls.tape.add(code, node.size // node.detail, [target], sources, [calls.row])


class _Matrix(NamedTuple):
    """Each entry is a vector, with a lane for each sample."""

    start: Register
    down: Register
    across: Register

    @property
    def T(self) -> _Matrix:
        return _Matrix(self.start, self.across, self.down)

    def below(self, rows: Register) -> _Matrix:
        return self._replace(start=self.start + rows * self.down)


def _multiply(c: _Matrix, a: _Matrix, b: _Matrix, *sizes: Register, add: bool = False) -> None:
    """`c (+)= a @ b`, a tile at a time. Past the end, the last row or column is done again."""
    kernel, (rows, columns, depth) = c.start.kernel, sizes
    height = VECTORS[kernel.lanes].registers // 8
    with kernel.loop(0, columns, 4) as left, kernel.loop(0, rows, height) as top:
        ys = [(top + i).at_most(rows - 1) for i in range(height)]
        xs = [(left + j).at_most(columns - 1) for j in range(4)]
        targets = [c.start + y * c.down + x * c.across for y, x in product(ys, xs)]
        totals = [Cell(kernel.load(at) if add else kernel.zeros()) for at in targets]
        with kernel.loop(0, depth) as k:
            lefts = [kernel.load(a.start + y * a.down + k * a.across) for y in ys]
            rights = [kernel.load(b.start + x * b.across + k * b.down) for x in xs]
            for total, (first, second) in zip(totals, product(lefts, rights), strict=True):
                total.set(first * second + total.get())
        for at, total in zip(targets, totals, strict=True):
            kernel.store(total.get(), at)


def _softmax(scores: Register, seen: Register, end: Register, scale: float) -> None:
    """In place, over the first `seen` bytes. From there to `end`, the weights are 0."""
    kernel, step = scores.kernel, scores.kernel.lanes * BYTES
    highest = Cell(kernel.load(scores))
    with kernel.loop(0, seen, step) as at:
        highest.set(highest.get().at_least(kernel.load(scores + at)))

    def weight(at: Register) -> Register:
        result = elementwise.exp((kernel.load(scores + at) - highest.get()) * scale)
        kernel.store(result, scores + at)
        return result

    share = 1.0 / _sum(kernel, seen, step, weight)
    with kernel.loop(0, end, step) as at:
        kernel.store(
            kernel.zeros().unless(at < seen, kernel.load(scores + at) * share), scores + at
        )


@compiled
def _attend(kernel: Kernel, head_depth: int, *, causal: bool, back: bool) -> None:
    """Each task does one head. The way back works the weights out again, so none are kept."""
    target, scratch, *sources = kernel.operands(4 if back else 3)
    positions, row, part = kernel.arguments(3)  # `part` is from a query to its key
    step, depth, scale = kernel.lanes * BYTES, kernel.word(head_depth), head_depth**-0.5
    weights = _Matrix(scratch, (positions + 1) * step, kernel.word(step))
    by_scores = weights.below(kernel.word(_QUERIES))
    with _columns(kernel, row, [target, *sources]) as (result, x, *by_read):
        q, k, v = (_Matrix(x + part * n, part * 3, row) for n in range(3))
        by_q, by_k, by_v = (_Matrix(result + part * n, part * 3, row) for n in range(3))
        if back:
            with kernel.loop(0, positions) as position, kernel.loop(0, depth * row, row) as at:
                for matrix in (by_k, by_v):
                    kernel.store(kernel.zeros(), matrix.below(position).start + at)
        with kernel.loop(0, positions, _QUERIES) as top:
            count = (positions - top).at_most(_QUERIES)
            keys = top + count if causal else positions
            _multiply(weights, q.below(top), k.T, count, keys, depth)
            with kernel.loop(0, count) as i:
                seen = top + i + 1 if causal else keys
                _softmax(weights.below(i).start, seen * step, keys * step, scale)
            read = _Matrix(by_read[0] if back else result, part, row).below(top)
            if not back:
                return _multiply(read, weights, v, count, depth, keys)
            _multiply(by_scores, read, v.T, count, keys, depth)
            with kernel.loop(0, count) as i:
                _softmax_back(by_scores.below(i).start, weights.below(i).start, keys * step, scale)
            _multiply(by_q.below(top), by_scores, k, count, depth, keys)
            _multiply(by_k, by_scores.T, q.below(top), keys, depth, count, add=True)
            _multiply(by_v, weights.T, read, keys, depth, count, add=True)
    return None


def _softmax_back(by: Register, weights: Register, end: Register, scale: float) -> None:
    """In place: from the derivative by the weights to that by the scores."""
    kernel, step = by.kernel, by.kernel.lanes * BYTES
    mean = _sum(kernel, end, step, lambda at: kernel.load(by + at) * kernel.load(weights + at))
    with kernel.loop(0, end, step) as at:
        kernel.store((kernel.load(by + at) - mean) * kernel.load(weights + at) * scale, by + at)


def attend(calls: Calls, node: Node, *buffers: Buffer) -> None:
    positions, heads, depth, causal = node.detail
    code = _attend(calls.lanes, depth, causal=causal, back=node.op is ops.ATTEND_BACK)
    scores = 2 * _QUERIES * (positions + 1)
    scratch = in_panel(calls.buffers.workspace("scores", heads * scores), 0, 0, scores * calls.row)
    for panel in range(calls.panels):
        own = (in_panel(each, panel, 0, depth * calls.row) for each in buffers)
        target, *sources = (each._replace(contained=False) for each in own)
        rest = [positions, calls.row, heads * depth * calls.row]
        calls.tape.add(code, heads, [target, scratch], sources, rest)


FORMS: dict[ops.Op, Callable[..., None]] = {
    ops.ROW_PRODUCT: row_product,
    ops.ROW_OUTER: row_outer,
    ops.NORMALISE: normalise,
    ops.NORMALISE_BACK: normalise,
    ops.ATTEND: attend,
    ops.ATTEND_BACK: attend,
}
