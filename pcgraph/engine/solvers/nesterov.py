"""Accelerated descent that finds its own step, and stops each sample when its energy stalls."""

from collections.abc import Mapping

from pcgraph.engine.solvers.followers import Followers
from pcgraph.engine.starts import Start
from pcgraph.engine.state import State
from pcgraph.plan.nodes import Value, absolute, if_less, is_zero, minimum, where
from pcgraph.plan.program import Carry

# A sample has stalled after this many steps in a row that changed its energy by next to nothing.
_QUIET_STEPS = 5
# "Next to nothing" is relative to the energy, but at least to this share of the first energy.
_FLOOR = 1e-6
_GROW, _SHRINK_AFTER_RESTART, _SHRINK, _MOST_GROWTH = 1.1, 0.7, 0.5, 64.0


class Nesterov:
    """Each sample has its own momentum and stride; each neuron has its own `step_sizes`.

    A `trial` point is `best` if it does not raise the energy. From it, one plain step leads to
    `plain`, and momentum on to the next trial. A trial that fails falls back on `plain`, without
    momentum; if that fails too, on a point half way back to `best`.
    """

    def __init__(
        self,
        start: Start,
        followers: Followers,
        step_sizes: Mapping[str, Value],
        tolerance: float,
        *,
        momentum: bool = True,
    ) -> None:
        self._start, self._followers, self._step_sizes = start, followers, step_sizes
        self._tolerance, self._momentum = tolerance, momentum
        first = followers.settle(start.state)
        self.at_rest = all(is_zero(first.gradient(name)) for name in followers.leaders)
        self._floor = first.energy() * _FLOOR
        self.carry: Carry = {"energy": first.energy(), "stride": 1.0, "run": 0.0, "quiet": 0.0}
        for name in followers.leaders:
            x = first.values[name]
            plain = x - self._direction(first, name)
            self.carry.update({("best", name): x, ("plain", name): plain, ("trial", name): plain})

    def _direction(self, state: State, name: str) -> Value:
        return self._start.hold(name, 0.0, state.gradient(name) * self._step_sizes[name])

    def _at(self, carry: Carry, point: str) -> State:
        values = {name: carry[point, name] for name in self._followers.leaders}
        return self._followers.settle(self._start.state.at(values))

    def state(self, carry: Carry) -> State:
        return self._at(carry, "best")

    def stalled(self, carry: Carry) -> Value:
        return 1.0 if self.at_rest else if_less(carry["quiet"], _QUIET_STEPS, 0.0, 1.0)

    def step(self, carry: Carry) -> Carry:
        trial = self._at(carry, "trial")
        energy, best, run, stalled = (
            trial.energy(),
            carry["energy"],
            carry["run"],
            self.stalled(carry),
        )
        accepted = if_less(energy, best, 1.0 - stalled, 0.0)
        slack = (best + self._floor) * self._tolerance + 1e-36
        had_momentum = if_less(0.5, run, 1.0, 0.0) if self._momentum else 0.0
        shrink = where(had_momentum, _SHRINK_AFTER_RESTART, _SHRINK)
        stride = minimum(carry["stride"] * where(accepted, _GROW, shrink), _MOST_GROWTH)
        run = (run + 1.0) * accepted
        momentum = run / (run + 3.0) if self._momentum else 0.0
        following: Carry = {
            "quiet": if_less(absolute(energy - best), slack, 1.0, stalled) * (carry["quiet"] + 1.0),
            "energy": where(accepted, energy, best),
            "stride": stride,
            "run": run,
        }
        retreat = where(had_momentum, 0.0, 0.5)
        directions = {name: self._direction(trial, name) for name in self._followers.leaders}
        for name, direction in directions.items():
            x, last = carry["trial", name], carry["plain", name]
            fallback = last + (carry["best", name] - last) * retreat
            plain = where(accepted, x - direction * stride, fallback)
            following["plain", name] = plain
            following["best", name] = where(accepted, x, carry["best", name])
            following["trial", name] = plain + (plain - last) * momentum
        return following
