"""The results of a sweep: heat maps, curves, and the front of quality against size."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from pcgraph.pictures.canvas import canvas, plain
from pcgraph.search.axes import Range, described, listed, shown
from pcgraph.search.metrics import sign
from pcgraph.search.results import Row, Sweep

_MOST_PANELS = 4
_MOST_LABELLED = 14
_MOST_NAMED_ON_A_FRONT = 8
_BLUE, _GREY, _RED = "#1f5fa8", "#9aa0a6", "#c5221f"


def sweep_scores(sweep: Sweep) -> Figure:
    """For each score: a curve over one axis, or a heat map over two.

    With more axes, a cell shows the best over the others. With ranges, each gets a scatter plot.
    """
    scores = sweep.scores[:_MOST_PANELS]
    keys = [key for key, axis in sweep.axes.items() if len(listed(axis)) > 1] or [*sweep.axes][:1]
    if any(isinstance(axis, Range) for axis in sweep.axes.values()):
        keys = keys[: 2 * _MOST_PANELS]
        with canvas("Sweep", 1.5 + 3.2 * len(keys), 0.6 + 3 * len(scores)) as figure:
            panels = figure.subplots(len(scores), len(keys), squeeze=False, sharey="row")
            for (row, column), axes in np.ndenumerate(panels):
                _curve(axes, sweep, keys[column], scores[row], line="")
        return figure
    title = "Sweep" if len(keys) < 3 else f"Sweep: the best over {', '.join(keys[2:])}"
    rows, columns = ([min(len(listed(sweep.axes[k])), _MOST_LABELLED) for k in keys] * 2)[:2]
    width, height = max(4.6, 1.2 + 0.62 * columns), max(3.4, 1.4 + 0.36 * rows)
    with canvas(title, width * len(scores), height) as figure:
        for axes, score in zip(
            figure.subplots(1, len(scores), squeeze=False)[0], scores, strict=True
        ):
            if len(keys) == 1:
                _curve(axes, sweep, keys[0], score, line="-")
            else:
                _heat_map(axes, sweep, keys[0], keys[1], score)
    return figure


def sweep_front(sweep: Sweep) -> Figure:
    """Each point's score against its parameters, and the front among them."""
    score, front = sweep.scores[0], sweep.front
    with canvas("Quality against size", 8, 4.2) as figure:
        axes = figure.subplots()
        sizes = [row.parameters for row in sweep.ranked]
        axes.plot(sizes, _means(sweep.ranked, score), "o", color=_GREY, markersize=4)
        edge = [row.parameters for row in front], _means(front, score)
        axes.step(*edge, where="post", color=_BLUE, linewidth=1)
        for row, size, mean in reversed(list(zip(front, *edge, strict=True))):
            colour = {} if len(front) <= _MOST_NAMED_ON_A_FRONT else {"color": _BLUE}
            axes.plot(size, mean, "o", label=plain(described(row.settings), 48), **colour)  # type: ignore[arg-type]
        if len(front) <= _MOST_NAMED_ON_A_FRONT:
            figure.legend(loc="outside right center", title="on the front")
        axes.set(xlabel="parameters", ylabel=plain(score))
        _scale(axes, sizes)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.25)
    return figure


def _means(rows: list[Row], score: str) -> np.ndarray:
    return np.array([row.mean(score) for row in rows], dtype=float)


def _scale(axes: Axes, values: list[Any]) -> None:
    """Make the x axis logarithmic if the values span a factor of 10."""
    if min(values) > 0 and max(values) >= 10 * min(values):
        axes.set_xscale("log")
        if max(values) < 100 * min(values):
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:,g}")


def _curve(axes: Axes, sweep: Sweep, key: str, score: str, line: str) -> None:
    values = listed(sweep.axes[key])
    numeric = not any(isinstance(value, str | bool) for value in values)

    def place(value: Any) -> float:
        return value if numeric else values.index(value)

    rows = sorted(sweep.rows, key=lambda row: place(row.settings[key]))
    places = [place(row.settings[key]) for row in rows]
    stds = [row.spread(score) or 0 for row in rows]
    style = f"o{line if numeric else ''}"
    axes.errorbar(places, _means(rows, score), stds, fmt=style, color=_BLUE, markersize=4)
    if failed := [at for at, row in zip(places, rows, strict=True) if row.failure]:
        floor = {"transform": axes.get_xaxis_transform(), "clip_on": False, "color": _RED}
        marks = axes.plot(failed, [0] * len(failed), "x", **floor)  # type: ignore[arg-type]
        if not axes.figure.legends:
            axes.figure.legend(marks, ["no score"], loc="outside upper right")
    axes.set(xlabel=plain(key, 40), ylabel=plain(score, 40))
    if numeric:
        _scale(axes, values)
    else:
        axes.set_xticks(range(len(values)), [plain(shown(value)) for value in values])
        axes.set_xlim(-0.5, len(values) - 0.5)
    axes.grid(alpha=0.25)


def _heat_map(axes: Axes, sweep: Sweep, down: str, across: str, score: str) -> None:
    """Darker is better."""
    rows, columns = listed(sweep.axes[down]), listed(sweep.axes[across])
    cells: dict[tuple[int, int], Row] = {}
    for row in (*sweep.ranked, *sweep.rows):
        cells.setdefault((rows.index(row.settings[down]), columns.index(row.settings[across])), row)
    means = np.full((len(rows), len(columns)), np.nan)
    for cell, row in cells.items():
        means[cell] = np.nan if row.failure else row.mean(score)
    image = axes.imshow(means, cmap="Blues" if sign(score) < 0 else "Blues_r", aspect="auto")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.set(title=plain(score, 40), xlabel=plain(across, 40), ylabel=plain(down, 40))
    for set_ticks, values in ((axes.set_yticks, rows), (axes.set_xticks, columns)):
        stride = -(-len(values) // _MOST_LABELLED)
        set_ticks(range(0, len(values), stride), [plain(shown(v), 12) for v in values[::stride]])
    if max(means.shape) > _MOST_LABELLED:
        axes.figure.colorbar(image, ax=axes)
        return
    for (y, x), row in cells.items():
        dark = not row.failure and sum(image.cmap(image.norm(means[y, x]))[:3]) < 1.6
        text = row.failure.split()[0] if row.failure else f"{means[y, x]:.3g}"
        axes.text(x, y, text, ha="center", va="center", color="white" if dark else "#202124")
