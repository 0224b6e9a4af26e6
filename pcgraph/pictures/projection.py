"""The values of a group for many items, in two dimensions."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.patheffects import withStroke

from pcgraph.errors import UsageError
from pcgraph.system.canvas import (
    COLOURS,
    SCALES,
    Picture,
    as_array,
    canvas,
    colour_bar,
    explain_gaps,
    plain,
)

_MARKERS = "os^Dv"  # five, beside six colours, so that thirty classes all differ
_MOST_CLASSES = 30
_MOST_AS_SHAPES = 2000  # more points than this are an image inside an SVG or a PDF


def latents(
    values: Any, labels: Any = None, title: str = "Latents", meaning: str = "label"
) -> Picture:
    """Each item's `values`, along their first two principal components. Two neurons stay as is.

    `labels` colour the items: by class, or by a scale if they are numbers of many kinds.
    `meaning` says what they are.
    """
    rows = as_array(values)
    if (
        rows.ndim < 2
        or rows.dtype.kind not in "biuf"
        or not np.isfinite(rows).all()
        or not rows.size
    ):
        raise UsageError("latents needs finite numbers, with a row for each item")
    points, names = _projected(rows.reshape(len(rows), -1))
    numbers = dict(zip(names, points.T, strict=True))
    if labels is not None:
        numbers[meaning] = labels = as_array(labels).ravel()
        if len(labels) != len(rows):
            raise UsageError(f"there are {len(rows):,} items, but {len(labels):,} labels")
    style: Any = {"s": 10, "linewidths": 0, "rasterized": len(points) > _MOST_AS_SHAPES}
    x, y = points.T
    with canvas(title, 6.6, 5.2, numbers) as picture:
        axes = picture.add_subplot(xlabel=names[0], ylabel=names[1])
        if labels is None:
            axes.scatter(x, y, **style)
        elif _are_classes(labels):
            _by_class(axes, points, labels, style).set_title(meaning)
        else:
            dots = axes.scatter(x, y, c=labels, cmap=SCALES["heat"], plotnonfinite=True, **style)
            dots.set(edgecolor="0.5", linewidth=0.2)  # or the palest would vanish
            colour_bar(axes, meaning, dots.cmap, dots.norm)
            if np.isnan(labels).any():
                explain_gaps(picture, dots.cmap, "no label")
    return picture


def _projected(rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """`[items, 2]`, and what its two columns are."""
    from scipy.sparse.linalg import svds

    if rows.shape[1] == 2:
        return rows, ["neuron 0", "neuron 1"]
    centred = rows - rows.mean(axis=0, dtype=np.float64)
    total, points = np.square(centred).sum(), np.zeros((len(rows), 2))
    if total:
        few = min(rows.shape) <= 2  # too few for `svds`
        *_, axes = np.linalg.svd(centred, full_matrices=False) if few else svds(centred, 2, rng=0)
        # The sign of a component is arbitrary, so its largest entry is made positive.
        found = [centred @ axis * np.sign(axis[np.abs(axis).argmax()]) for axis in axes]
        points[:, : len(found)] = np.transpose(sorted(found, key=np.var, reverse=True))
    shares = np.square(points).sum(axis=0) / (total or 1)
    return points, [
        f"component {n}, {share:.0%} of the variance" for n, share in enumerate(shares, 1)
    ]


def _are_classes(labels: np.ndarray) -> bool:
    if labels.dtype.kind not in "iuf":
        return True
    kinds = np.unique(labels[np.isfinite(labels)])
    return len(kinds) <= _MOST_CLASSES and not (kinds % 1).any()


def _by_class(axes: Axes, points: np.ndarray, labels: np.ndarray, style: Any) -> Legend:
    """Past the limit, the rarest classes are drawn as one."""
    comparable = labels.astype(str) if labels.dtype == object else labels
    classes, of_item, counts = np.unique(comparable, return_inverse=True, return_counts=True)
    room = _MOST_CLASSES - (len(classes) > _MOST_CLASSES)
    named = np.sort(np.argsort(-counts, kind="stable")[:room])
    members = [(plain(classes[n]) or "no label", of_item == n) for n in named]
    if len(named) < len(classes):
        members.append(("others", ~np.isin(of_item, named)))
    marks = [
        axes.scatter(*points[own].T, color=colour, marker=marker, **style)
        for (_, own), colour, marker in zip(members, cycle(COLOURS), cycle(_MARKERS))
    ]
    halo = [withStroke(linewidth=3, foreground="white")]
    for name, own in members[: len(named)]:  # small markers of one colour are hard to tell apart
        x, y = np.median(points[own], axis=0)
        axes.text(x, y, name, ha="center", va="center", path_effects=halo, in_layout=False)
    place: Any = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "ncols": 1 + len(marks) // 16}
    return axes.legend(marks, [name for name, _ in members], markerscale=2, **place)
