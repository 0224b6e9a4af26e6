"""How an error compares a group's value `x` with the `drive` that its edges and bias add up to."""

from dataclasses import dataclass
from typing import Protocol

from pcgraph.engine.activations import Activation
from pcgraph.plan.nodes import Value, sum_neurons


class Loss(Protocol):
    def energy(self, x: Value, drive: Value, precision: Value, size: int) -> Value:
        """One number for each sample."""

    def push(self, x: Value, drive: Value, precision: Value, size: int) -> Value:
        """The derivative of the energy by `x`."""

    def pull(self, x: Value, drive: Value, precision: Value, size: int) -> Value:
        """Minus the derivative of the energy by `drive`."""

    def prediction(self, drive: Value, size: int) -> Value:
        """The `x` of least energy."""


class Squared:
    """`precision / 2 * |x - drive|^2`"""

    def energy(self, x: Value, drive: Value, precision: Value, size: int) -> Value:
        # In terms of the weighted error, so that the plain one need not be kept too.
        weighted = self.pull(x, drive, precision, size)
        return sum_neurons(weighted * weighted, size) * (0.5 / precision)

    def pull(self, x: Value, drive: Value, precision: Value, size: int) -> Value:
        return (x - drive) * precision

    push = pull

    def prediction(self, drive: Value, size: int) -> Value:
        return drive


SQUARED = Squared()


@dataclass(frozen=True)
class Activated:
    """`precision / 2 * |x - f(drive)|^2`"""

    activation: Activation

    def energy(self, x: Value, drive: Value, precision: Value, size: int) -> Value:
        return SQUARED.energy(x, self.prediction(drive, size), precision, size)

    def push(self, x: Value, drive: Value, precision: Value, size: int) -> Value:
        return SQUARED.push(x, self.prediction(drive, size), precision, size)

    def pull(self, x: Value, drive: Value, precision: Value, size: int) -> Value:
        return self.push(x, drive, precision, size) * self.activation.slope(drive)

    def prediction(self, drive: Value, size: int) -> Value:
        return self.activation.function(drive)
