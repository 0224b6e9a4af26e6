"""Work out an edge's connections from its options and slices, in time linear in their number."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod

import numpy as np

from pcgraph.errors import TopologyError
from pcgraph.topology.convolution import Convolution
from pcgraph.topology.entries import Entries, spanned
from pcgraph.topology.parts import Edge, Group
from pcgraph.topology.pattern import Pattern
from pcgraph.topology.regions import Block, Region, Shape, extent, neurons

Pairs = tuple[np.ndarray, np.ndarray]  # targets, sources
_SPATIAL_AXES = 2


class Connectivity:
    """The connections of one edge between groups of known shapes."""

    def __init__(self, edge: Edge, source: Group, target: Group) -> None:
        self.edge, self._groups = edge, (source, target)
        self.source, self.target = source.known_shape, target.known_shape
        self.shape = target.size, source.size
        # The connections of a user's own edge are unknown, so it counts as all-to-all.
        patterned = edge.connect in ("one_to_one", "local", "conv") or edge.is_built_in_module
        self.all_to_all = not patterned and edge.mask is None

    def expected_count(self) -> float:
        """Exact unless a density is below 1."""
        edge, (targets, sources) = self.edge, self.shape
        if not edge.sliced and edge.mask is None:
            possible = targets * sources if self.all_to_all else targets
            if edge.connect == "local" or edge.is_built_in_module:
                possible = _window_count(*_windows(edge, self.source, self.target))
            if edge.connect == "conv":
                conv = Convolution.of(edge, self.source, self.target)
                possible = _window_count(conv.fine, conv.coarse, conv.windows())
            return (possible - targets * edge.skips_diagonal) * edge.density
        grid = self._grid
        if not self.all_to_all:
            return float(grid.density_at(self._candidates()).sum())
        total = np.bincount(grid.target) @ grid.density @ np.bincount(grid.source)
        if edge.skips_diagonal:
            total -= grid.density[grid.target, grid.source].sum()
        return float(total)

    def pattern(self, seed: int) -> Pattern:
        edge, sources = self.edge, self.shape[1]
        if self.all_to_all and not edge.sliced:
            if edge.density == 1:
                return Pattern(self.shape, off_diagonal=edge.skips_diagonal)
            keys = _sample(prod(self.shape), edge.density, self._random(seed))
            return Pattern(self.shape, self._without_loops(keys))
        if self.all_to_all:
            keys = self._without_loops(np.concatenate([np.empty(0, int), *self._carved(seed)]))
        else:
            pairs = self._candidates()
            keys = pairs[0] * sources + pairs[1]
            keys = keys[self._random(seed).random(len(keys)) < self._grid.density_at(pairs)]
        keys.sort()
        return Pattern(self.shape, keys)

    def mask_weights(self, pattern: Pattern) -> np.ndarray:
        windows = [(block, self.window(block)) for block in self.edge.blocks]
        placed = [self._placed(block, (w.columns, w.rows)) for block, w in windows]
        keys = np.concatenate([targets * self.shape[1] + sources for targets, sources in placed])
        order = np.argsort(keys)
        weights = np.concatenate([window.weights for _, window in windows], dtype=float)
        weights = weights[order[np.searchsorted(keys[order], np.asarray(pattern.keys))]]
        if not np.isfinite(weights).all():
            raise TopologyError(f"the mask of {self.edge.name} holds an infinite weight")
        return weights

    def window(self, block: Block) -> Entries:
        """The part of the edge's mask that one of its blocks uses."""
        assert self.edge.mask is not None
        source, target = map(Group.side, self._groups, block, strict=False)
        return self.edge.mask.window(source, target, self.edge.transpose, self.edge.offset)

    def _random(self, seed: int, layer: int = 0) -> np.random.Generator:
        digest = hashlib.sha256(f"{seed} {self.edge.name} {layer}".encode()).digest()
        return np.random.default_rng(int.from_bytes(digest))

    def _without_loops(self, keys: np.ndarray) -> np.ndarray:
        return keys[keys % (self.shape[1] + 1) != 0] if self.edge.skips_diagonal else keys

    @cached_property
    def _grid(self) -> _SliceGrid:
        return _SliceGrid(self.edge, self.source, self.target)

    def _placed(self, block: Block, pairs: Pairs) -> Pairs:
        """Renumber pairs from within a block to within the groups."""
        targets, sources = neurons(block.target, self.target), neurons(block.source, self.source)
        return targets[pairs[0]], sources[pairs[1]]

    def _carved(self, seed: int) -> Iterator[np.ndarray]:
        """The keys of a sliced all-to-all edge, piece by piece."""
        grid, width = self._grid, self.shape[1]
        for kind, densities in enumerate(grid.density):
            if (full := densities == 1).any():
                rows = np.flatnonzero(grid.target == kind)
                yield (rows[:, None] * width + np.flatnonzero(full[grid.source])).ravel()
        # A layer is drawn whole and then cut, so that a prune leaves the rest of it as it was.
        for layer, (block, density) in enumerate(grid.layers):
            if density < 1:
                rows_in = prod(extent(block.target, self.target))
                columns_in = prod(extent(block.source, self.source))
                drawn = _sample(rows_in * columns_in, density, self._random(seed, layer))
                targets, sources = self._placed(block, np.divmod(drawn, columns_in))
                own = grid.layer[grid.target[targets], grid.source[sources]] == layer
                yield targets[own] * width + sources[own]

    def _candidates(self) -> Pairs:
        """What `connect` or `mask` joins, before densities and prunes."""
        found = [self._placed(block, self._joined(block)) for block in self.edge.blocks]
        targets, sources = map(np.concatenate, zip(*found, strict=True))
        if self.edge.skips_diagonal:
            apart = targets != sources
            return targets[apart], sources[apart]
        return targets, sources

    def _joined(self, block: Block) -> Pairs:
        edge = self.edge
        source, target = extent(block.source, self.source), extent(block.target, self.target)
        if edge.mask is not None:
            entries = self.window(block)
            return entries.columns, entries.rows
        if edge.connect == "local" or edge.is_built_in_module:
            return _window_pairs(*_windows(edge, source, target))
        if edge.connect == "conv":
            conv = Convolution.of(edge, source, target)
            coarse, fine = _window_pairs(conv.fine, conv.coarse, conv.windows())
            return (fine, coarse) if conv.transposed else (coarse, fine)
        return np.arange(prod(target)), np.arange(prod(source))


