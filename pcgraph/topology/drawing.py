"""Draw a Topology: its graph of groups, and its block mask as in the thesis's Fig. 10."""

from typing import Any

import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgb
from matplotlib.patches import FancyArrowPatch, Patch

from pcgraph.system.canvas import BLUE, INK, ORANGE, RED, VIOLET, Picture, canvas, colour_bar
from pcgraph.topology.exports import shape_text
from pcgraph.topology.parts import Edge
from pcgraph.topology.structure import Structure

_COLOURS = {
    "forward": BLUE,
    "backward": ORANGE,
    "recurrent": RED,
    "residual": INK,
    "delayed": VIOLET,
}
_SENSORY, _FREE = "#F5D98B", "#E3EAF2"
_PIXELS = 480  # along the mask
_LABELLED_GROUPS = 14
_ARROWS = 150  # more edges than this are plain lines
_LISTED_CONNECTIONS = 5_000_000  # a larger edge is shown by its mean density
_STAND_IN = 64  # neurons for a group whose shape waits for the data


def figure(topology: Structure, seed: int = 0) -> Picture:
    order, layers = _layers(topology)
    # The delays between two groups share one arrow.
    arrows = {(link.source, link.target) if link.delay else link: link for link in topology.links}
    kinds = {edge: _kind(edge, order) for edge in arrows.values()}
    with canvas("", 12, 5.4, _numbers(topology, kinds)) as picture:
        left, right = picture.subplots(1, 2, width_ratios=(1.15, 1))
        _draw_graph(left, topology, layers, kinds)
        _draw_mask(right, topology, kinds, seed)
        used = [Patch(color=c, label=k) for k, c in _COLOURS.items() if k in kinds.values()]
        used.append(Patch(facecolor=_SENSORY, edgecolor="0.4", label="sensory group"))
        picture.legend(handles=used, loc="outside lower center", ncols=len(used))
    return picture


def _numbers(topology: Structure, kinds: dict[Edge, str]) -> dict[str, list[Any]]:
    """A row for each arrow. What depends on a shape that waits for the data is left empty."""
    sizes = {name: group.shape and group.size for name, group in topology.groups.items()}
    return {
        "source": [edge.source for edge in kinds],
        "target": [edge.target for edge in kinds],
        "kind": list(kinds.values()),
        "source neurons": [sizes[edge.source] for edge in kinds],
        "target neurons": [sizes[edge.target] for edge in kinds],
        "connections": [
            sizes[e.source] and sizes[e.target] and topology.connection_count(e) for e in kinds
        ],
    }


def _layers(topology: Structure) -> tuple[dict[str, int], list[list[str]]]:
    """Each group's rank from the input onwards, and the groups in columns."""
    graph = networkx.Graph((e.source, e.target) for e in topology.links)
    graph.add_nodes_from(topology.groups)
    first = topology.input or next(iter(topology.groups))
    distance = networkx.single_source_shortest_path_length(graph, first)
    directed = networkx.DiGraph((e.source, e.target) for e in topology.present_links)
    directed.add_nodes_from(topology.groups)
    cycles = networkx.condensation(directed)
    stage = {cycle: rank for rank, cycle in enumerate(networkx.topological_sort(cycles))}
    cycle_of = cycles.graph["mapping"]
    names = sorted(
        topology.groups,
        key=lambda g: (stage[cycle_of[g]], g == topology.label, distance.get(g, len(graph))),
    )
    order = {name: rank for rank, name in enumerate(names)}
    onward = networkx.DiGraph(sorted(e, key=order.__getitem__) for e in graph.edges if e[0] != e[1])
    onward.add_nodes_from(names)
    return order, [
        sorted(layer, key=order.__getitem__) for layer in networkx.topological_generations(onward)
    ]


def _kind(edge: Edge, order: dict[str, int]) -> str:
    if edge.delay:
        return "delayed"
    if edge.residual:
        return "residual"
    if edge.source == edge.target:
        return "recurrent"
    return "forward" if order[edge.source] < order[edge.target] else "backward"


