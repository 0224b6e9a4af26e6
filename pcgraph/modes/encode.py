"""encode: clamp the inputs and read each free group's relaxed values.

The score is that of a linear probe on the latent groups. The baseline probes the inputs.
"""

from collections import defaultdict
from typing import Any, ClassVar

import numpy as np

from pcgraph.data import Dataset, Encoding
from pcgraph.data.classes import Classes
from pcgraph.data.columns import are_classes
from pcgraph.data.dataset import is_empty
from pcgraph.modes.items import Items
from pcgraph.modes.mode import Mode
from pcgraph.modes.outcome import Outcome, with_baseline
from pcgraph.modes.query import Query
from pcgraph.topology import Topology

_PROBED_ITEMS = 2000
_PENALTIES = np.logspace(-4, 2, 13)  # times the mean eigenvalue


class Encode(Mode):
    defaults: ClassVar = {"steps": 100, "tolerance": 1e-3}
    options = ("clamp", "keep", "part")
    uses_trained_items = only_if_asked = True

    def obstacle(self, topology: Topology, encoding: Encoding | None) -> str | None:
        if all(group.sensory for group in topology.groups.values()):
            return "the network has no latent group"
        return super().obstacle(topology, encoding)

    def main_metric(self, has_classes: bool) -> str:
        return "accuracy"

    def read_groups(self, query: Query) -> tuple[str, ...]:
        return tuple(name for name, group in query.topology.groups.items() if not group.sensory)

    def answer(self, query: Query, encoding: Encoding, items: Items) -> Outcome:
        test, latent = items.need_test(), self.read_groups(query)
        codes, labels = encoded(query, test), _classes_of(encoding, test)
        metrics: dict[str, Any] = {"items": len(test)}
        if items.trained and labels is not None:
            count = min(len(items.trained), _PROBED_ITEMS)
            trained = items.trained.take(np.linspace(0, len(items.trained) - 1, count).astype(int))
            taught = _classes_of(encoding, trained)
            scored = np.zeros(len(test), bool)
            scored[items.scored] = ~is_empty(labels)[items.scored]
            if taught is not None and scored.any():
                classes, kept = Classes.of(taught), ~is_empty(taught)
                targets = classes.one_hot(classes.numbers(taught[kept]))

                def score(fitted: list[np.ndarray], asked: list[np.ndarray]) -> dict[str, float]:
                    guesses = _probe(_joined(fitted)[kept], targets, _joined(asked)[scored])
                    right = guesses.argmax(axis=1) == classes.numbers(labels[scored])
                    return {"accuracy": float(right.mean())}

                own = score(*([x[n] for n in latent] for x in (encoded(query, trained), codes)))
                raw = score(*([query.truth(query.input, x)] for x in (trained, test)))
                metrics = with_baseline(own, raw) | items.test_counts()
        return Outcome(
            codes,
            metrics,
            lambda pictures, title: pictures.latents(codes[latent[-1]], labels, title),
        )


def encoded(query: Query, inputs: Any, known: Any = None) -> dict[str, np.ndarray]:
    """The relaxed values of each group that is not given."""
    given, parts = query.inputs(inputs), defaultdict(list)
    free = [name for name in query.topology.groups if name not in given]
    for cue in query.cues(given, known):
        result = query.relax(
            cue.values, known=cue.known or None, read=tuple(free), position=cue.rows.start
        )
        for name in free:
            parts[name].append(result.values[name].numpy(force=True))
    return {name: np.concatenate(own) for name, own in parts.items()}


def _classes_of(encoding: Encoding, dataset: Dataset) -> np.ndarray | None:
    """The data may have classes although the network has no group for them."""
    if encoding.label:
        if not encoding.classes or not encoding.has_labels(dataset):
            return None
        names = np.array([*map(str, encoding.classes), "", "(another class)"], object)
        return names[encoding.class_numbers(dataset)]  # UNLABELLED is -2, and UNSEEN -1
    labels, used = dataset.labels, {f for codec in encoding.codecs.values() for f in codec.fields}
    if labels is None or labels.ndim > 1 or dataset.label in used or is_empty(labels).all():
        return None
    return labels if are_classes(labels) else None


def _joined(groups: list[np.ndarray]) -> np.ndarray:
    return np.hstack([values.reshape(len(values), -1) for values in groups])


def _probe(x: np.ndarray, targets: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Ridge regression, with the penalty of the least generalised cross-validation error."""
    mean, offset = np.ma.masked_invalid(x).mean(axis=0).filled(0), targets.mean(axis=0)
    x, y = np.nan_to_num(x - mean).astype(np.float64), targets - offset
    wide = x.shape[1] > len(x)
    values, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    kept = values > 1e-10 * values[-1]
    if not kept.any():
        return np.tile(offset, (len(asked), 1))
    values, vectors = values[kept], vectors[:, kept]
    axes = x.T @ vectors / np.sqrt(values) if wide else vectors
    along = axes.T @ (x.T @ y)
    explained = np.square(along).sum(axis=1) / values

    def error(penalty: float) -> float:
        shares = values / (values + penalty)
        left = np.square(y).sum() - explained @ (2 * shares - shares**2)
        return left / (len(x) - 1 - shares.sum()) ** 2

    penalty = min(_PENALTIES * values.mean(), key=error)
    return np.nan_to_num(asked - mean) @ (axes @ (along / (values + penalty)[:, None])) + offset
