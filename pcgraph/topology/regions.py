"""Slices of a group, and the rectangles of an edge that two slices mark out."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.topology import limits
from pcgraph.topology.deferred import Deferred
from pcgraph.topology.options import whole_number

Shape = tuple[int, ...]
Axis = int | tuple[int | None, int | None, int | None]  # an index, or start, stop and step
Region = tuple[Axis, ...]  # () is the whole group
_ALL = (None, None, None)


class Block(NamedTuple):
    """The pairs from a slice of an edge's source to a slice of its target."""

    source: Region = ()
    target: Region = ()


WHOLE = Block()


def region_of(index: Sequence[object], name: str, shape: Shape | None) -> Region:
    """Check a NumPy index against a group. Equal selections get equal regions."""
    if not index:
        return ()
    region = tuple(map(_axis, index))
    if shape is None or is_deferred(region):
        return _trimmed(region)
    described = f"'{name}' has shape {list(shape)}"
    if len(region) > len(shape):
        raise TopologyError(f"this slice has {len(region)} axes, but {described}")
    if prod(shape) > limits.SLICED_NEURONS:
        raise TopologyError(f"a sliced group has at most {limits.SLICED_NEURONS:,} neurons")
    for axis, length in zip(region, shape, strict=False):
        if isinstance(axis, int):
            inside = -length <= axis < length
        else:
            inside = all(abs(bound or 0) <= length for bound in axis[:2])
        if not inside:
            raise TopologyError(f"{name}{region_text(region)} is out of range: {described}")
    picked = ranges(region, shape)
    if not all(picked):
        raise TopologyError(f"{name}{region_text(region)} holds no neuron: {described}")
    return _trimmed(tuple(map(_simplest, picked, shape, strict=False)))


def _axis(item: object) -> Axis:
    if not isinstance(item, slice):
        return whole_number(item, "an index")
    start, stop, step = (
        None if bound is None else whole_number(bound, "a slice's bound")
        for bound in (item.start, item.stop, item.step)
    )
    if step == 0:
        raise TopologyError("a slice's step cannot be 0")
    return start, stop, step


def _simplest(picked: range, length: int) -> Axis:
    if picked == range(length):
        return _ALL
    if len(picked) == 1:
        return picked[0]
    stop = picked[-1] + (1 if picked.step > 0 else -1)
    return picked[0], stop if stop >= 0 else None, None if picked.step == 1 else picked.step


def _trimmed(region: Region) -> Region:
    while region and region[-1] == _ALL:
        region = region[:-1]
    return region


def is_deferred(region: Region) -> bool:
    return any(
        isinstance(bound, Deferred)
        for axis in region
        for bound in (axis if isinstance(axis, tuple) else (axis,))
    )


def _index(region: Region) -> tuple[slice, ...]:
    return tuple(
        slice(axis, axis + 1 or None) if isinstance(axis, int) else slice(*axis) for axis in region
    )


def ranges(region: Region, shape: Shape) -> list[range]:
    """The indices that a region picks along each axis."""
    picked = [range(length)[item] for item, length in zip(_index(region), shape, strict=False)]
    return picked + [range(length) for length in shape[len(region) :]]


def extent(region: Region, shape: Shape) -> Shape:
    return tuple(map(len, ranges(region, shape))) if region else shape


def neurons(region: Region, shape: Shape) -> np.ndarray:
    """The flat indices of a region's neurons, in the slice's own order."""
    axes = [np.arange(r.start, r.stop, r.step) for r in ranges(region, shape)]
    return np.ravel_multi_index(np.ix_(*axes), shape).ravel()


def overlap(first: Region, second: Region, shape: Shape) -> bool:
    return all(map(_meet, ranges(first, shape), ranges(second, shape), strict=False))


def _meet(a: range, b: range) -> bool:
    a, b = (r if r.step > 0 else r[::-1] for r in (a, b))
    if a[-1] < b[0] or b[-1] < a[0]:
        return False
    a, b = sorted((a, b), key=len)
    return a.step == b.step == 1 or any(index in b for index in a)


def region_text(region: Region) -> str:
    """As it is written after a group's name."""
    axes = [
        repr(axis)
        if isinstance(axis, int)
        else ":".join("" if b is None else repr(b) for b in (axis if axis[2] else axis[:2]))
        for axis in region
    ]
    return f"[{', '.join(axes)}]" if axes else ""