class _SliceGrid:
    """The grid that an edge's slices cut its matrix into. A cell has one density throughout.

    `source` and `target` give each neuron's column and row in the grid. `layer` says which of
    `layers` sets a cell's density, or -1 where there are no connections.
    """

    def __init__(self, edge: Edge, source: Shape, target: Shape) -> None:
        self.layers = [*((block, edge.density) for block in edge.blocks), *edge.densities]
        blocks = [*(block for block, _ in self.layers), *edge.pruned]
        self.source, columns = _partition([block.source for block in blocks], source)
        self.target, rows = _partition([block.target for block in blocks], target)
        self.layer = np.full((self.target.max() + 1, self.source.max() + 1), -1, np.int16)
        for index, block in enumerate(blocks):
            cut = np.ix_(rows[block.target], columns[block.source])
            if index < len(edge.blocks):
                self.layer[cut] = index
            elif index < len(self.layers):
                self.layer[cut] = np.where(self.layer[cut] < 0, -1, index)
            else:
                self.layer[cut] = -1
        self.density = np.array([*(density for _, density in self.layers), 0.0])[self.layer]

    def density_at(self, pairs: Pairs) -> np.ndarray:
        return self.density[self.target[pairs[0]], self.source[pairs[1]]]


def _partition(
    regions: Sequence[Region], shape: Shape
) -> tuple[np.ndarray, dict[Region, np.ndarray]]:
    """Each neuron's class, shared by those in the same regions, and the classes in each region."""
    distinct = dict.fromkeys(regions)
    classes, used = np.zeros(prod(shape), np.int64), 1
    for region in filter(None, distinct):
        inside = neurons(region, shape)
        old, split = np.unique(classes[inside], return_inverse=True)
        classes[inside] = used + split
        used += len(old)
    classes = (np.cumsum(np.bincount(classes) > 0) - 1)[classes]
    return classes, {r: np.flatnonzero(np.bincount(classes[neurons(r, shape)])) for r in distinct}


def _sample(total: int, density: float, random: np.random.Generator) -> np.ndarray:
    """Keep each of `range(total)` with chance `density` (Eq. 24), by drawing the gaps between."""
    pieces, last = [], -1.0
    while last < total:
        expected = (total - last) * density
        gaps = random.standard_exponential(int(expected + 4 * expected**0.5) + 8)
        gaps /= -np.log1p(-density)
        np.floor(gaps, out=gaps)
        gaps += 1
        gaps[0] += last
        positions = np.cumsum(gaps, out=gaps)
        last = positions[-1]
        pieces.append(positions[: np.searchsorted(positions, total)].astype(np.int64))
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _windows(edge: Edge, source: Shape, target: Shape) -> tuple[Shape, Shape, list[Pairs]]:
    """Of a local edge or a built-in module, with the shapes as the windows take them."""
    if edge.connect == "local":
        return source, target, _local_windows(source, target, edge.radius)
    count = prod(source[:-1])
    place, source, target = np.arange(count), (count, source[-1]), (count, target[-1])
    if edge.connect == "average":
        feature = np.arange(source[1])
        return source, (1, source[1]), [(place[:1], place[-1:] + 1), (feature, feature + 1)]
    if edge.connect != "attention":
        return source, target, [(place, place + 1)]
    last = place if dict(edge.options).get("causal") else np.full(count, count - 1)
    return source, target, [(np.zeros(count, int), last + 1)]


def _local_windows(source: Shape, target: Shape, radius: int) -> list[Pairs]:
    """For each spatial axis, the span of source positions that each target position sees.

    Both axes are cut into as many cells as the shorter has neurons, and cells at most `radius`
    apart are joined. So an edge and its reverse join the same pairs.
    """
    windows = []
    for sources, targets in list(zip(source, target, strict=False))[:_SPATIAL_AXES]:
        cells = min(sources, targets)
        reach = min(radius, cells)
        source_cell, target_cell = (
            (2 * np.arange(length) + 1) * cells // (2 * length) for length in (sources, targets)
        )
        start = np.searchsorted(source_cell, target_cell - reach)
        windows.append((start, np.searchsorted(source_cell, target_cell + reach, "right")))
    return windows


def _window_count(source: Shape, target: Shape, windows: list[Pairs]) -> int:
    channels = prod(source[len(windows) :]) * prod(target[len(windows) :])
    return channels * prod(int((stop - start).sum()) for start, stop in windows)


def _window_pairs(source: Shape, target: Shape, windows: list[Pairs]) -> Pairs:
    spatial = len(windows)
    source_channels, target_channels = prod(source[spatial:]), prod(target[spatial:])
    windows.append((np.zeros(target_channels, int), np.full(target_channels, source_channels)))
    targets = sources = np.zeros(1, np.int64)
    for (start, stop), length in zip(windows, (*source[:spatial], source_channels), strict=True):
        rows, columns = spanned(start, stop)
        targets = (targets[:, None] * len(start) + rows).ravel()
        sources = (sources[:, None] * length + columns).ravel()
    return targets, sources
