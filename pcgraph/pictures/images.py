"""Rows of images. Items that are no images are drawn as heat maps, a line an item."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from pcgraph.pictures.canvas import canvas, plain

_TILES_ACROSS = 10
_MOST_TILES = 100
_MOST_LINES = 40
_MOST_HEADINGS = 16
_UNKNOWN = (0.55, 0.70, 0.90)


def gallery(
    title: str, items: np.ndarray, names: Sequence[object], columns: Sequence[str] = ()
) -> Figure:
    """Show each item with its name. `columns` are the headings of a table."""
    if not _are_images(items):
        return _heat_maps(title, {"": items}, columns, names)
    items = items[:_MOST_TILES]
    across = min(len(items), _TILES_ACROSS)
    rows = -(-len(items) // across)
    with canvas(title, max(4.5, 0.4 + across), 0.5 + 1.2 * rows) as figure:
        for row, axes in enumerate(figure.subplots(rows, squeeze=False)[:, 0]):
            shown = slice(row * across, (row + 1) * across)
            axes.imshow(_strip(_coloured(items[shown]), across), extent=_extent(items, across))
            captions = [plain(name, longest=12) for name in names[shown]]
            axes.set_xticks(np.arange(len(captions)) + 0.5, captions)
            axes.set_yticks([])
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
    return figure


def comparison(
    title: str,
    answer: np.ndarray,
    original: np.ndarray | None,
    cue: np.ndarray | None = None,
    columns: Sequence[str] = (),
) -> Figure:
    """Show the first few cues (NaN where unknown), answers and originals, and the difference."""
    rows = {"cue": cue, "answer": answer, "original": original}
    shown = {name: items[:_MOST_LINES] for name, items in rows.items() if items is not None}
    if not _are_images(answer):
        return _heat_maps(title, shown, columns)
    across = min(len(answer), _TILES_ACROSS)
    tiles = {name: _coloured(items[:across]) for name, items in shown.items()}
    if original is not None:
        difference = np.abs(tiles["answer"] - tiles["original"]).mean(axis=-1)
        tiles["difference"] = colormaps["inferno"](difference)[..., :3]
    with canvas(title, max(6, 1.4 + 0.9 * across), 0.5 + 0.9 * len(tiles)) as figure:
        axes = figure.subplots()
        axes.imshow(
            np.concatenate([_strip(row, across) for row in tiles.values()]),
            extent=_extent(answer, across, len(tiles)),
        )
        height = _extent(answer, across)[2]
        axes.set_yticks((np.arange(len(tiles)) + 0.5) * height, list(tiles))
        axes.set_xticks([])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return figure


def _are_images(items: np.ndarray) -> bool:
    return items.ndim == 3 or (items.ndim == 4 and items.shape[-1] in (1, 3))


def _coloured(images: np.ndarray) -> np.ndarray:
    planes = images.reshape(*images.shape[:3], -1)
    rgb = np.broadcast_to(planes, (*images.shape[:3], 3)).clip(0, 1)
    return np.where(np.isnan(rgb).any(axis=-1, keepdims=True), _UNKNOWN, rgb)


def _strip(tiles: np.ndarray, across: int) -> np.ndarray:
    """Lay coloured images side by side with white between them, filled out to `across`."""
    gap = max(1, tiles.shape[2] // 28)
    padding = ((0, across - len(tiles)), (gap, gap), (gap, gap), (0, 0))
    return np.hstack(list(np.pad(tiles, padding, constant_values=1)))


def _extent(images: np.ndarray, across: int, rows: int = 1) -> tuple[float, float, float, float]:
    """Coordinates in which an image is one unit wide."""
    return 0, across, rows * images.shape[1] / images.shape[2], 0


def _heat_maps(
    title: str,
    panels: Mapping[str, np.ndarray],
    columns: Sequence[str],
    names: Sequence[object] = (),
) -> Figure:
    tables = {
        name: np.ma.masked_invalid(items.reshape(len(items), -1)[:_MOST_LINES])
        for name, items in panels.items()
    }
    # Features come in any units, so each is shaded over its own range.
    together = np.ma.concatenate(list(tables.values()))
    low, span = together.min(axis=0), np.ma.maximum(together.ptp(axis=0), 1e-12)
    tables = {name: (table - low) / span for name, table in tables.items()}
    if "original" in tables:
        tables["difference"] = abs(tables["answer"] - tables["original"])
    with canvas(title, max(6, 2.8 * len(tables)), 4) as figure:
        row = figure.subplots(1, len(tables), sharey=True, squeeze=False)[0]
        for axes, (name, table) in zip(row, tables.items(), strict=True):
            shades = colormaps["inferno" if name == "difference" else "gray"]
            shades = shades.with_extremes(bad=_UNKNOWN)
            axes.imshow(table, shades, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
            axes.set_title(name)
            axes.locator_params(integer=True)
            if 0 < len(columns) <= _MOST_HEADINGS:
                axes.set_xticks(range(len(columns)), map(plain, columns), rotation=90)
            else:
                axes.set_xlabel("column" if columns else "feature")
        if len(names):
            captions = [plain(name) for name in names[:_MOST_LINES]]
            row[0].set_yticks(range(len(captions)), captions)
        else:
            row[0].set_ylabel("item")
    return figure
