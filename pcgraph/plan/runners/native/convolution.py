"""Convolutions as matrix products, a tile of the image at a time so that it stays in the cache.

For each tile, `mix` gathers a patch of the fine image into slots, the filters multiply them, and
`mix` writes the results to the coarse image. The transpose takes the same way backwards.

Usually a tile is one coarse place, and the slots are the places under the kernel. A kernel of
3 x 3 uses Winograd's F(2, 3) (Lavin and Gray 2016): 16 products for four places, in place of 36.
"""

from collections.abc import Callable
from functools import cache, partial
from math import prod
from typing import Literal, NamedTuple

import numpy as np
import torch

from pcgraph.plan import ops
from pcgraph.plan.images import Pooling, Shape, Sliding
from pcgraph.plan.nodes import Node
from pcgraph.plan.runners.native import dense, images
from pcgraph.plan.runners.native.assembler import BYTES
from pcgraph.plan.runners.native.buffers import Buffer, Buffers
from pcgraph.plan.runners.native.calls import Calls, by_panel
from pcgraph.plan.runners.native.tape import Operand

# Along one axis: the slots from four fine places, from the kernel, and from two coarse places.
_WINOGRAD_FINE = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
_WINOGRAD_KERNEL = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
_WINOGRAD_COARSE = np.array([[1, 0], [1, 1], [1, -1], [0, -1]])
# With fewer channels, Winograd's sums cost more than the products that they save.
_FEWEST_CHANNELS = 8
# `mix` has a line of code for each place of a patch.
_LARGEST_PATCH = 128
# How many multiplications take as long as mixing a number, and as giving it another layout.
_MIX_COST, _REORDER_COST = 10, 100


class _Side(NamedTuple):
    """How the tiles see one of the two images."""

    shape: Shape
    matrices: list[np.ndarray]  # for each axis, [slot, place of the patch]
    step: Shape  # from one tile's patch to the next
    padding: Shape = (0, 0)

    @property
    def patch(self) -> tuple[int, int]:
        return self.matrices[0].shape[1], self.matrices[1].shape[1]

    @property
    def rows(self) -> int:
        """Of all slots together."""
        return prod(map(len, self.matrices)) * self.shape[2]


