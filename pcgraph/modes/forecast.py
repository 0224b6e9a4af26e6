"""forecast: observe a series frame by frame, and let the network run on alone for `horizon` frames.

Each scored frame is predicted `horizon` frames before it is seen. The baseline repeats the last
value that was known then.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from pcgraph.data import Encoding, Series, as_series
from pcgraph.data.series import places_within
from pcgraph.errors import DataError
from pcgraph.modes.items import Items
from pcgraph.modes.mode import Mode
from pcgraph.modes.outcome import Outcome, with_baseline
from pcgraph.modes.query import Query
from pcgraph.modes.scoring import comparable, item_errors
from pcgraph.topology import Topology


class Forecast(Mode):
    defaults = {"horizon": 1}  # noqa: RUF012
    options = ("horizon",)
    in_time = True

    def obstacle(self, topology: Topology, encoding: Encoding | None) -> str | None:
        if reason := super().obstacle(topology, encoding):
            return reason
        roles = encoding or topology
        if topology.predicted.isdisjoint([roles.input, roles.label]):
            return f"no edge enters '{roles.input}', so nothing predicts it"
        return None

    def main_metric(self, has_classes: bool) -> str:
        return "accuracy" if has_classes else "rmse"

    def read_groups(self, query: Query) -> tuple[str, ...]:
        return (forecast_group(query),)

    def answer(self, query: Query, encoding: Encoding, items: Items) -> Outcome:
        series, group, horizon = items.need_test(), forecast_group(query), query.task["horizon"]
        assert isinstance(series, Series)
        rows = np.flatnonzero(series.scored & (places_within(series.lengths) >= horizon))
        ends = series.starts + series.lengths - 1
        # One pass serves both: the last step from each earlier origin, and all steps from the end.
        guesses = np.full((len(series), *query.topology.group(group).known_shape), np.nan, "f")
        future = np.zeros((len(ends), horizon, *guesses.shape[1:]), np.float32)
        for origins, ahead in forecasts(query, series, np.append(rows - horizon, ends)):
            last = np.isin(origins, ends)
            guesses[origins[~last] + horizon] = ahead[~last, -1]
            future[np.searchsorted(ends, origins[last])] = ahead[last]

        truth = query.truth(group, series)
        repeated = _last_known(truth, series)[rows - horizon]
        # Where nothing was known yet, there is nothing to repeat, and neither side is scored.
        wanted = np.where(np.isnan(repeated), np.nan, truth[rows])
        metrics, baseline = (_scores(query, group, x, wanted) for x in (guesses[rows], repeated))
        arrays = {
            "predicted": decoded(query, group, guesses[rows]),
            "times": series.times[rows],
            "future": decoded(query, group, future, axes=2),
            "future_times": series.next_times(horizon),
        }
        if len(ends) == 1:
            arrays |= {name: arrays[name][0] for name in ("future", "future_times")}
        else:
            names = np.arange(len(ends)) if series.names is None else series.names
            arrays["sequence"] = np.repeat(names, series.lengths)[rows]

        def draw(pictures: ModuleType, title: str) -> Any:
            """The first sequence that is scored."""
            number = int(np.searchsorted(ends, rows[0])) if len(rows) else 0
            own, after = slice(series.starts[number], ends[number] + 1), future[number]
            observed, predicted = (
                comparable(query, group, np.concatenate(parts))
                for parts in ((truth[own], after * np.nan), (guesses[own], after))
            )
            if encoding.image_shape(group):
                shown = np.isfinite(predicted).reshape(len(predicted), -1).any(axis=1)
                return pictures.comparison(title, predicted[shown], observed[shown])
            times = np.append(series.times[own], series.next_times(horizon)[number])
            columns = (x.reshape(len(times), -1) for x in (observed, predicted))
            names = () if encoding.classes else query.column_names(group)
            return pictures.forecast(title, names, times, *columns, horizon)

        return Outcome(arrays, with_baseline(metrics, baseline) | {"frames": len(rows)}, draw)


def forecast_group(query: Query) -> str:
    """The label, if an edge predicts one, or else the input."""
    return query.label if query.label in query.topology.predicted else query.input


def continued(query: Query, history: Any) -> np.ndarray:
    """The next frames of each sequence. Those of an array come in its own layout."""
    shape, group = query.topology.group(query.input).known_shape, forecast_group(query)
    series = as_series(history, shape=shape)
    parts = zip(*forecasts(query, series, series.starts + series.lengths - 1), strict=True)
    ends, ahead = map(np.concatenate, parts)
    frames = decoded(query, group, ahead[np.argsort(ends)], axes=2)
    own = series.fields[series.inputs[0]].shape[1:]
    if [n for n in own if n > 1] == [n for n in frames.shape[2:] if n > 1]:
        frames = frames.reshape(*frames.shape[:2], *own)
    listed = isinstance(history, list) or (hasattr(history, "dtype") and history.ndim > 1)
    has_sequence_axis = listed and np.ndim(history[0]) > len(own)
    return frames if len(frames) > 1 or has_sequence_axis else frames[0]


def forecasts(
    query: Query, series: Series, origins: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some of the rows `origins` at a time, and the frames [n, horizon, ...] predicted from each.

    Sequences are observed side by side. The pasts at the origins then run on as one batch.
    """
    values, known = _encoded(query, series)
    is_origin = np.zeros(len(series), bool)
    is_origin[origins] = True
    by_length = np.argsort(series.lengths, kind="stable")
    for chunk in np.split(by_length, range(query.batch, len(by_length), query.batch)):
        starts, lengths = series.starts[chunk], series.lengths[chunk]
        past, branches, waiting = query.past(), [], []
        for frame in range(lengths[-1]):
            rows = starts + np.minimum(frame, lengths - 1)  # an ended sequence idles
            masks = {name: mask[rows] for name, mask in known.items() if not mask[rows].all()}
            given = {name: x[rows] for name, x in values.items()}
            past.add(query.relax(given, known=masks, past=past, read=past.groups))
            if len(own := np.flatnonzero(is_origin[rows] & (frame < lengths))):
                branches.append(past.branch(own))
                waiting.extend(rows[own])
            if len(waiting) >= query.batch or frame == lengths[-1] - 1:
                yield np.array(waiting), run_on(query, branches[0].joined(branches[1:]))
                branches, waiting = [], []


