"""Rows of images. Items that are no images are drawn as heat maps, a line an item."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from pcgraph.system.canvas import (
    SCALES,
    Picture,
    as_array,
    canvas,
    colour_bar,
    explain_gaps,
    plain,
)

_TILES_ACROSS = 10
_MOST_TILES = 100
_MOST_LINES = 40
_MOST_HEADINGS = 16
_GREYS, _HEAT = SCALES["grey"], SCALES["heat"]


def gallery(
    title: str, items: np.ndarray, names: Sequence[object], columns: Sequence[str] = ()
) -> Picture:
    """Show each item with its name. `columns` are the headings of a table."""
    items = as_array(items)
    if not are_images(items.shape[1:]):
        return _heat_maps(title, {"items": items}, columns, names)
    items, names = items[:_MOST_TILES], [str(name) for name in names[:_MOST_TILES]]
    across = min(len(items), _TILES_ACROSS)
    rows, numbers = -(-len(items) // across), {"items": items, "names": names}
    with canvas(title, max(4.5, 1.3 + across), 0.8 + 1.2 * rows, numbers) as figure:
        panels = figure.subplots(rows, squeeze=False)[:, 0]
        for row, axes in enumerate(panels):
            shown = slice(row * across, (row + 1) * across)
            show_tiles(axes, _coloured(items[shown]), across)
            captions = [plain(name, longest=12) for name in names[shown]]
            axes.set_xticks(range(len(captions)), captions)
            axes.set_yticks([])
        panels[-1].set_xlabel("item")
        _explain_pixels(list(panels), items)
    return figure


def comparison(
    title: str,
    answer: np.ndarray,
    original: np.ndarray | None,
    cue: np.ndarray | None = None,
    columns: Sequence[str] = (),
) -> Picture:
    """Show the first few cues (NaN where unknown), answers and originals, and the difference."""
    rows = {"cue": cue, "answer": answer, "original": original}
    shown = {name: as_array(x[:_MOST_LINES]) for name, x in rows.items() if x is not None}
    if not are_images(answer.shape[1:]):
        return _heat_maps(title, shown, columns)
    across = min(len(answer), _TILES_ACROSS)
    shown = {name: items[:across] for name, items in shown.items()}
    height = 1.1 + 0.9 * (len(shown) + (original is not None))
    with canvas(title, max(6, 2.6 + 0.9 * across), height, shown) as figure:
        show_images(figure.subplots(), shown)
    return figure


def show_images(axes: Axes, rows: Mapping[str, np.ndarray]) -> None:
    """A named row for each batch of images. An `answer` and its `original` get their difference."""
    rows = {name: as_array(items) for name, items in rows.items()}
    tiles = {name: _coloured(items) for name, items in rows.items()}
    if "original" in rows:
        gaps = np.abs(rows["answer"].clip(0, 1) - rows["original"].clip(0, 1))
        tiles["difference"] = _HEAT(gaps.reshape(*gaps.shape[:3], -1).mean(axis=-1))[..., :3]
        colour_bar(axes, "difference", _HEAT, Normalize(0, 1), pad=0.02)
    across = len(next(iter(rows.values())))
    show_tiles(axes, np.concatenate(list(tiles.values())), across)
    axes.set_yticks(range(len(tiles)), list(tiles))
    axes.set(xticks=range(across), xlabel="item")
    _explain_pixels([axes], np.concatenate(list(rows.values())))


def are_images(shape: Sequence[int]) -> bool:
    """Whether items of this shape are grey or coloured images."""
    return len(shape) == 2 or (len(shape) == 3 and shape[-1] in (1, 3))


def show_tiles(axes: Axes, tiles: np.ndarray, across: int) -> None:
    """Lay RGB images out in rows, with white between them. A tile is at its column and row."""
    gap, rows = max(1, tiles.shape[2] // 28), -(-len(tiles) // across)
    padding = ((0, rows * across - len(tiles)), (gap, gap), (gap, gap), (0, 0))
    padded = np.pad(tiles, padding, constant_values=1)
    height, width = padded.shape[1:3]
    sheet = padded.reshape(rows, across, height, width, 3).swapaxes(1, 2)
    axes.imshow(
        sheet.reshape(rows * height, across * width, 3),
        extent=(-0.5, across - 0.5, rows - 0.5, -0.5),
        aspect=height / width,
    )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _explain_pixels(panels: list[Axes], images: np.ndarray) -> None:
    if images.shape[3:] != (3,):
        colour_bar(panels, "pixel value", _GREYS, Normalize(0, 1), pad=0.02)
    if np.isnan(images).any():
        explain_gaps(panels[0].figure, _GREYS, "unknown")


def _coloured(images: np.ndarray) -> np.ndarray:
    planes = images.reshape(*images.shape[:3], -1)
    rgb = np.broadcast_to(planes, (*images.shape[:3], 3)).clip(0, 1)
    return np.where(np.isnan(rgb).any(axis=-1, keepdims=True), _GREYS.get_bad()[:3], rgb)


def _heat_maps(
    title: str,
    panels: Mapping[str, np.ndarray],
    columns: Sequence[str],
    names: Sequence[object] = (),
) -> Picture:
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
    numbers = {name: items[:_MOST_LINES] for name, items in panels.items()}
    headings = {"columns": columns, "names": [str(name) for name in names[:_MOST_LINES]]}
    numbers |= {key: np.array(words) for key, words in headings.items() if len(words)}
    with canvas(title, max(6, 1.2 + 2.8 * len(tables)), 4.2, numbers) as figure:
        row = figure.subplots(1, len(tables), sharey=True, squeeze=False)[0]
        for axes, (name, table) in zip(row, tables.items(), strict=True):
            shades = _HEAT if name == "difference" else _GREYS
            axes.imshow(table, shades, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
            axes.set_title(name if len(tables) > 1 else "")
            axes.locator_params(integer=True)
            if 0 < len(columns) <= _MOST_HEADINGS:
                axes.set_xticks(range(len(columns)), map(plain, columns), rotation=90)
            axes.set_xlabel("column" if columns else "feature")
        if len(names):
            captions = [plain(name) for name in names[:_MOST_LINES]]
            row[0].set_yticks(range(len(captions)), captions)
        row[0].set_ylabel("item")
        if "difference" in tables:
            colour_bar(row[-1], "difference, as a share of that range", _HEAT, Normalize(0, 1))
        last = row[len(panels) - 1]
        colour_bar(last, "value, within its column's range", _GREYS, Normalize(0, 1))
        if np.ma.is_masked(together):
            explain_gaps(figure, _GREYS, "unknown")
    return figure
