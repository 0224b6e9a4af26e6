"""Curves of energy, accuracy and update size."""

from __future__ import annotations  # or inspect.signature fails on names imported for mypy alone

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from pcgraph.system.canvas import Picture, as_array, canvas, plain

if TYPE_CHECKING:
    from pcgraph.learning.history import Epoch

_MOST_NAMED_CURVES = 12
# Two errors of a group often coincide, and a broken line lets the one beneath it show.
_STROKES = ("-", "o"), ("--", "x"), (":", "s"), ("-.", "+")


def training_curves(history: Sequence[Epoch]) -> Picture:
    """The energy of each epoch and, where there are classes, the accuracy."""
    numbers = [epoch.number for epoch in history]
    accuracies = {
        "training": [epoch.accuracy for epoch in history],
        "test": [epoch.test.get("accuracy") for epoch in history],
    }
    scored = {name: values for name, values in accuracies.items() if set(values) != {None}}
    energy = {"energy": [epoch.energy for epoch in history]}
    columns = {"epoch": numbers, **energy, **{f"{k} accuracy": v for k, v in scored.items()}}
    with canvas("Training", 9 if scored else 5.5, 3.6, columns) as figure:
        panels = figure.subplots(1, 2 if scored else 1, squeeze=False)[0]
        _plot(panels[0], numbers, energy, log=True)
        panels[0].set(xlabel="epoch", ylabel="energy a sample")
        if scored:
            _plot(panels[1], numbers, scored, log=False)
            panels[1].set(xlabel="epoch", ylabel="accuracy")
            panels[1].legend(loc="lower right")
    return figure


def energy_trace(trace: Mapping[str, ArrayLike]) -> Picture:
    """The energy of each error at each step of one relaxation: a result's `trace`."""
    steps = max((len(as_array(curve)) for curve in trace.values()), default=0)
    return _named_curves("Energy of each error", range(steps), trace, "step", "energy a sample")


def update_sizes(history: Sequence[Epoch]) -> Picture:
    """The size of each edge's update in the middle batch of each epoch of a traced fit."""
    traced = [epoch for epoch in history if epoch.update_sizes]
    edges = traced[0].update_sizes if traced else {}
    curves = {edge: [epoch.update_sizes[edge] for epoch in traced] for edge in edges}
    numbers = [epoch.number for epoch in traced]
    return _named_curves("Update of each edge", numbers, curves, "epoch", "size of the update")


def _named_curves(
    title: str, x: Sequence[int], curves: Mapping[str, ArrayLike], across: str, up: str
) -> Picture:
    with canvas(title, 7.5, 4, {across: x, **curves}) as figure:
        plot_named(figure.subplots(), x, curves, across, up)
    return figure


def plot_named(
    axes: Axes, x: Sequence[int], curves: Mapping[str, ArrayLike], across: str, up: str
) -> None:
    _plot(axes, x, curves, log=True)
    axes.set(xlabel=across, ylabel=up)
    if 0 < len(curves) <= _MOST_NAMED_CURVES:
        names = [plain(name, longest=40) for name in curves]
        axes.legend(axes.lines, names, loc="center left", bbox_to_anchor=(1, 0.5))


def _plot(axes: Axes, x: Sequence[int], curves: Mapping[str, object], *, log: bool) -> None:
    lines = {name: as_array(curve).astype(float) for name, curve in curves.items()}
    for (name, values), (line, marker) in zip(lines.items(), cycle(_STROKES)):
        present = ~np.isnan(values)
        stroke = line + marker * int(present.sum() <= 30)
        axes.plot(np.asarray(x)[present], values[present], stroke, markersize=4, label=name)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    positive = np.concatenate([[], *(values[values > 0] for values in lines.values())])
    if log and positive.size and positive.max() > 20 * positive.min():
        axes.set_yscale("log", nonpositive="mask")
    axes.grid(alpha=0.25)


def perplexity_by_context(
    title: str, least: int, perplexities: np.ndarray, baselines: Mapping[str, float]
) -> Picture:
    """By how many characters the network had read, from `least` on."""
    read = least + np.arange(len(perplexities))
    curves = {"network": perplexities} | {k: np.full(len(read), v) for k, v in baselines.items()}
    with canvas(title, 6.5, 3.8, {"characters read": read, **curves}) as figure:
        axes = figure.subplots()
        for (name, curve), (line, _) in zip(curves.items(), _STROKES, strict=False):
            axes.plot(read, curve, line, marker="o" * (len(read) == 1), label=name)
        axes.set(xlabel="characters read", ylabel="perplexity a character", ylim=(0, None))
        figure.legend(loc="outside right center")
    return figure
