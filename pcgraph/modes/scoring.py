"""How far answers are from the truth, for images, arrays and tables."""

import numpy as np

from pcgraph.modes.query import Query


def comparable(query: Query, group: str, values: np.ndarray) -> np.ndarray:
    """The values of neurons as numbers to score and draw, NaN where they are unknown.

    They are in the data's units. A mixed table has no common unit, so each of its numbers is
    scaled to 0 to 1, and each word is the position of its most active neuron.
    """
    if not query.is_mixed(group):
        return query.decode(group, values)
    columns = np.split(scaled(query, group, values), np.cumsum(query.column_sizes(group))[:-1], 1)
    for number, neurons in enumerate(columns):
        if neurons.shape[1] > 1:
            columns[number] = np.where(np.isnan(neurons[:, 0]), np.nan, neurons.argmax(axis=1))
    return np.column_stack(columns)


def scaled(query: Query, group: str, values: np.ndarray) -> np.ndarray:
    """The values of neurons as [n, size], on a scale of 0 to 1."""
    low, high = query.topology.group(group).range
    return (values.reshape(len(values), -1) - low) / (high - low)


def item_errors(query: Query, group: str, answer: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each item's mean squared error between `comparable` values. A wrong word counts as 1.

    Missing values are left out, and an item that has no others gives NaN.
    """
    squares = np.square(answer - truth).reshape(len(truth), -1)
    if query.is_mixed(group):
        squares = np.where(np.array(query.column_sizes(group)) > 1, np.sign(squares), squares)
    errors = squares.mean(axis=1, dtype=np.float64)
    partial = np.isnan(errors)
    errors[partial] = np.ma.masked_invalid(squares[partial]).mean(axis=1).filled(np.nan)
    return errors


def mean_metric(name: str, values: np.ndarray) -> dict[str, float]:
    """The metric `name` as the mean of the values that are not NaN; none if there are none."""
    present = values[~np.isnan(values)]
    return {name: float(present.mean())} if len(present) else {}
