"""The results of a sweep: heat maps, curves, and the front of quality against size."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator

from pcgraph.search.axes import Range, described, listed, shown
from pcgraph.search.metrics import sign
from pcgraph.search.results import Row, Sweep
from pcgraph.system.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    RED,
    SCALES,
    Picture,
    canvas,
    colour_bar,
    explain_gaps,
    plain,
)

_MOST_SCORES, _MOST_KEYS, _MOST_LABELLED, _MOST_IN_A_LEGEND = 4, 8, 14, 8
_MARKERS = "osD^vPX*"
_OWN_COLUMNS = ("parameters", "seed", "status")


def sweep_scores(sweep: Sweep) -> Picture:
    """For each score: a curve over one key, a heat map over two, or scatter plots over ranges."""
    scores, numbers = sweep.scores[:_MOST_SCORES], _numbers(sweep)
    keys = [key for key, axis in sweep.axes.items() if len(listed(axis)) > 1] or [*sweep.axes][:1]
    if len(keys) == 1 or sweep.has_ranges:
        keys = keys[:_MOST_KEYS]
        size = 1.8 + 3.2 * len(keys), 0.8 + 3 * len(scores)
        with canvas(_title("Sweep", sweep), *size, numbers) as figure:
            panels = figure.subplots(len(scores), len(keys), squeeze=False, sharey="row")
            for (row, column), axes in np.ndenumerate(panels):
                _curve(axes, sweep, keys[column], scores[row])
            marks = {line.get_label(): line for axes in panels.flat for line in axes.lines}
            if named := [marks[name] for name in ("one seed", "no score") if name in marks]:
                figure.legend(handles=named, loc="outside lower right", ncols=2)
        return figure
    title = "Sweep" if len(keys) < 3 else f"Sweep, the best over {', '.join(keys[2:])}"
    rows, columns = (min(len(listed(sweep.axes[key])), _MOST_LABELLED) for key in keys[:2])
    width, height = max(5.6, 2.2 + 0.66 * columns), max(3.4, 1.4 + 0.42 * rows)
    # Where the cells are too small for their figures, the spread gets a map of its own.
    crowded = any(len(listed(sweep.axes[key])) > _MOST_LABELLED for key in keys[:2])
    maps = 2 if crowded and _seeds(sweep) > 1 else 1
    with canvas(_title(title, sweep), width * len(scores), height * maps, numbers) as figure:
        panels = figure.subplots(maps, len(scores), squeeze=False)
        for (row, column), axes in np.ndenumerate(panels):
            _heat_map(axes, sweep, keys[0], keys[1], scores[column], of_spread=row == 1)
    return figure


def sweep_front(sweep: Sweep) -> Picture:
    """Each point's score against its parameters, and the Pareto front among them."""
    score, front = sweep.scores[0], sweep.front
    points = {row: (row.parameters, row.mean(score) or 0) for row in sweep.ranked}
    with canvas(_title("Quality against size", sweep), 8, 4.2, _numbers(sweep)) as figure:
        axes = figure.add_subplot(xlabel="parameters", ylabel=plain(score, 40))
        x, y = np.array([*points.values()]).T
        spreads = [row.spread(score) or 0 for row in points]
        axes.errorbar(x, y, spreads, fmt=".", color=GREY, linewidth=1)
        axes.step(*np.array([points[row] for row in front]).T, ".-", where="post", color=INK)
        if len(front) <= _MOST_IN_A_LEGEND:
            marks = [
                axes.plot(*points[row], marker, color=colour)[0]
                for row, marker, colour in zip(front[::-1], _MARKERS, cycle(COLOURS))
            ]
            names = [plain(described(row.settings), 48) for row in front[::-1]]
            figure.legend(marks, names, loc="outside right center", title="on the front")
        _number_axis(axes, [row.parameters for row in points], EngFormatter(sep=""))
    return figure


def _seeds(sweep: Sweep) -> int:
    return max(len(row.trials) for row in sweep.rows)


def _title(subject: str, sweep: Sweep) -> str:
    seeds = _seeds(sweep)
    return f"{subject}: mean ± s.d. of {seeds} seeds" if seeds > 1 else f"{subject}: one seed"


def _numbers(sweep: Sweep) -> dict[str, Any]:
    """A row for each trial, from which the means and deviations follow."""
    records = [
        {f"{key} (setting)" if key in _OWN_COLUMNS else key: x for key, x in row.settings.items()}
        | dict(zip(_OWN_COLUMNS, (row.parameters, trial.seed, trial.status), strict=True))
        | {score: trial.metrics.get(score) for score in sweep.scores}
        for row in sweep.rows
        for trial in row.trials
    ]
    return {key: np.array([record[key] for record in records], object) for key in records[0]}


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
    axes.errorbar(x, means, spreads, fmt=style, color=BLUE, markersize=4, capsize=3)
    scored = ((at, row) for at, row in zip(x, rows, strict=True) if row.spread(score) is not None)
    if seeds := [(at, value) for at, row in scored for value in row.values(score)]:
        axes.plot(*np.array(seeds).T, ".", color=INK, markersize=3, zorder=3, label="one seed")
    if len(failed := x[np.isnan(means)]):
        floor: Any = {"transform": axes.get_xaxis_transform(), "clip_on": False, "color": RED}
        axes.plot(failed, 0 * failed, "x", label="no score", **floor)
    axes.set(xlabel=plain(key, 40), ylabel=plain(score, 40))
    if numeric:
        _number_axis(axes, values, "{x:,g}")
    else:
        axes.set_xticks(range(len(values)), [plain(shown(value)) for value in values])
        axes.set_xlim(-0.5, len(values) - 0.5)


def _heat_map(
    axes: Axes, sweep: Sweep, down: str, across: str, score: str, *, of_spread: bool
) -> None:
    """Darker is better, or more spread. A cell shows the best point over any other keys."""
    rows, columns = listed(sweep.axes[down]), listed(sweep.axes[across])
    cells: dict[tuple[int, int], Row] = {}
    for row in (*sweep.ranked, *sweep.rows):
        cells.setdefault((rows.index(row.settings[down]), columns.index(row.settings[across])), row)
    means = np.full((len(rows), len(columns)), np.nan)
    for cell, row in cells.items():
        means[cell] = row.spread(score) if of_spread else row.mean(score)
    shades = SCALES["amount"]
    if sign(score) > 0 and not of_spread:
        shades = shades.reversed()
    image = axes.imshow(means, shades, aspect="auto", interpolation="nearest")
    colour_bar(axes, plain(score, 40) + ", s.d." * of_spread, shades, image.norm)
    if np.isnan(means).any() and not axes.figure.legends:
        explain_gaps(axes.figure, shades, "no score")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.set(xlabel=plain(across, 40), ylabel=plain(down, 40))
    for set_ticks, values in ((axes.set_yticks, rows), (axes.set_xticks, columns)):
        stride = -(-len(values) // _MOST_LABELLED)
        set_ticks(range(0, len(values), stride), [plain(shown(v), 12) for v in values[::stride]])
    if max(means.shape) > _MOST_LABELLED:
        return
    for (y, x), row in cells.items():
        dark = not row.failure and sum(image.cmap(image.norm(means[y, x]))[:3]) < 1.6
        text = row.failure.split()[0] if row.failure else f"{means[y, x]:.3g}"
        if (spread := row.spread(score)) is not None:
            text += f"\n±{spread:.2g}"
        axes.text(x, y, text, ha="center", va="center", color="white" if dark else INK)
