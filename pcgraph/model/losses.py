"""How a term compares its group's value `x` with `mu`, the sum of its edges and its bias."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from pcgraph.model.activations import ACTIVATIONS, Activation
from pcgraph.plan.nodes import (
    Node,
    Value,
    absolute,
    broadcast,
    exp,
    is_zero,
    log,
    max_neurons,
    maximum,
    sum_neurons,
    where,
)
from pcgraph.plan.products import call
from pcgraph.topology import Group

_TINY = 1e-30


class Comparison(NamedTuple):
    x: Value
    mu: Value
    eps: Value  # x - prediction(mu)
    precision: Value
    clamped: Value  # 1 at the neurons that are clamped, and 0 at the others
    counted: Value = 1.0  # 0 at the neurons that are left out, where `eps` is 0 too


class Loss:
    """`precision / 2 * |x - mu|^2`. Subclasses change the prediction, the distance or both."""

    quadratic = True  # in `mu`
    gaussian = True  # whether a free neuron's energy is the squared distance to its prediction
    steepest = 1.0  # a bound on the slope of the prediction

    def __init__(self, group: Group) -> None:
        self.size = group.size

    def prediction(self, mu: Value) -> Value:
        """The `x` of least energy."""
        return mu

    def by_mu(self, by_prediction: Value, mu: Value) -> Value:
        """The chain rule: turn a derivative by the prediction into one by `mu`."""
        return by_prediction

    def E(self, at: Comparison) -> Value:
        """One number for each sample."""
        # In terms of the weighted error, so that the plan need not keep `eps` as well.
        weighted = self.minus_dE_dx(at)
        if isinstance(at.precision, Node):
            return sum_neurons(weighted * weighted * (0.5 / at.precision), self.size)
        return sum_neurons(weighted * weighted, self.size) * (0.5 / at.precision)

    def minus_dE_dx(self, at: Comparison) -> Value:
        """At a free `x`. With this sign, one array serves a squared error as `dE_dmu` too."""
        return at.eps * -at.precision

    def dE_dmu(self, at: Comparison) -> Value:
        return self.by_mu(self.minus_dE_dx(at), at.mu)


class Activated(Loss):
    """`precision / 2 * |x - f(mu)|^2`"""

    quadratic = False

    def __init__(self, group: Group, activation: Activation) -> None:
        super().__init__(group)
        self.activation, self.steepest = activation, max(activation.steepest, 1.0)

    def prediction(self, mu: Value) -> Value:
        return self.activation.function(mu)

    def by_mu(self, by_prediction: Value, mu: Value) -> Value:
        return by_prediction * self.activation.slope(mu)


class _OfProbabilities(Loss):
    """A divergence at clamped neurons, and the squared distance to the prediction at free ones.

    A cross-entropy is linear in `x`, so under it a free neuron would run away.
    """

    quadratic = False

    def _divergence(self, at: Comparison) -> Value:
        raise NotImplementedError

    def E(self, at: Comparison) -> Value:
        each = where(at.clamped, self._divergence(at), at.eps * at.eps * 0.5)
        return sum_neurons(each, self.size) * at.precision


def _x_log_x(x: Value) -> Value:
    return x * log(maximum(x, _TINY))


class Bernoulli(Activated, _OfProbabilities):
    """Each neuron is 1 with the probability `sigmoid(mu)`. The entropy of `x` is left out."""

    def __init__(self, group: Group) -> None:
        super().__init__(group, ACTIVATIONS["sigmoid"])

    def _divergence(self, at: Comparison) -> Value:
        softplus = maximum(at.mu, 0.0) + log(exp(-absolute(at.mu)) + 1.0)
        return softplus - at.x * at.mu + _x_log_x(at.x) + _x_log_x(1.0 - at.x)

    def dE_dmu(self, at: Comparison) -> Value:
        return self.minus_dE_dx(at) * where(at.clamped, 1.0, self.activation.slope(at.mu))


class CrossEntropy(_OfProbabilities):
    """Each row of `classes` neurons is one choice, with the probabilities `q = softmax(mu)`.

    Each neuron adds `x log(x / q) - x + q`, so a one-hot row costs `-log q` of its class.
    """

    def __init__(self, group: Group, classes: int) -> None:
        super().__init__(group)
        self._classes = classes

    def _log_softmax(self, mu: Tensor) -> Tensor:
        return mu.unflatten(1, (-1, self._classes)).log_softmax(2).flatten(1)

    def _row_sums(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (-1, self._classes)).sum(2).repeat_interleave(self._classes, 1)

    def _by_rows(self, function: Callable[[Tensor], Tensor], x: Value) -> Value:
        """A plan's own reductions span a whole group, so PyTorch does those of shorter rows."""
        return call(function, broadcast(x, self.size), size=self.size, batched=True)

    def _log_q(self, mu: Value) -> Value:
        if self._classes < self.size:
            return self._by_rows(self._log_softmax, mu)
        shifted = mu - max_neurons(mu, self.size)
        return shifted - log(sum_neurons(exp(shifted), self.size))

    def _from_log_q(self, by_log_q: Value, mu: Value) -> Value:
        """Turn a derivative by `log q` into one by `mu`."""
        if self._classes < self.size and not is_zero(by_log_q):
            return by_log_q - self.prediction(mu) * self._by_rows(self._row_sums, by_log_q)
        return by_log_q - self.prediction(mu) * sum_neurons(by_log_q, self.size)

    def prediction(self, mu: Value) -> Value:
        return exp(self._log_q(mu))

    def by_mu(self, by_prediction: Value, mu: Value) -> Value:
        return self._from_log_q(by_prediction * self.prediction(mu), mu)

    def _divergence(self, at: Comparison) -> Value:
        log_q = self._log_q(at.mu)
        return _x_log_x(at.x) - at.x * log_q - at.x + exp(log_q)

    def dE_dmu(self, at: Comparison) -> Value:
        weight = where(at.clamped, 1.0, self.prediction(at.mu))
        return self._from_log_q(self.minus_dE_dx(at) * weight, at.mu)


LOSSES: dict[str, Callable[[Group], Loss]] = {
    "squared": Loss,
    "bernoulli": Bernoulli,
    "cross_entropy": lambda group: CrossEntropy(group, group.known_shape[-1]),
    "flat_cross_entropy": lambda group: CrossEntropy(group, group.size),
}