class _Tiling(NamedTuple):
    fine: _Side
    coarse: _Side
    # [product, place of the kernel], or None if there is one product, by the weight as it is.
    kernel: torch.Tensor | None

    @property
    def products(self) -> int:
        return 1 if self.kernel is None else len(self.kernel)

    @property
    def grid(self) -> list[int]:
        axes = zip(self.coarse.shape, self.coarse.step, strict=False)
        return [-(-length // step) for length, step in axes]


@cache
def _tiling(how: Sliding) -> _Tiling:
    wide = min(how.fine[2], how.coarse[2]) >= _FEWEST_CHANNELS and min(how.coarse[:2]) > 1
    if wide and (how.kernel, how.stride, how.average) == ((3, 3), (1, 1), (1, 1)):
        kernel = torch.from_numpy(np.kron(_WINOGRAD_KERNEL, _WINOGRAD_KERNEL)).float()
        fine = _Side(how.fine, [_WINOGRAD_FINE] * 2, (2, 2), how.padding)
        return _Tiling(fine, _Side(how.coarse, [_WINOGRAD_COARSE] * 2, (2, 2)), kernel)
    # A mean of convolutions is the convolution of a mean, which takes fewer products.
    means = [
        np.mean([np.eye(kernel, kernel + (count - 1) * by, n * by) for n in range(count)], axis=0)
        for kernel, by, count in zip(how.kernel, how.stride, how.average, strict=True)
    ]
    step = how.stride[0] * how.average[0], how.stride[1] * how.average[1]
    fine = _Side(how.fine, means, step, how.padding)
    return _Tiling(fine, _Side(how.coarse, [np.eye(1)] * 2, (1, 1)), None)


def left_to_torch(nodes: list[Node], buffers: Buffers, threads: int) -> set[Node]:
    """All operations on images if panels would be slower, and else only those too large for them.

    A thread takes whole panels, so a small batch leaves lanes or threads idle.
    """
    own = {node for node in nodes if node.op in FORMS}
    if buffers.width == 1:
        return own
    capacity = -(-buffers.panels // threads) * threads * buffers.width
    gain = sum(
        buffers.batch * _cost_in_torch(node.detail) - capacity * _cost_in_panels(node.detail)
        for node in own
        if node.op in (ops.CONVOLVE, ops.CORRELATE)
    )
    gain -= sum(filters_size(node) * _REORDER_COST for node in own if node.op is ops.FILTERS)
    return {node for node in own if gain < 0 or prod(_patch(node.detail)) > _LARGEST_PATCH}


def _patch(how: Sliding | Pooling) -> Shape:
    return _tiling(how).fine.patch if isinstance(how, Sliding) else how.window


def _cost_in_panels(how: Sliding) -> int:
    fine, coarse, _ = tiling = _tiling(how)
    return prod(tiling.grid) * (fine.rows * how.coarse[2] + (fine.rows + coarse.rows) * _MIX_COST)


def _cost_in_torch(how: Sliding) -> int:
    """Unlike `mix`, it skips the padding. But its images must be moved out of panels and back."""
    products = how.fine[2] * how.coarse[2]
    for axis, length in enumerate(how.fine[:2]):
        starts = np.arange(how.coarse[axis] * how.average[axis]) * how.stride[axis]
        spans = starts[:, None] + [0, how.kernel[axis]] - how.padding[axis]
        products *= int(np.diff(spans.clip(0, length)).sum())
    return products + sum(how.sizes) * _REORDER_COST


class _Tiles:
    """The calls that are made for each tile. An operand's stride is from panel to panel."""

    def __init__(self, calls: Calls, how: Sliding) -> None:
        self._calls, self._tiling = calls, _tiling(how)
        self._words: list[tuple[int, int]] = []  # for the first panel, and the stride
        self._count = 0
        self._writes: list[Operand] = []
        self._reads: list[Operand] = []

    def add(self, code: int, target: Operand, sources: list[Operand], rest: list[int]) -> None:
        words = []
        for buffer, offset, stride, _ in (target, *sources):
            assert buffer is not None
            words += [(buffer.tensor.data_ptr() + offset, stride), (0, 0)]
        words += [(word, 0) for word in rest]
        self._words += [(code, 0), (8 * (len(words) + 2), 0), *words]
        self._count += 1
        self._writes.append(target)
        self._reads += sources

    def slots(self, side: _Side) -> Buffer:
        return self._calls.buffers.workspace(str(side is self._tiling.fine), side.rows)

    def mix(self, side: _Side, image: Buffer, does: Literal["read", "write", "add"]) -> None:
        calls, matrix = self._calls, np.kron(*side.matrices).astype(float)
        factors = tuple(map(tuple, (matrix if does == "read" else matrix.T).tolist()))
        code = images.mix(calls.lanes, factors, side.patch, does)
        # What is read beyond the border stays zero, and what is written there is never read.
        outside = calls.buffers.workspace("zeros" if does == "read" else "unread", side.shape[2])
        rest = [*side.shape[:2], self._tiling.grid[1], *side.step, *side.padding]
        operands = [by_panel(self.slots(side)), by_panel(outside)]
        self.add(code, by_panel(image), operands, [*rest, side.shape[2] * calls.row])

    def close(self) -> None:
        header = [(prod(self._tiling.grid), 0), (self._count, 0)]
        first, strides = np.array(header + self._words, np.int64).T
        lists = torch.from_numpy(first + strides * np.arange(self._calls.panels)[:, None])
        own = Operand(Buffer(lists), 0, lists.stride(0) * 8)
        code = images.for_each_tile(self._calls.lanes)
        self._calls.tape.add(code, self._calls.panels, [own, *self._writes], self._reads, [])


def _is_paired(calls: Calls, how: Sliding) -> bool:
    """Two bfloat16 share a word, so the sums need an even number of terms."""
    channels = (how.coarse if how.transposed else how.fine)[2]
    return how.rounded and calls.processor.has_bfloat16 and channels % 2 == 0


def filters_size(node: Node) -> int:
    kernel = _tiling(node.detail).kernel
    return node.size if kernel is None else node.size // kernel.shape[1] * len(kernel)


def filters(calls: Calls, node: Node, target: Buffer, weight: Buffer) -> None:
    """A matrix `[result, term]` for each product."""
    how, kernel = node.detail, _tiling(node.detail).kernel
    places = 1 if kernel is None else kernel.shape[1]
    matrices = weight.tensor.view(how.coarse[2], places, -1).transpose(0, 1)
    matrices = matrices.mT if how.transposed else matrices
    words = target.tensor.view(torch.bfloat16) if _is_paired(calls, how) else target.tensor
    result = words[: filters_size(node)].view(-1, *matrices.shape[1:])
    calls.tape.interrupt(
        lambda: result.copy_(matrices if kernel is None else torch.tensordot(kernel, matrices, 1))
    )


def convolve(
    calls: Calls, node: Node, target: Buffer, filters: Buffer, x: Buffer, _: Buffer
) -> None:
    how, tiling, tiles = node.detail, _tiling(node.detail), _Tiles(calls, node.detail)
    source, result = (tiling.coarse, tiling.fine) if how.transposed else tiling[:2]
    rows, depth, row = result.rows // tiling.products, source.rows // tiling.products, calls.row
    tiles.mix(source, x, "read")
    slots, paired = tiles.slots(source), _is_paired(calls, how)
    if paired:
        pairs, depth = calls.buffers.workspace("pairs", source.rows // 2), depth // 2
        shape = [source.rows, source.rows, 0, calls.width, row, row]
        tiles.add(dense.pair(calls.lanes, 0), by_panel(pairs), [by_panel(slots)], shape)
        slots = pairs
    code = dense.multiply(calls.lanes, calls.width, paired=paired, ragged=False)
    stride, height = depth * BYTES, dense.tile_rows(calls.lanes, calls.width)
    shape = [rows, rows, 0, calls.width, 1, depth, 0, row, stride, BYTES, 0, row]
    for n in range(tiling.products):
        factors = [Operand(filters, n * rows * stride), by_panel(slots, n * depth * row)]
        product = by_panel(tiles.slots(result), n * rows * row)
        tiles.add(code, product, factors, [*shape, height * stride, height * BYTES])
    if how.transposed:  # whose patches overlap
        calls.tape.interrupt(target.tensor.zero_)
    tiles.mix(result, target, "add" if how.transposed else "write")
    tiles.close()


def correlate(calls: Calls, node: Node, target: Buffer, coarse: Buffer, fine: Buffer) -> None:
    """Each panel sums the outer products of its slots. PyTorch then adds up the panels."""
    how, tiling, tiles = node.detail, _tiling(node.detail), _Tiles(calls, node.detail)
    width, row, total = calls.width, calls.row, tiling.fine.rows
    rows, columns = how.coarse[2], total // tiling.products
    tiles.mix(tiling.coarse, coarse, "read")
    tiles.mix(tiling.fine, fine, "read")
    stride = (-(-total // 16) | 1) * 16  # an odd number of cache lines, as in a stack
    stack = calls.buffers.workspace("stack", stride)
    shape = [total, width, 0, total - 1, row, stride * BYTES]
    tiles.add(
        dense.transpose(calls.lanes), by_panel(stack), [by_panel(tiles.slots(tiling.fine))], shape
    )
    sums = calls.buffers.workspace("sums", -(-rows * total // width))
    strip = calls.lanes if columns <= 2 * calls.lanes else calls.processor.widest_panel
    code = dense.multiply(calls.lanes, strip, paired=False, ragged=columns % strip > 0)
    shape = [rows, rows, 0, columns, 1, width, 1, columns * BYTES, row, BYTES, 0, stride * BYTES]
    for n in range(tiling.products):
        left = by_panel(tiles.slots(tiling.coarse), n * rows * row)
        factors = [left, by_panel(stack, n * columns * BYTES)]
        tiles.add(code, by_panel(sums, n * rows * columns * BYTES), factors, [*shape, 0, 0])
    calls.tape.interrupt(sums.tensor.zero_)
    tiles.close()

    def add_up() -> None:
        matrices = sums.tensor[:, : rows * total].sum(0).view(-1, rows, columns)
        if tiling.kernel is not None:
            matrices = torch.tensordot(tiling.kernel.T, matrices, 1)
        target.tensor.view(rows, -1, columns).copy_(matrices.transpose(0, 1))

    calls.tape.interrupt(add_up)


def _pool(
    does: Literal["winners", "pick", "spread"],
    calls: Calls,
    node: Node,
    target: Buffer,
    *sources: Buffer,
) -> None:
    how = node.detail
    if does == "spread" and prod(how.coarse) * prod(how.window) < node.size:
        calls.tape.interrupt(target.tensor.zero_)  # no window covers the last rows or columns
    shape = [*how.coarse[:2], how.fine[1], how.fine[2] * calls.row]
    code = images.pool(calls.lanes, how.window, does)
    calls.tape.add(code, calls.panels, [by_panel(target)], map(by_panel, sources), shape)


FORMS: dict[ops.Op, Callable[..., None]] = {
    ops.FILTERS: filters,
    ops.CONVOLVE: convolve,
    ops.CORRELATE: correlate,
    ops.WINNERS: partial(_pool, "winners"),
    ops.PICK: partial(_pool, "pick"),
    ops.SPREAD: partial(_pool, "spread"),
}
