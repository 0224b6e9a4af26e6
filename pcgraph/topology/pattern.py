"""Which weights of one edge exist."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Pattern:
    """The connections of a [target, source] matrix.

    `keys` holds `target * sources + source` of each connection, ascending. It is None for the two
    patterns that need no list: every pair, and with `off_diagonal` every pair but i -> i.
    """

    shape: tuple[int, int]
    keys: np.ndarray | None = None
    off_diagonal: bool = False

    @property
    def count(self) -> int:
        targets, sources = self.shape
        return targets * (sources - self.off_diagonal) if self.keys is None else len(self.keys)

    @property
    def complete(self) -> bool:
        return self.count == self.shape[0] * self.shape[1]

    def csr(self) -> tuple[np.ndarray, np.ndarray]:
        """The row pointers and the sorted source indices, as int64."""
        targets, sources = self.shape
        keys = np.flatnonzero(self.dense()) if self.keys is None else self.keys
        return np.searchsorted(keys, np.arange(targets + 1) * sources), keys % sources

    def transposed(self) -> Pattern:
        targets, sources = self.shape
        keys = self.keys
        if keys is not None:
            keys = np.sort(keys % sources * targets + keys // sources)
        return Pattern((sources, targets), keys, self.off_diagonal)

    def dense(self) -> np.ndarray:
        matrix = np.full(self.shape, self.keys is None)
        if self.keys is not None:
            matrix.ravel()[self.keys] = True
        elif self.off_diagonal:
            np.fill_diagonal(matrix, False)
        return matrix
