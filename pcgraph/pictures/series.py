"""A forecast over its series."""

from collections.abc import Sequence

import numpy as np
from matplotlib.dates import ConciseDateFormatter

from pcgraph.system.canvas import BLUE, GREY, RED, Picture, canvas, plain

_MOST_COLUMNS, _CLOSE_UP = 4, 60


def forecast(
    title: str,
    names: Sequence[str],
    times: np.ndarray,
    observed: np.ndarray,
    predicted: np.ndarray,
    horizon: int,
) -> Picture:
    """`observed` and `predicted` are [times, columns], and NaN where there is nothing to show.

    The last `horizon` times lie after the series. A long series also gets a close-up of its end.
    """
    count = observed.shape[1]
    names = names or [f"value {n + 1}" if count > 1 else "value" for n in range(count)]
    dated = times.dtype.kind == "M"
    numbers = {"time": np.datetime_as_string(times, "auto") if dated else times}
    for column, name in enumerate(names):
        numbers |= {
            f"observed {name}": observed[:, column],
            f"predicted {name}": predicted[:, column],
        }
    end, rows = len(times) - horizon, min(count, _MOST_COLUMNS)
    firsts = [0, end - _CLOSE_UP] if end > 3 * _CLOSE_UP else [0]
    ahead = f"predicted {horizon:,} frame{'s' * (horizon > 1)} before"
    with canvas(title, 10, 1.4 + 2.2 * rows, numbers) as picture:
        grid = picture.subplots(
            rows, len(firsts), squeeze=False, width_ratios=[3, 2][: len(firsts)]
        )
        for (column, panel), axes in np.ndenumerate(grid):
            past, future = slice(firsts[panel], end), slice(end, None)
            dots = "." if end - firsts[panel] <= 3 * _CLOSE_UP else ""
            style = {"linewidth": 1.2 if dots else 0.6, "marker": dots, "markersize": 4}
            axes.plot(times[past], observed[past, column], color=GREY, label="observed", **style)
            axes.plot(times[past], predicted[past, column], color=BLUE, label=ahead, **style)
            axes.plot(times[future], predicted[future, column], ".-", color=RED, label="forecast")
            axes.set(xlabel="time" if dated else "frame", ylabel=plain(names[column]))
            if dated:
                axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
        picture.legend(handles=grid[0, 0].get_lines(), loc="outside lower center", ncols=3)
    return picture
