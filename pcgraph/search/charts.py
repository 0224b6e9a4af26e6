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

_MOST_SCORES, _MOST_KEYS, _MOST_LABELLED, _MOST_IN_A_LEGEND = 4, 8, 14, 8
_BLUE, _GREY, _RED = "#1f5fa8", "#9aa0a6", "#c5221f"


def sweep_scores(sweep: Sweep) -> Figure:
    """For each score: a curve over one key, a heat map over two, or scatter plots over ranges."""
    scores = sweep.scores[:_MOST_SCORES]
    keys = [key for key, axis in sweep.axes.items() if len(listed(axis)) > 1] or [*sweep.axes][:1]
    if len(keys) == 1 or sweep.has_ranges:
        keys = keys[:_MOST_KEYS]
        with canvas("Sweep", 1.5 + 3.2 * len(keys), 0.6 + 3 * len(scores)) as figure:
            panels = figure.subplots(len(scores), len(keys), squeeze=False, sharey="row")
            for (row, column), axes in np.ndenumerate(panels):
                _curve(axes, sweep, keys[column], scores[row])
        return figure
    title = "Sweep" if len(keys) < 3 else f"Sweep: the best over {', '.join(keys[2:])}"
    rows, columns = (min(len(listed(sweep.axes[key])), _MOST_LABELLED) for key in keys[:2])
    width, height = max(4.6, 1.2 + 0.62 * columns), max(3.4, 1.4 + 0.36 * rows)
    with canvas(title, width * len(scores), height) as figure:
        for place, score in enumerate(scores, 1):
            _heat_map(figure.add_subplot(1, len(scores), place), sweep, keys[0], keys[1], score)
    return figure


def sweep_front(sweep: Sweep) -> Figure:
    """Each point's score against its parameters, and the Pareto front among them."""
    score, front = sweep.scores[0], sweep.front
    points = {row: (row.parameters, row.mean(score) or 0) for row in sweep.ranked}
    with canvas("Quality against size", 8, 4.2) as figure:
        axes = figure.add_subplot(xlabel="parameters", ylabel=plain(score))
        axes.plot(*np.array([*points.values()]).T, "o", color=_GREY, markersize=4)
        axes.step(*np.array([points[row] for row in front]).T, "o-", where="post", color=_BLUE)
        if len(front) <= _MOST_IN_A_LEGEND:
            for row in reversed(front):
                axes.plot(*points[row], "o", label=plain(described(row.settings), 48))
            figure.legend(loc="outside right center", title="on the front")
        _number_axis(axes, [row.parameters for row in points], EngFormatter(sep=""))
    return figure


def _number_axis(axes: Axes, values: list[Any], formatter: Any) -> None:
    """Make the x axis logarithmic if the values span a factor of 10."""
    if Range(min(values), max(values)).log:
        axes.set_xscale("log")
        if max(values) < 100 * min(values):
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.minorticks_off()
    axes.xaxis.set_major_formatter(formatter)
    axes.grid(alpha=0.25)


def _curve(axes: Axes, sweep: Sweep, key: str, score: str) -> None:
    values = listed(sweep.axes[key])
    numeric = not any(isinstance(value, str | bool) for value in values)
    place: Any = float if numeric else values.index
    rows = sorted(sweep.rows, key=lambda row: place(row.settings[key]))
    x = np.array([place(row.settings[key]) for row in rows])
    means, spreads = np.array([(row.mean(score), row.spread(score) or 0) for row in rows], float).T
    style = "o-" if numeric and not sweep.has_ranges else "o"
    axes.errorbar(x, means, spreads, fmt=style, color=_BLUE, markersize=4)
    if len(failed := x[np.isnan(means)]):
        floor: Any = {"transform": axes.get_xaxis_transform(), "clip_on": False, "color": _RED}
        marks = axes.plot(failed, 0 * failed, "x", **floor)
        if not axes.figure.legends:
            axes.figure.legend(marks, ["no score"], loc="outside upper right")
    axes.set(xlabel=plain(key, 40), ylabel=plain(score, 40))
    if numeric:
        _number_axis(axes, values, "{x:,g}")
    else:
        axes.set_xticks(range(len(values)), [plain(shown(value)) for value in values])
        axes.set_xlim(-0.5, len(values) - 0.5)


def _heat_map(axes: Axes, sweep: Sweep, down: str, across: str, score: str) -> None:
    """Darker is better. A cell shows the best point over any other keys."""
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