def _positions(topology: Structure, layers: list[list[str]]) -> dict[str, np.ndarray]:
    """In columns, or on a ring if there are many or if most groups are joined to each other."""
    names = [name for layer in layers for name in layer]
    pairs = {frozenset((e.source, e.target)) for e in topology.links if e.source != e.target}
    if len(layers) > 6 or (len(names) > 2 and len(pairs) > 0.8 * len(names) * (len(names) - 1) / 2):
        gap = max(1 / len(names), 0.1)  # between the first group and the last
        angles = np.pi - 2 * np.pi * np.linspace(gap / 2, 1 - gap / 2, len(names))
        return dict(zip(names, np.c_[np.cos(angles), 0.9 * np.sin(angles)], strict=True))
    return {
        name: np.array([(2 * column + 1) / len(layers) - 1, 1 - (2 * row + 1) / len(layer)]) * 1.25
        for column, layer in enumerate(layers)
        for row, name in enumerate(layer)
    }


def _draw_graph(
    axes: Axes, topology: Structure, layers: list[list[str]], kinds: dict[Edge, str]
) -> None:
    axes.set(xlim=(-1.35, 1.35), ylim=(-1.3, 1.3))
    axes.set_axis_off()
    at = _positions(topology, layers)
    few = len(at) <= _LABELLED_GROUPS
    boxes = {}
    for index, (name, (x, y)) in enumerate(at.items()):
        group = topology.groups[name]
        style = {
            "boxstyle": "round,pad=0.45",
            "fc": _SENSORY if group.sensory else _FREE,
            "ec": "0.4",
        }
        if few or (group.sensory and index in (0, len(at) - 1)):
            text = f"{name[:20]}\n{shape_text(group)}"
            size = 10 if len(at) < 5 else 7.5
            label = axes.text(x, y, text, ha="center", va="center", size=size, bbox=style, zorder=4)
            boxes[name] = label.get_bbox_patch()
    if not few:
        fills = [_SENSORY if topology.groups[name].sensory else _FREE for name in at]
        across, down = np.transpose(list(at.values()))
        axes.scatter(across, down, s=24, c=fills, edgecolors="0.4", zorder=3)
    if len(kinds) > _ARROWS or not few:
        lines = [(at[edge.source], at[edge.target]) for edge in kinds]
        shown = slice(None, None, len(lines) // 3000 + 1)
        colours = [_COLOURS[kind] for kind in kinds.values()]
        axes.add_collection(LineCollection(lines[shown], colors=colours[shown], linewidths=0.6))
        return
    column = {name: index for index, layer in enumerate(layers) for name in layer}
    paired = {(edge.target, edge.source) for edge in kinds}
    bends: dict[tuple[str, str], int] = {}
    for edge, kind in kinds.items():
        ends = edge.source, edge.target
        start, end = at[edge.source], at[edge.target]
        bends[ends] = bends.get(ends, -1) + 1
        skips = abs(column[edge.source] - column[edge.target]) > 1 and abs(start[1] - end[1]) < 1e-9
        bend = 0.2 * (ends in paired) + 0.5 * bends[ends] + 0.3 * (skips and start[1] == 0)
        if edge.source == edge.target:
            up = -1 if start[1] < -0.1 else 1
            side, rim = (
                np.array([0.06 * up, 0]),
                np.array([0, (0.11 if len(at) < 5 else 0.08) * up]),
            )
            start, end, bend = start + rim - side, start + rim + side, 2.2 + bends[ends]
        arrow = FancyArrowPatch(
            tuple(start),
            tuple(end),
            arrowstyle="-|>",
            connectionstyle=f"arc3,rad={-bend}",
            mutation_scale=12,
            color=_COLOURS[kind],
            linestyle="--" if edge.density < 1 else "-",
            patchA=None if edge.source == edge.target else boxes[edge.source],
            patchB=None if edge.source == edge.target else boxes[edge.target],
            zorder=5,  # after the boxes, whose outlines are known only once they are drawn
        )
        axes.add_patch(arrow)
        if edge.is_module:
            plate = {"boxstyle": "round,pad=0.1", "fc": "white", "ec": "none"}
            axes.annotate(
                edge.connect[:20], (0.5, 0.5), xycoords=arrow, ha="center", va="center", size=7,
                bbox=plate, zorder=6,
            )  # fmt: skip


def _draw_mask(axes: Axes, topology: Structure, kinds: dict[Edge, str], seed: int) -> None:
    sizes = {name: g.size if g.shape else _STAND_IN for name, g in topology.groups.items()}
    # A label of 10 beside 100,000 neurons would vanish if it were to scale.
    total = sum(sizes.values())
    least = min(24, max(1, _PIXELS // len(sizes))) if total > _PIXELS else 1
    widths = [max(least, size * min(total, _PIXELS) // total) for size in sizes.values()]
    borders = np.cumsum([0, *widths])
    spans = {name: slice(borders[i], borders[i + 1]) for i, name in enumerate(sizes)}
    image = np.ones((borders[-1], borders[-1], 3), np.float32)
    colours = {kind: np.array(to_rgb(colour)) for kind, colour in _COLOURS.items()}
    for edge in sorted(kinds, key=lambda edge: edge.residual):
        block = image[spans[edge.source], spans[edge.target]]
        block += (colours[kinds[edge]] - block) * _coverage(topology, edge, block.shape[:2], seed)
    axes.imshow(image, extent=(0, borders[-1], borders[-1], 0), interpolation="nearest")
    if len(sizes) <= 3 * _LABELLED_GROUPS:
        axes.hlines(borders, 0, borders[-1], color="0.75", linewidth=0.6)
        axes.vlines(borders, 0, borders[-1], color="0.75", linewidth=0.6)
    every = slice(None, None, len(sizes) // (2 * _LABELLED_GROUPS) + 1)
    middles, names = (borders[1:] + borders[:-1])[every] / 2, [n[:20] for n in sizes][every]
    axes.set_xticks(middles, names, rotation=90, size=8)
    axes.set_yticks(middles, names, size=8)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(True)
    axes.set(xlabel="target", ylabel="source")
    tints = ListedColormap(np.outer(1 - _strength(np.linspace(0, 1, 256)), (1, 1, 1)))
    colour_bar(axes, "share of pairs connected, in any colour", tints, Normalize(0, 1), shrink=0.8)


def _coverage(
    topology: Structure, edge: Edge, pixels: tuple[int, ...], seed: int
) -> np.ndarray | float:
    """How strongly to colour each pixel of an edge's block."""
    ends = topology.groups[edge.source], topology.groups[edge.target]
    waiting = any(group.shape is None for group in ends)
    if edge.connect == "one_to_one" and (waiting or not edge.sliced):
        return _shares(np.arange(_PIXELS), np.arange(_PIXELS), (_PIXELS, _PIXELS), pixels) > 0
    plain = edge.connect == "dense" and edge.mask is None and not edge.sliced
    if waiting or (plain and edge.density == 1 and not edge.skips_diagonal):
        return _strength(edge.density)
    sizes = ends[0].size, ends[1].size
    if (count := topology.connection_count(edge)) > _LISTED_CONNECTIONS:
        return _strength(count / (sizes[0] * sizes[1]))
    pointers, sources = topology.pattern(edge, seed).csr()
    shares = _shares(sources, np.repeat(np.arange(sizes[1]), np.diff(pointers)), sizes, pixels)
    return shares > 0 if edge.residual else np.where(shares > 0, _strength(shares), 0)


def _strength(share: Any) -> Any:
    """Even a very thin edge stays visible."""
    return 0.15 + 0.85 * share**0.5


def _shares(
    rows: np.ndarray, columns: np.ndarray, sizes: tuple[int, int], pixels: tuple[int, ...]
) -> np.ndarray:
    """The share of the pairs under each pixel that are connected, as [height, width, 1]."""
    height, width = map(min, sizes, pixels, strict=False)
    cells = rows * height // sizes[0] * width + columns * width // sizes[1]
    counts = np.bincount(cells, minlength=height * width).reshape(height, width)
    tall, wide = (
        np.diff(-(np.arange(n + 1) * -size // n))
        for n, size in zip((height, width), sizes, strict=True)
    )
    spread = np.ix_(
        np.arange(pixels[0]) * height // pixels[0], np.arange(pixels[1]) * width // pixels[1]
    )
    return (counts / np.outer(tall, wide))[spread][..., None]
