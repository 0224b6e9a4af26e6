"""The value of `mask=`: a 0/1 matrix in a file, or embedded in the topology's own text."""

import base64
import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.topology import limits
from pcgraph.topology.mask_files import Entries, entries_of, read_mask

_EMBEDDED = re.compile(r"data:(\d{1,10})x(\d{1,10}):(.*)")


@dataclass(frozen=True)
class Mask:
    """`text` is a path, or `data:ROWSxCOLUMNS:...`. Nothing is read until `entries` is."""

    text: str

    @classmethod
    def of(cls, matrix: Any) -> "Mask":
        """Embed an array or a sparse matrix, as the compressed gaps between its entries."""
        entries = matrix if isinstance(matrix, Entries) else entries_of(matrix)
        height, width = entries.shape
        gaps = np.diff(entries.rows * width + entries.columns, prepend=-1).astype("<i8")
        planes = gaps.view(np.uint8).reshape(-1, 8).T  # the high bytes are all 0, and vanish
        packed = base64.b64encode(zlib.compress(planes.tobytes())).decode()
        return cls(f"data:{height}x{width}:{packed}")

    @property
    def embedded(self) -> bool:
        return self.text.startswith("data:")

    @cached_property
    def entries(self) -> Entries:
        return self._unpacked() if self.embedded else read_mask(Path(self.text))

    def _unpacked(self) -> Entries:
        damaged = TopologyError("this embedded mask is damaged")
        if not (match := _EMBEDDED.fullmatch(self.text)):
            raise damaged
        height, width = int(match[1]), int(match[2])
        stream = zlib.decompressobj()
        try:
            most = 8 * min(height * width, limits.MASK_CONNECTIONS) + 1
            planes = np.frombuffer(stream.decompress(base64.b64decode(match[3]), most), np.uint8)
            gaps = planes.reshape(8, -1).T.copy().view("<i8").ravel()
        except (ValueError, zlib.error):
            raise damaged from None
        if not stream.eof or (gaps < 1).any() or gaps.sum(dtype=float) > height * width:
            raise damaged
        return Entries((height, width), *np.divmod(gaps.cumsum() - 1, max(width, 1)))

    def window(
        self, shape: tuple[int, int], transpose: bool = False, offset: tuple[int, int] | None = None
    ) -> Entries:
        """The part that joins `shape[0]` sources to `shape[1]` targets."""
        entries = self.entries
        wanted = shape[::-1] if transpose else shape
        top, left = offset or (0, 0)
        height, width = entries.shape
        if entries.open_ended:
            fits = offset is not None or (height <= wanted[0] and width <= wanted[1])
        elif offset is None:
            fits = entries.shape == wanted
        else:
            fits = top + wanted[0] <= height and left + wanted[1] <= width
        if not fits:
            raise TopologyError(self._misfit(wanted, transpose, offset))
        band = slice(*np.searchsorted(entries.rows, [top, top + wanted[0]]))
        rows, columns = entries.rows[band] - top, entries.columns[band] - left
        inside = (columns >= 0) & (columns < wanted[1])
        rows, columns = rows[inside], columns[inside]
        return Entries(shape, columns, rows) if transpose else Entries(shape, rows, columns)

    def _misfit(
        self, wanted: tuple[int, int], transpose: bool, offset: tuple[int, int] | None
    ) -> str:
        height, width = self.entries.shape
        name = "the mask" if self.embedded else f"the mask {self.text}"
        order = "[target, source]" if transpose else "[source, target]"
        needs = f"{order} is {wanted[0]} x {wanted[1]}" + (
            f" from {list(offset)}" if offset else ""
        )
        if self.entries.open_ended:
            return (
                f"{name} lists neurons up to {height - 1} and {width - 1}, but {needs}; "
                "neurons are numbered from 0"
            )
        hint = f"; try transpose={str(not transpose).lower()}" * ((width, height) == wanted)
        return f"{name} is {height} x {width}, but {needs}{hint}"
