"""Predictions against the truth: classes as a confusion matrix, numbers as a scatter plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator

from pcgraph.system.canvas import GREY, INK, SCALES, Picture, canvas, colour_bar, plain

_MOST_CLASSES_WITH_COUNTS = 16
_MOST_CLASSES_WITH_NAMES = 40
_MOST_CLASSES = 500
_MOST_TARGETS = 4
_MOST_POINTS = 5000


def confusion_matrix(
    title: str, classes: Sequence[object], predicted: np.ndarray, truth: np.ndarray | None
) -> Picture:
    """Count the items by true and predicted class index; without the truth, by prediction."""
    size = min(len(classes), _MOST_CLASSES)
    names = [plain(name) for name in classes[:size]]
    rows = np.zeros_like(predicted) if truth is None else truth
    counts = np.zeros((1 if truth is None else size, size), dtype=int)
    shown = (rows >= 0) & (rows < size) & (predicted < size)
    np.add.at(counts, (rows[shown], predicted[shown]), 1)

    side = min(9.0, max(4.5, 1.5 + 0.4 * size))
    numbers = {"true class": ["any"] if truth is None else list(map(str, classes[:size]))}
    columns = {f"predicted {name}": column for name, column in zip(classes, counts.T, strict=False)}
    with canvas(title, side + 1.3, 3.2 if truth is None else side, numbers | columns) as figure:
        axes = figure.subplots()
        # The square root keeps rare mistakes visible beside a heavy diagonal.
        shades = PowerNorm(0.5, vmin=0, vmax=max(1, counts.max()))
        axes.imshow(counts, SCALES["amount"], shades, interpolation="nearest")
        colour_bar(
            axes, "items", SCALES["amount"], shades, shrink=0.8, ticks=MaxNLocator(5, integer=True)
        )
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        axes.set(xlabel="predicted class", ylabel="true class")
        if size <= _MOST_CLASSES_WITH_NAMES:
            slanted = max(map(len, names)) > 4
            ticks: dict[str, Any] = {"rotation": 45, "ha": "right"} if slanted else {}
            axes.set_xticks(range(size), names, **ticks)
            axes.set_yticks(range(len(counts)), names[: len(counts)])
        if truth is None:
            axes.set_yticks([0], ["any"])
        if size <= _MOST_CLASSES_WITH_COUNTS:
            for row, column in np.argwhere(counts).tolist():
                count = counts[row, column]
                ink = "white" if shades(count) > 0.6 else INK
                axes.text(column, row, count, ha="center", va="center", color=ink, in_layout=False)
    return figure


def fit_to_targets(
    title: str, names: Sequence[str], predicted: np.ndarray, truth: np.ndarray | None
) -> Picture:
    """Plot each column of `predicted` against the truth; without the truth, as a histogram."""
    count = min(len(names), _MOST_TARGETS)
    numbers = {
        f"{side} {name}": table[:, column]
        for column, name in enumerate(names[:count])
        for side, table in (("true", truth), ("predicted", predicted))
        if table is not None
    }
    with canvas(title, 0.8 + 4 * count, 4.4, numbers) as figure:
        for column, axes in enumerate(figure.subplots(1, count, squeeze=False)[0]):
            name = plain(names[column])
            if truth is None:
                axes.hist(predicted[:, column].astype(float), bins=30)
                axes.set(xlabel=f"predicted {name}", ylabel="items")
                continue
            points = truth[:_MOST_POINTS, column], predicted[:_MOST_POINTS, column]
            axes.scatter(*points, s=12, alpha=0.6, linewidths=0)
            centre = float(points[1].mean())
            axes.axline((centre, centre), slope=1, color=GREY, linestyle="-", linewidth=1, zorder=0)
            axes.set(xlabel=f"true {name}", ylabel=f"predicted {name}")
    return figure
