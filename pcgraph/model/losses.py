"""How an error compares a group's value `x` with the `drive` that its edges and bias add up to."""

from dataclasses import dataclass
from typing import NamedTuple

from pcgraph.model.activations import ACTIVATIONS, Activation
from pcgraph.plan.nodes import (
    Node,
    Value,
    absolute,
    exp,
    log,
    max_neurons,
    maximum,
    sum_neurons,
    where,
)

_TINY = 1e-30


class Comparison(NamedTuple):
    x: Value
    drive: Value
    precision: Value
    size: int
    clamped: Value  # 1 at the neurons that are clamped, and 0 at the others


class Loss:
    """`precision / 2 * |x - drive|^2`. Subclasses change the prediction, the distance or both."""

    steepest = 1.0
    gaussian = True  # whether a free neuron's energy is the squared distance to its prediction

    def prediction(self, drive: Value, size: int) -> Value:
        """The `x` of least energy."""
        return drive

    def through(self, signal: Value, drive: Value, size: int) -> Value:
        """Turn a derivative by the prediction into one by the drive."""
        return signal

    def energy(self, at: Comparison) -> Value:
        """One number for each sample."""
        # In terms of the weighted error, so that the plain one need not be kept too.
        weighted = self.push(at)
        if isinstance(at.precision, Node):
            return sum_neurons(weighted * weighted * (0.5 / at.precision), at.size)
        return sum_neurons(weighted * weighted, at.size) * (0.5 / at.precision)

    def push(self, at: Comparison) -> Value:
        """The derivative of the energy by a free `x`."""
        return (at.x - self.prediction(at.drive, at.size)) * at.precision

    def pull(self, at: Comparison) -> Value:
        """Minus the derivative of the energy by `drive`."""
        return self.through(self.push(at), at.drive, at.size)


SQUARED = Loss()


@dataclass
class Activated(Loss):
    """`precision / 2 * |x - f(drive)|^2`"""

    activation: Activation

    def __post_init__(self) -> None:
        self.steepest = max(self.activation.steepest, 1.0)

    def prediction(self, drive: Value, size: int) -> Value:
        return self.activation.function(drive)

    def through(self, signal: Value, drive: Value, size: int) -> Value:
        return signal * self.activation.slope(drive)


class _OfProbabilities(Loss):
    """A divergence at clamped neurons, and the squared distance to the prediction at free ones.

    A cross-entropy is linear in `x`, so under it a free neuron would run away.
    """

    def _divergence(self, at: Comparison) -> Value:
        raise NotImplementedError

    def energy(self, at: Comparison) -> Value:
        miss = at.x - self.prediction(at.drive, at.size)
        each = where(at.clamped, self._divergence(at), miss * miss * 0.5)
        return sum_neurons(each, at.size) * at.precision


def _x_log_x(x: Value) -> Value:
    return x * log(maximum(x, _TINY))


class Bernoulli(Activated, _OfProbabilities):
    """Each neuron is a coin with the chance `sigmoid(drive)`. The entropy of `x` is left out."""

    def _divergence(self, at: Comparison) -> Value:
        softplus = maximum(at.drive, 0.0) + log(exp(-absolute(at.drive)) + 1.0)
        return softplus - at.x * at.drive + _x_log_x(at.x) + _x_log_x(1.0 - at.x)

    def pull(self, at: Comparison) -> Value:
        return self.push(at) * where(at.clamped, 1.0, self.activation.slope(at.drive))


class CrossEntropy(_OfProbabilities):
    """The group is one choice with the chances `q = softmax(drive)`.

    Each neuron adds `x log(x / q) - x + q`, so a one-hot `x` costs `-log q` of its class.
    """

    def _log_chances(self, drive: Value, size: int) -> Value:
        shifted = drive - max_neurons(drive, size)
        return shifted - log(sum_neurons(exp(shifted), size))

    def prediction(self, drive: Value, size: int) -> Value:
        return exp(self._log_chances(drive, size))

    def through(self, signal: Value, drive: Value, size: int) -> Value:
        return self._centred(signal * self.prediction(drive, size), drive, size)

    def _centred(self, signal: Value, drive: Value, size: int) -> Value:
        """Turn a derivative by `log q` into one by the drive."""
        return signal - self.prediction(drive, size) * sum_neurons(signal, size)

    def _divergence(self, at: Comparison) -> Value:
        log_chances = self._log_chances(at.drive, at.size)
        return _x_log_x(at.x) - at.x * log_chances - at.x + exp(log_chances)

    def pull(self, at: Comparison) -> Value:
        weight = where(at.clamped, 1.0, self.prediction(at.drive, at.size))
        return self._centred(self.push(at) * weight, at.drive, at.size)


LOSSES: dict[str, Loss] = {
    "squared": SQUARED,
    "bernoulli": Bernoulli(ACTIVATIONS["sigmoid"]),
    "cross_entropy": CrossEntropy(),
}