def run_on(query: Query, past: Any) -> np.ndarray:
    """The next `horizon` frames [batch, horizon, ...]. Each becomes a part of `past`."""
    group, frames = forecast_group(query), []
    for _ in range(query.task["horizon"]):
        result = query.relax({}, past=past, read=(group, *past.groups))
        frames.append(result.prediction(group).numpy(force=True))
        past.add(result)
    return np.stack(frames, axis=1)


def decoded(query: Query, group: str, values: np.ndarray, axes: int = 1) -> np.ndarray:
    """In the data's units, or as classes. The first `axes` count the frames."""
    if not values.size:
        return values
    flat = values.reshape(-1, *values.shape[axes:])
    answers = (query.units if group == query.label else query).decode(group, flat)
    return answers.reshape(*values.shape[:axes], *answers.shape[1:])


def _encoded(query: Query, series: Series) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    if isinstance(query.units, Encoding):
        return query.units.encode(series)
    values, size = series.values, query.topology.group(query.input).size
    if values[0].size != size:
        found = list(values.shape[1:])
        raise DataError(f"'{query.input}' has {size:,} neurons, but a frame has the shape {found}")
    values = values.reshape(-1, size)
    return {query.input: np.nan_to_num(values)}, {query.input: ~np.isnan(values)}


def _last_known(values: np.ndarray, series: Series) -> np.ndarray:
    """At each frame, the latest of its sequence's values that is not NaN."""
    flat, rows = values.reshape(len(values), -1), np.arange(len(values))[:, None]
    if not np.isnan(flat).any():
        return values
    firsts = np.repeat(series.starts, series.lengths)[:, None]
    latest = np.maximum.accumulate(np.where(np.isnan(flat), firsts, rows))
    return np.take_along_axis(flat, latest, axis=0).reshape(values.shape)


def _scores(query: Query, group: str, answer: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    present = ~np.isnan(truth).all(axis=tuple(range(1, truth.ndim)))
    if not present.any():
        return {}
    answer, truth = answer[present], truth[present]
    if group == query.label and isinstance(query.units, Encoding) and query.units.classes:
        return {"accuracy": float(np.mean(answer.argmax(axis=1) == truth.argmax(axis=1)))}
    answer, truth = (comparable(query, group, x) for x in (answer, truth))
    weights = np.count_nonzero(~np.isnan(truth).reshape(len(truth), -1), axis=1)
    mse = np.average(item_errors(query, group, answer, truth), weights=weights)
    scores: dict[str, Any] = {"rmse": float(np.sqrt(mse))}
    if len(names := query.column_names(group)) > 1 and not query.is_mixed(group):
        each = np.sqrt(np.ma.masked_invalid(np.square(answer - truth)).mean(axis=0)).tolist()
        scores["per_column"] = {n: x for n, x in zip(names, each, strict=True) if x is not None}
    return scores
