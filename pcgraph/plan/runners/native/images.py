"""Kernels for images. In a panel, each place of an image is a block of `[channel, sample]`."""

from itertools import product
from typing import Literal

from pcgraph.plan.runners.native.assembler import BYTES, FLOAT, VOID, WORD, Cell, Kernel, Register
from pcgraph.plan.runners.native.compiler import compiled

Matrix = tuple[tuple[float, ...], ...]


@compiled
def for_each_tile(kernel: Kernel) -> None:
    """Make some calls once for each tile, which they get as their task. Each task does one panel.

    Its list has the number of tiles and its own length, then each call: code, length, arguments.
    """
    [calls] = kernel.operands(1)
    tiles, length = kernel.load_as(WORD, calls), kernel.load_as(WORD, calls + 8)
    with kernel.loop(0, tiles) as tile:
        at = Cell(calls + 16)
        with kernel.loop(0, length):
            call = at.get()
            kernel.call_at(kernel.load_as(WORD, call), VOID, (call + 16).value, tile.value)
            at.set(call + kernel.load_as(WORD, call + 8))


@compiled
def mix(
    kernel: Kernel, matrix: Matrix, patch: tuple[int, int], does: Literal["read", "write", "add"]
) -> None:
    """`slots = matrix @ patch` to read a tile's patch of an image, or `patch = matrix @ slots`.

    Each entry of either is a block. The places beyond the image's border are all at `outside`.
    """
    image, slots, outside = kernel.operands(3)
    height, width, across, down_by, across_by, above, before, block = kernel.arguments(8)
    top = kernel.task / across * down_by - above
    left = (kernel.task - kernel.task / across * across) * across_by - before
    places = []
    for i, j in product(*map(range, patch)):
        place = image + ((top + i) * width + left + j) * block
        for at, length in ((top + i, height), (left + j, width)):
            place = place.unless(at < 0, outside).unless(length < at + 1, outside)
        places.append(place)
    rows = [slots + block * n for n in range(len(matrix if does == "read" else matrix[0]))]
    targets, sources = (rows, places) if does == "read" else (places, rows)
    with kernel.loop(0, block, kernel.lanes * BYTES) as offset:
        loaded: dict[int, Register] = {}
        for target, factors in zip(targets, matrix, strict=True):
            terms = [kernel.load(target + offset)] if does == "add" else []
            for n, factor in enumerate(factors):
                if factor:
                    loaded[n] = loaded.get(n) or kernel.load(sources[n] + offset)
                    terms.append(loaded[n] * factor)
            kernel.store(sum(terms[1:], terms[0]), target + offset)


@compiled
def pool(
    kernel: Kernel, window: tuple[int, int], does: Literal["winners", "pick", "spread"]
) -> None:
    """One of the operations of max pooling. Each task does one panel."""
    target, source, *winners = kernel.operands(2 if does == "winners" else 3)
    rows, columns, width, block = kernel.arguments(4)
    steps = [width * i + j for i, j in product(*map(range, window))]
    with kernel.loop(0, rows) as row, kernel.loop(0, columns) as column:
        places = [row * window[0] * width + column * window[1] + step for step in steps]
        numbers = (kernel.builder.sitofp(place.value, FLOAT) for place in places)
        names = [Register(kernel, kernel._splat(number)) for number in numbers]
        with kernel.loop(0, block, kernel.lanes * BYTES) as offset:
            coarse = (row * columns + column) * block + offset
            fine = [place * block + offset for place in places]
            if does == "winners":
                best, winner = kernel.load(source + fine[0]), names[0]
                for at, name in zip(fine[1:], names[1:], strict=True):
                    value = kernel.load(source + at)
                    best, winner = best.at_least(value), winner.unless(best < value, name)
                kernel.store(winner, target + coarse)
            elif does == "pick":
                winner, picked = kernel.load(winners[0] + coarse), kernel.load(source + fine[0])
                for at, name in zip(fine[1:], names[1:], strict=True):
                    picked = picked.unless(name - 0.5 < winner, kernel.load(source + at))
                kernel.store(picked, target + coarse)
            else:
                winner, value = kernel.load(winners[0] + coarse), kernel.load(source + coarse)
                for at, name in zip(fine, names, strict=True):
                    wins = kernel.intrinsic("fabs", winner - name) < 0.5
                    kernel.store(kernel.zeros().unless(wins, value), target + at)
