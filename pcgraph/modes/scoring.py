"""How far answers are from the truth, for images, arrays and tables."""

import numpy as np

from pcgraph.modes.query import Query


def item_errors(query: Query, group: str, answer: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each item's mean squared error in the data's units, from the values of neurons.

    Words, booleans and dates share no unit with numbers, so a mixed table gets `scaled_errors`.
    """
    if query.is_mixed(group):
        return scaled_errors(query, group, answer, truth)
    return _row_means(np.square(comparable(query, group, answer) - comparable(query, group, truth)))


def scaled_errors(query: Query, group: str, answer: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The same, with each number scaled to 0 to 1. A wrong word counts as an error of 1."""
    misses = _scaled_columns(query, group, answer) - _scaled_columns(query, group, truth)
    if query.is_mixed(group):
        words = np.array(query.column_sizes(group)) > 1
        misses[:, words] = np.sign(misses[:, words])
    return _row_means(np.square(misses))


def comparable(query: Query, group: str, values: np.ndarray) -> np.ndarray:
    """The values of neurons as numbers to subtract and draw, NaN where they are unknown."""
    if query.is_mixed(group):
        return _scaled_columns(query, group, values)
    return query.decode(group, values)


def mean_metric(name: str, values: np.ndarray) -> dict[str, float]:
    """The metric `name` as the mean of the values that are not NaN; none if there are none."""
    present = values[~np.isnan(values)]
    return {name: float(present.mean())} if len(present) else {}


def _scaled_columns(query: Query, group: str, values: np.ndarray) -> np.ndarray:
    """[n, columns]: a number from 0 to 1, or the position of a word's most active neuron."""
    low, high = query.topology.group(group).range
    unit = (values.reshape(len(values), -1) - low) / (high - low)
    if not query.is_mixed(group):
        return unit
    columns = np.split(unit, np.cumsum(query.column_sizes(group))[:-1], axis=1)
    for number, neurons in enumerate(columns):
        if neurons.shape[1] > 1:
            columns[number] = np.where(np.isnan(neurons[:, 0]), np.nan, neurons.argmax(axis=1))
    return np.column_stack(columns)


def _row_means(squares: np.ndarray) -> np.ndarray:
    """Missing values are left out, and an item that has no others gives NaN."""
    squares = squares.reshape(len(squares), -1)
    present = ~np.isnan(squares)
    with np.errstate(invalid="ignore"):
        return squares.sum(axis=1, dtype=np.float64, where=present) / present.sum(axis=1)
