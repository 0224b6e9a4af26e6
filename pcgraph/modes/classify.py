"""classify: clamp the inputs and read the class. The baseline is the commonest training class."""

from typing import Any, ClassVar

import numpy as np

from pcgraph.data import UNLABELLED, Encoding
from pcgraph.modes.chunks import Chunk
from pcgraph.modes.items import Items
from pcgraph.modes.mode import Mode
from pcgraph.modes.outcome import Outcome, with_baseline
from pcgraph.modes.query import Query


class Classify(Mode):
    defaults: ClassVar = {"steps": 100, "tolerance": 1e-3}
    options = ("clamp", "keep", "part", "try_classes")
    needs_label = needs_classes = infers_missing_values = True

    def main_metric(self, has_classes: bool) -> str:
        return "accuracy"

    def answer(self, query: Query, encoding: Encoding, items: Items) -> Outcome:
        test, classes = items.need_test(), encoding.classes or []
        scores = read_label(query, test)
        predicted = encoding.decode(query.label, scores)
        chosen, truth = scores.reshape(len(scores), -1).argmax(axis=1), None
        metrics: dict[str, Any] = {"items": len(test)}
        if encoding.has_labels(test):
            metrics, labels = items.test_counts(), encoding.class_numbers(test)[items.scored]
            if np.any(labels != UNLABELLED):
                chosen, truth = chosen[items.scored], labels
                commonest = items.training_mean(encoding, query.label).argmax()
                own = _accuracy(chosen, truth) | _per_class(classes, chosen, truth)
                metrics = with_baseline(own, _accuracy(commonest, truth)) | metrics
        return Outcome(
            {"predicted": predicted},
            metrics,
            lambda pictures, title: pictures.confusion_matrix(title, classes, chosen, truth),
            predicted,
        )


def read_label(query: Query, inputs: Any, known: Any = None) -> np.ndarray:
    """What the network predicts for the label's neurons."""
    cues = query.cues(query.inputs(inputs), known)
    if query.task["try_classes"]:
        return np.concatenate([_class_of_least_energy(query, cue) for cue in cues])
    return query.answers(cues, query.label)


def _class_of_least_energy(query: Query, cue: Chunk) -> np.ndarray:
    """Clamp each class in turn. The answer is the label's neurons as they are for the best."""
    label, items = query.topology.group(query.label), len(cue.values[query.input])
    classes = np.where(np.eye(label.size, dtype=bool), *label.range[::-1]).astype(np.float32)
    energies = []
    for row in classes:
        given = cue.values | {label.name: np.tile(row, (items, 1))}
        result = query.relax(given, known=cue.known or None, read=[label.name], diagnostics=True)
        energies.append(result.energy.tolist())
    return classes[np.argmin(energies, axis=0)].reshape(items, *label.known_shape)


def _accuracy(chosen: Any, truth: np.ndarray) -> dict[str, Any]:
    return {"accuracy": float(np.sum(chosen == truth) / np.sum(truth != UNLABELLED))}


def _per_class(classes: list[Any], chosen: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    counts = np.bincount(truth[truth >= 0], minlength=len(classes))
    right = np.bincount(truth[chosen == truth], minlength=len(classes))
    return {
        "per_class": {str(classes[n]): float(right[n] / counts[n]) for n in counts.nonzero()[0]}
    }
