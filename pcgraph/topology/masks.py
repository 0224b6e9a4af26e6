"""The value of `mask=`: a connection matrix in a file, or embedded in the topology's own text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.topology import limits
from pcgraph.topology.entries import Entries, Side, entries_of, size_of
from pcgraph.topology.mask_files import read_mask
from pcgraph.topology.names import Names, listed
from pcgraph.topology.packing import pack_numbers, unpack_numbers

OMITTED = "data:omitted"  # stands for an embedded mask in `to_pct(masks=False)`
_EMBEDDED = re.compile(r"data:(\d{1,10})x(\d{1,10}):([^:]*)(?::(.*))?")

Offset = tuple[int, int] | None


@dataclass(frozen=True, eq=False)
class Mask:
    """`source` is a path, `data:ROWSxCOLUMNS:GAPS[:WEIGHTS]`, or entries from memory.

    Reading and packing take time, so each waits until it is needed.
    """

    source: str | Entries

    @classmethod
    def of(cls, matrix: Any) -> Mask:
        """From an array or a sparse matrix. Names are left to the groups, which print them."""
        entries = matrix if isinstance(matrix, Entries) else entries_of(matrix)
        return cls(Entries(entries.shape, entries.rows, entries.columns, entries.weights))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mask) and (self.source is other.source or self.text == other.text)

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def embedded(self) -> bool:
        return not isinstance(self.source, str) or self.source.startswith("data:")

    @property
    def in_memory(self) -> bool:
        return self.embedded and self.source != OMITTED

    @cached_property
    def text(self) -> str:
        if isinstance(entries := self.source, str):
            return entries
        height, width = entries.shape
        gaps = np.diff(entries.rows * width + entries.columns, prepend=-1)
        weights = "" if (entries.weights == 1).all() else f":{pack_numbers(entries.weights, '<f8')}"
        return f"data:{height}x{width}:{pack_numbers(gaps, '<i8')}{weights}"

    @cached_property
    def unweighted(self) -> Mask:
        """The same connections, with no weights to lengthen the printed text."""
        if isinstance(self.source, Entries):
            return Mask(replace(self.source, weights=np.ones(len(self.source.rows), bool)))
        return self

    @cached_property
    def readings(self) -> list[Entries]:
        """What the file may mean, likeliest first: a small table can be a list or a matrix."""
        if isinstance(self.source, Entries):
            return [self.source]
        if self.source == OMITTED:
            raise TopologyError(
                "this text omits the mask; only its saved model has the connections"
            )
        return [_unpacked(self.source)] if self.embedded else read_mask(self.source)

    def window(
        self, source: Side, target: Side, transpose: bool = False, offset: Offset = None
    ) -> Entries:
        """The entries of an edge between these neurons, as [source, target]."""
        sides = (target, source) if transpose else (source, target)
        window = self.fitting(sides, transpose, offset).window(sides, offset)
        return window.transposed() if transpose else window

    def among(self, neurons: Side) -> Entries:
        """The reading whose rows and columns are both these neurons."""
        square = [entries for entries in self.readings if entries.names[0] == entries.names[1]]
        return self.fitting((neurons, neurons), readings=square)

    def fitting(
        self,
        sides: tuple[Side, Side],
        transpose: bool = False,
        offset: Offset = None,
        readings: list[Entries] | None = None,
    ) -> Entries:
        """The reading that fits these rows and columns."""
        readings = readings or self.readings
        fitting = [
            r for r in readings if r.fits(0, sides[0], offset) and r.fits(1, sides[1], offset)
        ]
        if not fitting:
            raise TopologyError(self._misfit(readings[0], sides, transpose, offset))
        if offset or len(fitting) == 1:
            return fitting[0]
        names_found = [_names_found(entries, sides) for entries in fitting]
        if any(names_found):
            return fitting[np.argmax(names_found)]
        if len({Mask.of(entries.window(sides)) for entries in fitting}) > 1:
            raise TopologyError(
                f"the mask {self.source} fits both as an edge list and as a matrix; head a list "
                "with source and target, or label a matrix's rows and columns"
            )
        return fitting[0]

    def _misfit(
        self, entries: Entries, sides: tuple[Side, Side], transpose: bool, offset: Offset
    ) -> str:
        mask = "the mask" if self.embedded else f"the mask {self.source}"
        for axis, side in enumerate(sides):
            by_name = not offset and entries.find(axis, side) is not None
            if by_name and not isinstance(side, int) and not entries.fits(axis, side, None):
                return f"{mask} has none of the neurons {listed(side)}"
        (height, width), wanted = entries.shape, tuple(map(size_of, sides))
        order = "[target, source]" if transpose else "[source, target]"
        needs = f"{order} is {wanted[0]} x {wanted[1]}" + (
            f" from {list(offset)}" if offset else ""
        )
        if entries.open_ended:
            return (
                f"{mask} lists neurons up to {height - 1} and {width - 1}, but {needs}; "
                "neurons are numbered from 0"
            )
        hint = f"; try transpose={str(not transpose).lower()}" * ((width, height) == wanted)
        if entries.names[0]:
            hint += f"; its neurons are {listed(entries.names[0])}, and names= can pick from them"
        elif entries.names[1]:
            hint += "; if it is an edge list, head two of its columns source and target"
        return f"{mask} is {height} x {width}, but {needs}{hint}"


def available_names(masks: Iterable[Mask]) -> Names:
    """The neurons that these masks name, in the files' order, or else those that they number."""
    readings = [mask.readings[0] for mask in masks]
    names = [name for entries in readings for axis in entries.names for name in axis]
    for entries in readings if not names else ():
        if entries.open_ended:
            names += map(str, np.union1d(entries.rows, entries.columns))
        elif entries.numbered:
            names += map(str, range(entries.shape[0]))
    return tuple(dict.fromkeys(names))


def known_names(masks: Iterable[Mask]) -> set[str]:
    """Every name that a group on these masks may have."""
    named = [mask.readings for mask in masks if any(mask.readings[0].names)]
    return {name for readings in named for r in readings for axis in r.names for name in axis}


def _names_found(entries: Entries, sides: tuple[Side, Side]) -> int:
    found = (entries.find(axis, side) for axis, side in enumerate(sides))
    return sum(int((places >= 0).sum()) for places in found if places is not None)


def _unpacked(text: str) -> Entries:
    damaged = TopologyError("this embedded mask is damaged")
    if not (match := _EMBEDDED.fullmatch(text)):
        raise damaged
    height, width = int(match[1]), int(match[2])
    try:
        gaps = unpack_numbers(match[3], "<i8", min(height * width, limits.MASK_CONNECTIONS))
        weights = unpack_numbers(match[4], "<f8", len(gaps)) if match[4] else gaps > 0
    except ValueError:
        raise damaged from None
    if len(weights) != len(gaps) or (gaps < 1).any() or gaps.sum(dtype=float) > height * width:
        raise damaged
    rows, columns = np.divmod(gaps.cumsum() - 1, max(width, 1))
    return Entries((height, width), rows, columns, weights)
