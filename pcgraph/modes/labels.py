"""classify and predict: clamp the test inputs, and read the label."""

from typing import Any

import numpy as np

from pcgraph.data import UNLABELLED, Dataset, Encoding
from pcgraph.modes.outcome import Items, Outcome
from pcgraph.modes.query import Query


def classify(query: Query, encoding: Encoding, items: Items) -> Outcome:
    test, classes = items.need_test(), encoding.classes or []
    scores = _read_label(query, test)
    chosen = scores.reshape(len(scores), -1).argmax(axis=1)
    truth = encoding.class_numbers(test) if encoding.has_labels(test) else None
    metrics: dict[str, Any] = {}
    if truth is not None and np.any(truth != UNLABELLED):
        counts = np.bincount(truth[truth >= 0], minlength=len(classes))
        right = np.bincount(truth[chosen == truth], minlength=len(classes))
        metrics["accuracy"] = float(right.sum() / np.sum(truth != UNLABELLED))
        metrics["per_class"] = {
            str(classes[number]): float(right[number] / counts[number])
            for number in np.flatnonzero(counts)
        }
    return Outcome(
        {"predicted": encoding.decode(query.label, scores)},
        metrics | {"items": len(test)},
        lambda pictures, title: pictures.confusion_matrix(title, classes, chosen, truth),
    )


def predict(query: Query, encoding: Encoding, items: Items) -> Outcome:
    """Regression, in the units of the labels. Labels that are classes are classified."""
    if encoding.classes is not None:
        return classify(query, encoding, items)
    test = items.need_test()
    predicted = encoding.decode(query.label, _read_label(query, test))
    columns = predicted.reshape(len(test), -1)
    truth = None
    if encoding.has_labels(test):
        labels = [chunk.with_gaps(query.label) for chunk in query.chunks({query.label: test})]
        truth = encoding.decode(query.label, np.concatenate(labels)).reshape(columns.shape)
    names = encoding.codecs[query.label].fields
    if len(names) != columns.shape[1]:
        names = tuple(f"{names[0]}.{number + 1}" for number in range(columns.shape[1]))
    return Outcome(
        {"predicted": predicted},
        _regression_metrics(columns, truth) | {"items": len(test)},
        lambda pictures, title: pictures.fit_to_targets(title, names, columns, truth),
    )


def _read_label(query: Query, test: Dataset) -> np.ndarray:
    return query.answers(query.cues(query.inputs(test)), query.label)


def _regression_metrics(predicted: np.ndarray, truth: np.ndarray | None) -> dict[str, Any]:
    if truth is None or np.isnan(truth).all():
        return {}
    targets = np.ma.masked_invalid(truth.astype(np.float64))
    misses = targets - predicted
    mse = float(np.square(misses).mean())
    variance = float(np.square(targets - targets.mean(axis=0)).mean())
    metrics = {"rmse": mse**0.5, "mae": float(abs(misses).mean()), "mse": mse}
    return metrics | ({"r2": 1 - mse / variance} if variance > 0 else {})
