"""Values and errors over the steps of a relaxation, or the frames of a stream."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pcgraph.errors import UsageError
from pcgraph.pictures.curves import plot_named
from pcgraph.system.canvas import (
    SCALES,
    Picture,
    as_array,
    canvas,
    plain,
    signed_bar,
    spaced,
)

_MOST_MAPS, _MAPS_ACROSS, _MOST_NEURONS = 9, 3, 256


def activity(recording: Mapping[str, Any], sample: int = 0, time: str = "step") -> Picture:
    """One sample of a result's `recording`: the size of each value and error, and each neuron's.

    Any mapping of names to `[time, batch, ...]` will do. A name with a colon is an error's.
    """
    if not isinstance(recording, Mapping) or not recording:
        raise UsageError("activity needs result.recording, from infer(..., record=True)")
    shapes = [tuple(x.shape) for x in recording.values()]
    if any(len(shape) < 3 or shape[:2] != shapes[0][:2] for shape in shapes):
        raise UsageError(f"each part of a recording is [{time}, batch, ...], not {shapes}")
    length, batch = shapes[0][:2]
    if not 0 <= sample < batch:
        raise UsageError(f"the recording has the samples 0 to {batch - 1}, not {sample}")
    paths = {name: as_array(x[:, sample]).reshape(length, -1) for name, x in recording.items()}
    sizes = {name: np.sqrt(np.square(path).mean(axis=1)) for name, path in paths.items()}
    curves = {
        "value": {name: size for name, size in sizes.items() if ":" not in name},
        "error": {name: size for name, size in sizes.items() if ":" in name},
    }
    curves = {kind: own for kind, own in curves.items() if own}
    mapped = list(paths)
    if len(mapped) > _MOST_MAPS:
        mapped = [name for name, path in paths.items() if (path != path[0]).any()] or mapped
        mapped = [mapped[place] for place in spaced(len(mapped), _MOST_MAPS)]

    numbers = {f"rms of {name}": size for name, size in sizes.items()}
    for name in mapped:
        neurons = spaced(paths[name].shape[1], _MOST_NEURONS)
        numbers |= {name: paths[name][:, neurons], f"neurons of {name}": neurons}
    across = min(len(mapped), _MAPS_ACROSS)
    rows = -(-len(mapped) // across)
    title = "Activity and error over time"
    with canvas(title, max(3.7 * across, 5.5 * len(curves)), 3 + 2.2 * rows, numbers) as picture:
        top, bottom = picture.subfigures(2, squeeze=False, height_ratios=(2.7, 2.2 * rows)).flat
        for place, (kind, own) in enumerate(curves.items(), 1):
            axes = top.add_subplot(1, len(curves), place)
            plot_named(axes, range(length), own, time, f"{kind}, root mean square")
        for place, name in enumerate(mapped, 1):
            axes = bottom.add_subplot(rows, across, place)
            _over_time(axes, name, numbers[name], paths[name].shape[1])
            axes.set_xlabel(time)
    return picture


def _over_time(axes: Axes, name: str, path: np.ndarray, neurons: int) -> None:
    norm = signed_bar(axes, "error" if ":" in name else "value", path)
    extent = -0.5, len(path) - 0.5, neurons - 0.5, -0.5
    axes.imshow(
        path.T, SCALES["signed"], norm, aspect="auto", interpolation="nearest", extent=extent
    )
    axes.set(title=plain(name, 40), ylabel="neuron")
    axes.locator_params(integer=True, min_n_ticks=1, nbins=5)
