"""Conjugate gradients at one evaluation a step. Each sample has its own stride and its own end."""

from collections.abc import Mapping

from pcgraph.model.state import State
from pcgraph.plan import nodes
from pcgraph.plan.nodes import Value, absolute, if_less, is_zero, maximum, minimum, where
from pcgraph.plan.program import Carry
from pcgraph.solvers.coordinates import Coordinates

# A sample has stalled after this many steps in a row that changed its energy by next to nothing.
# A step that raised it counts for less, but counts: rounding can keep every trial above the best.
_QUIET_STEPS, _MISSED = 5, 0.2
# "Next to nothing" is relative to the energy, but at least to this share of the first energy.
FLOOR = 1e-6
# After this many steps without a new best, the search starts again from the best, more slowly.
_PATIENCE, _SLOWER = 4, 0.25
_FARTHEST_REACH, _LONGEST_STRIDE = 3.0, 1e4
_TINY, _HUGE = 1e-36, 1e30


class Conjugate:
    """Each step evaluates one `trial` point, a `move` away from a base whose `gradient` is known.

    The two gradients give the curvature along the move, and so the `reach` of the least energy on
    that line. There lies the next base, and its gradient is interpolated. The next move mixes that
    gradient with the last move (Hestenes and Stiefel's rule). The answer is the `best` trial, so
    its energy never rises. Without `conjugate`, moves follow the gradient alone.
    """

    def __init__(
        self,
        coordinates: Coordinates,
        step_sizes: Mapping[str, Value],
        tolerance: float,
        *,
        conjugate: bool = True,
    ) -> None:
        self._coordinates, self._step_sizes = coordinates, step_sizes
        self._tolerance, self._conjugate = tolerance, conjugate
        first = coordinates.state(coordinates.first)
        self._floor = first.energy() * FLOOR
        self.carry: Carry = dict.fromkeys(["misses", "quiet", "fresh"], 0.0)
        self.carry.update(energy=first.energy(), stride=1.0)
        for name in coordinates.leaders:
            x, gradient = coordinates.first[name], self._gradient(first, name)
            move = gradient * step_sizes[name] * -1.0
            parts = {"best": x, "trial": x + move, "move": move, "gradient": gradient}
            self.carry.update({(part, name): value for part, value in parts.items()})
        self.at_rest = all(is_zero(self.carry["gradient", name]) for name in coordinates.leaders)

    def _gradient(self, state: State, name: str) -> Value:
        return self._coordinates.start.hold(name, 0.0, state.gradient(name))

    def _at(self, carry: Carry, point: str) -> State:
        coordinates = self._coordinates
        return coordinates.state({name: carry[point, name] for name in coordinates.leaders})

    def state(self, carry: Carry) -> State:
        return self._at(carry, "best")

    def stalled(self, carry: Carry) -> Value:
        return 1.0 if self.at_rest else if_less(carry["quiet"], _QUIET_STEPS, 0.0, 1.0)

    def step(self, carry: Carry) -> Carry:
        trial = self._at(carry, "trial")
        energy, best, fresh = trial.energy(), carry["energy"], carry["fresh"]
        changes, reach, mix, growth = self._along_the_move(trial, carry)
        stalled = self.stalled(carry)
        improved = if_less(energy, best, 1.0 - stalled, 0.0)
        misses = (carry["misses"] + 1.0) * (1.0 - improved) * (1.0 - fresh)
        restart = if_less(energy, _HUGE, if_less(misses, _PATIENCE, 0.0, 1.0), 1.0)
        stride = minimum(carry["stride"] * where(restart, _SLOWER, growth), _LONGEST_STRIDE)
        slack = (best + self._floor) * self._tolerance + _TINY
        quiet = carry["quiet"] + if_less(absolute(energy - best), slack, 1.0, _MISSED)
        quiet *= 1.0 - if_less(energy, best - slack, improved, 0.0)
        following: Carry = {
            "energy": where(improved, energy, best),
            "quiet": where(fresh, carry["quiet"], quiet),
            "stride": stride,
            "misses": misses,
            "fresh": restart,
        }
        for name, change in changes.items():
            x, move = carry["trial", name], carry["move", name]
            gradient = where(restart, 0.0, carry["gradient", name] + change * reach)
            onward = where(restart, 0.0, (move * mix - gradient * self._step_sizes[name]) * stride)
            following["gradient", name], following["move", name] = gradient, onward
            following["best", name] = kept = where(improved, x, carry["best", name])
            following["trial", name] = where(restart, kept, x + move * (reach - 1.0) + onward)
        return following

    def _along_the_move(
        self, trial: State, carry: Carry
    ) -> tuple[dict[str, Value], Value, Value, Value]:
        """The gradient's changes, the reach, the move's share in the next, the stride's growth."""
        changes: dict[str, Value] = {}
        totals: list[Value] = [0.0] * 4
        for name in self._coordinates.leaders:
            move, gradient = carry["move", name], carry["gradient", name]
            changes[name] = change = self._gradient(trial, name) - gradient
            scaled, size = change * self._step_sizes[name], trial.wiring.sizes[name]
            products = (a * b for a in (gradient, change) for b in (move, scaled))
            sums = (nodes.sum_neurons(product, size) for product in products)
            totals = [total + part for total, part in zip(totals, sums, strict=True)]
        slope, lean, bend, spread = totals
        if is_zero(bend):
            return changes, 1.0, 0.0, 1.0
        curved = if_less(_TINY, bend, 1.0 - carry["fresh"], 0.0)
        reach = where(curved, minimum(maximum(-slope / bend, 0.0), _FARTHEST_REACH), 1.0)
        mix = where(curved, maximum((lean + reach * spread) / bend, 0.0), 0.0)
        growth = where(curved, maximum(reach, 0.1), where(carry["fresh"], 1.0, 2.0))
        return changes, reach, mix if self._conjugate else 0.0, growth
