"""From the label's neurons to a probability for each class, and how well those are calibrated."""

import numpy as np

from pcgraph.topology import Topology

_BINS = 15
# A squared error pulls confident answers towards the mean. benchmarks/calibration.py checks this.
_SHARPNESS = 1.5


def from_scores(topology: Topology, label: str, scores: np.ndarray) -> np.ndarray:
    """A loss of probabilities predicts them. Any other estimates them, by least squares."""
    rows = scores.reshape(len(scores), -1).astype(np.float64)
    losses = {error.loss for error in topology.errors.values() if error.group == label}
    if losses and losses <= {"cross_entropy", "flat_cross_entropy", "bernoulli"}:
        weights = rows.clip(np.finfo(np.float32).tiny)
    else:
        low, high = topology.group(label).range
        weights = _nearest_distribution((rows - low) / (high - low)) ** _SHARPNESS
    return weights / weights.sum(axis=1, keepdims=True)


def from_energies(topology: Topology, energies: np.ndarray) -> np.ndarray:
    """The Boltzmann distribution over the classes, at the temperature of contrastive training."""
    gaps = energies - energies.min(axis=1, keepdims=True)
    weights = np.exp(-gaps / topology.train.get("temperature", 1.0))
    return weights / weights.sum(axis=1, keepdims=True)


def calibration_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over equal bins of confidence."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(truth))


def _nearest_distribution(rows: np.ndarray) -> np.ndarray:
    """The Euclidean projection of each row onto the simplex."""
    sums = np.sort(rows)[:, ::-1].cumsum(axis=1)
    threshold = ((sums - 1) / np.arange(1, rows.shape[1] + 1)).max(axis=1, keepdims=True)
    return np.maximum(rows - threshold, 0)
