"""From the label's neurons to a probability for each class, and how well those are calibrated."""

import numpy as np

from pcgraph.topology import Topology

_BINS = 15
# A squared error pulls confident answers towards the mean. benchmarks/calibration.py checks this.
_POWER = 1.5
_FLOOR = 1e-3  # shared by the classes, since least squares cannot show that one is impossible
_SHARPNESSES = np.geomspace(1 / 8, 8, 97)


def from_scores(topology: Topology, label: str, scores: np.ndarray) -> np.ndarray:
    """A loss of probabilities predicts them. Any other estimates them, by least squares."""
    rows = scores.reshape(len(scores), -1).astype(np.float64)
    losses = {error.loss for error in topology.errors.values() if error.group == label}
    if losses and losses <= {"cross_entropy", "flat_cross_entropy", "bernoulli"}:
        weights = rows.clip(np.finfo(np.float32).tiny)
    else:
        low, high = topology.group(label).range
        weights = _nearest_distribution((rows - low) / (high - low)) ** _POWER
        weights = _normalised(weights) + _FLOOR / rows.shape[1]
    return _normalised(weights)


def from_energies(topology: Topology, energies: np.ndarray) -> np.ndarray:
    """The Boltzmann distribution over the classes, at the temperature of contrastive training."""
    gaps = energies - energies.min(axis=1, keepdims=True)
    return _normalised(np.exp(-gaps / topology.train.get("temperature", 1.0)))


def sharpened(probabilities: np.ndarray, sharpness: float) -> np.ndarray:
    """Temperature scaling, at the temperature `1 / sharpness`."""
    return probabilities if sharpness == 1 else _normalised(probabilities**sharpness)


def best_sharpness(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """That of the least cross-entropy. As in Platt scaling, the targets allow for one mistake
    more than was seen, so that a few right answers do not lead to certainty."""
    items, classes = probabilities.shape
    targets = np.full((items, classes), 1 / (items + 2) / max(classes - 1, 1))
    targets[np.arange(items), truth] = (items + 1) / (items + 2)

    def loss(sharpness: float) -> float:
        return -np.vdot(targets, np.log(sharpened(probabilities, sharpness).clip(1e-30)))

    return float(min(_SHARPNESSES, key=loss))


def calibration_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over equal bins of confidence."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(truth))


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=1, keepdims=True)


def _nearest_distribution(rows: np.ndarray) -> np.ndarray:
    """The Euclidean projection of each row onto the simplex."""
    sums = np.sort(rows)[:, ::-1].cumsum(axis=1)
    threshold = ((sums - 1) / np.arange(1, rows.shape[1] + 1)).max(axis=1, keepdims=True)
    return np.maximum(rows - threshold, 0)
