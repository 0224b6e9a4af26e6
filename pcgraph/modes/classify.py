"""classify: clamp the inputs and read the class. The baseline is the commonest training class."""

from typing import Any, ClassVar

import numpy as np

from pcgraph.data import UNLABELLED, Encoding
from pcgraph.modes.chunks import Chunk
from pcgraph.modes.items import Items
from pcgraph.modes.mode import Mode
from pcgraph.modes.outcome import Outcome, with_baseline
from pcgraph.modes.probabilities import calibration_error, from_energies, from_scores, sharpened
from pcgraph.modes.query import Query


class Classify(Mode):
    defaults: ClassVar = {"steps": 100, "tolerance": 1e-3}
    options = ("clamp", "keep", "part", "try_classes")
    needs_label = needs_classes = infers_missing_values = True

    def main_metric(self, has_classes: bool) -> str:
        return "accuracy"

    def answer(self, query: Query, encoding: Encoding, items: Items) -> Outcome:
        test, classes = items.need_test(), encoding.classes or []
        scores, probabilities = read_classes(query, test)
        probabilities = sharpened(probabilities, query.sharpness)
        predicted = encoding.decode(query.label, scores)
        chosen, truth = scores.reshape(len(scores), -1).argmax(axis=1), None
        metrics: dict[str, Any] = {"items": len(test)}
        if encoding.has_labels(test):
            metrics, labels = items.test_counts(), encoding.class_numbers(test)[items.scored]
            if np.any(labels != UNLABELLED):
                chosen, truth = chosen[items.scored], labels
                commonest = items.training_mean(encoding, query.label).argmax()
                labelled = truth != UNLABELLED
                ece = calibration_error(probabilities[items.scored][labelled], truth[labelled])
                ece = round(ece, 5)  # the further digits depend on the batch
                own = _accuracy(chosen, truth) | {"ece": ece} | _per_class(classes, chosen, truth)
                metrics = with_baseline(own, _accuracy(commonest, truth)) | metrics
        return Outcome(
            {"predicted": predicted, "probabilities": probabilities, "classes": np.array(classes)},
            metrics,
            lambda pictures, title: pictures.confusion_matrix(title, classes, chosen, truth),
            predicted,
        )


def read_label(query: Query, inputs: Any, known: Any = None) -> np.ndarray:
    """What the network predicts for the label's neurons."""
    if query.task["try_classes"]:
        return read_classes(query, inputs, known)[0]
    return query.answers(query.cues(query.inputs(inputs), known), query.label)


def read_classes(query: Query, inputs: Any, known: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The label's neurons, and the probability of each class before calibration."""
    if not query.task["try_classes"]:
        scores = read_label(query, inputs, known)
        return scores, from_scores(query.topology, query.label, scores)
    label = query.topology.group(query.label)
    classes = np.where(np.eye(label.size, dtype=bool), *label.range[::-1]).astype(np.float32)
    cues = query.cues(query.inputs(inputs), known)
    energies = np.concatenate([_energies(query, cue, classes) for cue in cues])
    best = classes[energies.argmin(axis=1)].reshape(-1, *label.known_shape)
    return best, from_energies(query.topology, energies)


def _energies(query: Query, cue: Chunk, classes: np.ndarray) -> np.ndarray:
    """`[items, classes]`, from clamping each class in turn."""
    label, items = query.topology.group(query.label), len(cue.values[query.input])
    energies = []
    for row in classes:
        given = cue.values | {label.name: np.tile(row, (items, 1))}
        result = query.relax(given, known=cue.known or None, read=[label.name], diagnostics=True)
        energies.append(result.energy.tolist())
    return np.transpose(energies)


def _accuracy(chosen: Any, truth: np.ndarray) -> dict[str, Any]:
    return {"accuracy": float(np.sum(chosen == truth) / np.sum(truth != UNLABELLED))}


def _per_class(classes: list[Any], chosen: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    counts = np.bincount(truth[truth >= 0], minlength=len(classes))
    right = np.bincount(truth[chosen == truth], minlength=len(classes))
    return {
        "per_class": {str(classes[n]): float(right[n] / counts[n]) for n in counts.nonzero()[0]}
    }
