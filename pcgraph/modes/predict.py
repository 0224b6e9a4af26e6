"""predict: clamp the inputs and read the label in its units. The baseline is the training mean."""

from typing import Any

import numpy as np

from pcgraph.data import Encoding
from pcgraph.modes.classify import Classify, read_label
from pcgraph.modes.items import Items
from pcgraph.modes.outcome import Outcome, with_baseline
from pcgraph.modes.query import Query
from pcgraph.modes.text import scored_text


class Predict(Classify):
    """Labels that are classes are classified."""

    needs_classes, on_text = False, True

    def is_redundant(self, encoding: Encoding) -> bool:
        return encoding.classes is not None

    def main_metric(self, has_classes: bool) -> str:
        return "accuracy" if has_classes else "rmse"

    def answer(self, query: Query, encoding: Encoding, items: Items) -> Outcome:
        if encoding.text:
            return scored_text(query, items)
        if encoding.classes is not None:
            return super().answer(query, encoding, items)
        test, label = items.need_test(), query.label
        predicted = encoding.decode(label, read_label(query, test))
        columns, truth = predicted.reshape(len(test), -1), None
        metrics: dict[str, Any] = {"items": len(test)}
        if encoding.has_labels(test):
            labels = encoding.decode(label, query.truth(label, test)).reshape(columns.shape)
            metrics, labels = items.test_counts(), labels[items.scored]
            if not np.isnan(labels).all():
                columns, truth = columns[items.scored], labels
                mean = encoding.decode(label, items.training_mean(encoding, label)).reshape(1, -1)
                metrics = with_baseline(_scores(columns, truth), _scores(mean, truth)) | metrics
        names = encoding.codecs[label].fields
        if len(names) != columns.shape[1]:
            names = tuple(f"{names[0]}.{number + 1}" for number in range(columns.shape[1]))
        return Outcome(
            {"predicted": predicted},
            metrics,
            lambda pictures, title: pictures.fit_to_targets(title, names, columns, truth),
            predicted,
        )


def _scores(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    targets = np.ma.masked_invalid(truth.astype(np.float64))
    misses = targets - predicted
    mse = float(np.square(misses).mean())
    variance = float(np.square(targets - targets.mean(axis=0)).mean())
    scores = {"rmse": mse**0.5, "mae": float(abs(misses).mean()), "mse": mse}
    return scores | ({"r2": 1 - mse / variance} if variance > 0 else {})
