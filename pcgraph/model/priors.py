"""The priors that favour sparse values. They have no `mu`, so their error is `x` itself."""

from collections.abc import Callable

from pcgraph.model.losses import Comparison, Loss
from pcgraph.plan.nodes import Value, absolute, log, maximum, minimum, sum_neurons
from pcgraph.topology import Group

_ITERATIONS = 16
_STEPS_ACROSS_THE_PEAK = 10


class SparsePrior(Loss):
    quadratic = gaussian = False

    def curvature(self, precision: float, temperature: float) -> float:
        """What a step size must allow for, under noise of this temperature."""
        raise NotImplementedError

    @staticmethod
    def proximal(x: Value, weight: Value) -> Value:
        """The `y` that minimises `(y - x)^2 / 2` plus this energy at the precision `weight`."""
        raise NotImplementedError


class Laplace(SparsePrior):
    """`precision * |x|`. It adds nothing to `dE_dx`: a solver shrinks `x` instead, to exactly 0."""

    def curvature(self, precision: float, temperature: float) -> float:
        """It has none, but a step must stay finite, and a noisy one well within the peak."""
        return precision * (
            precision * _STEPS_ACROSS_THE_PEAK / temperature if temperature else 1e-6
        )

    def E(self, at: Comparison) -> Value:
        return sum_neurons(absolute(at.eps), self.size) * at.precision

    def minus_dE_dx(self, at: Comparison) -> Value:
        return 0.0

    @staticmethod
    def proximal(x: Value, weight: Value) -> Value:
        return x - minimum(maximum(x, -weight), weight)


class Cauchy(SparsePrior):
    """`precision * log(1 + x^2)`"""

    def curvature(self, precision: float, temperature: float) -> float:
        return 2 * precision

    def E(self, at: Comparison) -> Value:
        return sum_neurons(log(at.eps * at.eps + 1.0), self.size) * at.precision

    def minus_dE_dx(self, at: Comparison) -> Value:
        return at.eps / (at.eps * at.eps + 1.0) * (at.precision * -2.0)

    @staticmethod
    def proximal(x: Value, weight: Value) -> Value:
        y = x
        for _ in range(_ITERATIONS):  # each minimises the parabola that touches the prior at `y`
            y = x / (weight * 2.0 / (y * y + 1.0) + 1.0)
        return y


PRIORS: dict[str, Callable[[Group], SparsePrior]] = {"laplace": Laplace, "cauchy": Cauchy}
