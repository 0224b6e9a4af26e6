"""The thesis's networks in NumPy, each written from its equations. Nothing here uses pcgraph.

A net has weights `w[source, target]` stored `[target, source]`. `x` holds the values by layer.
"""

import numpy as np
from scipy.special import erf


def _cdf(x):
    return (1 + erf(x / np.sqrt(2))) / 2


ACTIVATIONS = {
    "identity": (lambda x: x, np.ones_like),
    "relu": (lambda x: np.maximum(x, 0), lambda x: 1.0 * (x > 0)),
    "leaky_relu": (lambda x: np.where(x > 0, x, 0.01 * x), lambda x: np.where(x > 0, 1, 0.01)),
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda x: 0.25 * np.cosh(x / 2) ** -2),
    "gelu": (
        lambda x: x * _cdf(x),
        lambda x: _cdf(x) + x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi),
    ),
    "hardtanh": (lambda x: np.clip(x, -1, 1), lambda x: 1.0 * (abs(x) < 1)),
}


class Layered:
    """Eq. 3 to 9, over layers 0 to `top`. Fig. 10 adds identity skips or weights within a layer."""

    def __init__(self, w, activation, *, residual=False, recurrent=False):
        self.w, (self.f, self.df) = w, ACTIVATIONS[activation]
        self.top = max(target for _, target in w)
        self.skips = range(2, self.top) if residual else ()
        self.loops = range(1, self.top) if recurrent else ()

    def from_below(self, x, i):
        return self.f(x[i - 1]) @ self.w[i - 1, i].T + (x[i - 1] if i in self.skips else 0)

    def sweep(self, x):
        for i in range(1, self.top):
            x[i] = self.from_below(x, i)

    def errors(self, x):
        e = {i: x[i] - self.from_below(x, i) for i in range(1, self.top + 1)}
        for i in self.loops:
            e[i] -= self.f(x[i]) @ self.w[i, i].T
        return e

    def energy(self, x):
        return sum((e**2).sum(1) for e in self.errors(x).values()) / 2

    def state_changes(self, x):
        e, changes = self.errors(x), {}
        for i in range(1, self.top):
            changes[i] = -e[i] + self.df(x[i]) * (e[i + 1] @ self.w[i, i + 1])
            if i + 1 in self.skips:
                changes[i] += e[i + 1]
            if i in self.loops:
                changes[i] += self.df(x[i]) * (e[i] @ self.w[i, i])
        return changes

    def weight_changes(self, x):
        e = self.errors(x)
        changes = {(i - 1, i): e[i].T @ self.f(x[i - 1]) for i in e}
        for i in self.loops:
            changes[i, i] = e[i].T @ self.f(x[i]) * (1 - np.eye(x[i].shape[1]))
        return changes


class Bidirectional(Layered):
    """Eq. 10 to 16, with the true gradient of Eq. 12."""

    def backward_errors(self, x):
        return {i: x[i] - self.f(x[i + 1]) @ self.w[i + 1, i].T for i in range(self.top)}

    def energy(self, x):
        return super().energy(x) + sum((e**2).sum(1) for e in self.backward_errors(x).values()) / 2

    def state_changes(self, x):
        e, changes = self.backward_errors(x), super().state_changes(x)
        return {
            i: changes[i] - e[i] + self.df(x[i]) * (e[i - 1] @ self.w[i, i - 1]) for i in changes
        }

    def weight_changes(self, x):
        downward = {(i + 1, i): e.T @ self.f(x[i + 1]) for i, e in self.backward_errors(x).items()}
        return super().weight_changes(x) | downward


class Assembly:
    """Eq. 18 to 24: one N x N matrix times a mask. Its one "layer", 0, is the whole assembly."""

    def __init__(self, theta, mask, free, activation):
        self.w, self.mask, self.free = {(0, 0): theta * mask}, mask, free
        self.f, self.df = ACTIVATIONS[activation]

    def error(self, x):
        return x[0] - self.f(x[0]) @ self.w[0, 0].T

    def energy(self, x):
        return (self.error(x) ** 2).sum(1) / 2

    def state_changes(self, x):
        e = self.error(x)
        return {0: self.free * (-e + self.df(x[0]) * (e @ self.w[0, 0]))}

    def weight_changes(self, x):
        return {(0, 0): self.error(x).T @ self.f(x[0]) * self.mask}


def learn(net, x, rule, steps, gamma, alpha):
    """Alg. 1 or Alg. 3, in place, on the batch mean. Returns the energy at the final values."""

    def add(values, changes, rate):
        for key, change in changes.items():
            values[key] = values[key] + rate * change

    for _ in range(steps):
        moves = net.state_changes(x)
        if rule == "cpc":
            add(net.w, net.weight_changes(x), alpha / len(x[0]))
        add(x, moves, gamma)
    energy = net.energy(x)
    if rule == "il":
        add(net.w, net.weight_changes(x), alpha / len(x[0]))
    return energy


def backpropagate(net, x, alpha):
    """Eq. 2 for a `Layered` net with no recurrence."""
    net.sweep(x)
    delta = x[net.top] - net.from_below(x, net.top)
    for i in range(net.top, 0, -1):
        below = net.df(x[i - 1]) * (delta @ net.w[i - 1, i]) + (delta if i in net.skips else 0)
        net.w[i - 1, i] = net.w[i - 1, i] + alpha * delta.T @ net.f(x[i - 1]) / len(delta)
        delta = below
