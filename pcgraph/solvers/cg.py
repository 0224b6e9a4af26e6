"""Conjugate gradients, at one evaluation a step. Each sample has its own stride and its own end."""

from pcgraph.model.energy import E, dE_dx
from pcgraph.model.state import State
from pcgraph.plan.nodes import (
    Value,
    absolute,
    if_less,
    is_zero,
    maximum,
    minimum,
    sum_neurons,
    where,
)
from pcgraph.plan.program import Carry
from pcgraph.solvers.proximal import ProximalSearch
from pcgraph.solvers.rewrites.leaves import Leaves
from pcgraph.solvers.solver import ENERGY_FLOOR, Coordinates, Solver, SolverSettings
from pcgraph.solvers.starts import Start
from pcgraph.solvers.step_sizes import StepSizes, step_sizes

# A sample has stalled after this many steps in a row that hardly changed its energy. A step that
# raised the energy counts as a fraction of one, since rounding can keep every trial above the best.
_QUIET_STEPS, _RISE_COUNTS = 5, 0.2
# After this many steps without a new best, the search restarts from the best with a shorter stride.
_PATIENCE, _SHORTER = 4, 0.25
_FARTHEST_REACH, _LONGEST_STRIDE = 3.0, 1e4
_TINY, _HUGE = 1e-36, 1e30


def cg(start: Start, settings: SolverSettings) -> Solver:
    leaves = Leaves(start)
    sizes = step_sizes(start, leaves.moving, settings.step_size, per_neuron=True)
    return search(leaves, sizes, settings.tolerance)


def search(
    coordinates: Coordinates, sizes: StepSizes, tolerance: float, *, conjugate: bool = True
) -> Solver:
    if coordinates.shrunk:
        return ProximalSearch(coordinates, sizes, tolerance)
    return ConjugateGradients(coordinates, sizes, tolerance, conjugate=conjugate)


class ConjugateGradients(Solver):
    """Each step evaluates one `trial` point, a `move` away from a base whose `gradient` is known.

    The two gradients give the curvature along the move, and so the minimum on that line, which is
    `reach` moves from the base. That is the next base, and its gradient is interpolated. The next
    move mixes this gradient with the last move (Hestenes and Stiefel's rule). The answer is the
    `best` trial, so its energy never rises. Without `conjugate`, moves follow the gradient alone.
    """

    def __init__(
        self,
        coordinates: Coordinates,
        sizes: StepSizes,
        tolerance: float,
        *,
        conjugate: bool = True,
    ) -> None:
        self._coordinates, self.step_sizes = coordinates, sizes
        self._tolerance, self._conjugate = tolerance, conjugate
        first = coordinates.state(coordinates.first)
        self._floor = E(first) * ENERGY_FLOOR
        self.carry = dict.fromkeys(["misses", "quiet", "restarted"], 0.0)
        self.carry.update(energy=E(first), stride=1.0)
        for name in coordinates.moving:
            x, gradient = coordinates.first[name], self._gradient(first, name)
            move = gradient * sizes.of(name) * -1.0
            parts = {"best": x, "trial": x + move, "move": move, "gradient": gradient}
            self.carry.update({(part, name): value for part, value in parts.items()})
        self.at_rest = all(is_zero(self.carry["gradient", name]) for name in coordinates.moving)

    def _gradient(self, state: State, name: str) -> Value:
        return self._coordinates.start.hold(name, 0.0, dE_dx(state, name))

    def _at(self, carry: Carry, point: str) -> State:
        coordinates = self._coordinates
        return coordinates.state({name: carry[point, name] for name in coordinates.moving})

    def answer(self, carry: Carry) -> State:
        return self._at(carry, "best")

    def converged(self, carry: Carry) -> Value:
        return 1.0 if self.at_rest else if_less(carry["quiet"], _QUIET_STEPS, 0.0, 1.0)

    def energy(self, carry: Carry) -> Value:
        return carry["energy"]

    def stop(self, before: Carry, after: Carry) -> Value:
        return self.converged(after)

    def step(self, carry: Carry) -> Carry:
        trial = self._at(carry, "trial")
        energy, best, restarted = E(trial), carry["energy"], carry["restarted"]
        changes, reach, mix, growth = self._line_search(trial, carry)
        improved = if_less(energy, best, 1.0 - self.converged(carry), 0.0)
        misses = (carry["misses"] + 1.0) * (1.0 - improved) * (1.0 - restarted)
        restart = if_less(energy, _HUGE, if_less(misses, _PATIENCE, 0.0, 1.0), 1.0)
        stride = minimum(carry["stride"] * where(restart, _SHORTER, growth), _LONGEST_STRIDE)
        negligible = (best + self._floor) * self._tolerance + _TINY
        quiet = carry["quiet"] + if_less(absolute(energy - best), negligible, 1.0, _RISE_COUNTS)
        quiet *= 1.0 - if_less(energy, best - negligible, improved, 0.0)
        following: Carry = {
            "energy": where(improved, energy, best),
            "quiet": where(restarted, carry["quiet"], quiet),
            "stride": stride,
            "misses": misses,
            "restarted": restart,
        }
        for name, change in changes.items():
            x, move = carry["trial", name], carry["move", name]
            gradient = where(restart, 0.0, carry["gradient", name] + change * reach)
            onward = where(
                restart, 0.0, (move * mix - gradient * self.step_sizes.of(name)) * stride
            )
            following["gradient", name], following["move", name] = gradient, onward
            following["best", name] = kept = where(improved, x, carry["best", name])
            following["trial", name] = where(restart, kept, x + move * (reach - 1.0) + onward)
        return following

    def _line_search(
        self, trial: State, carry: Carry
    ) -> tuple[dict[str, Value], Value, Value, Value]:
        """The gradient's changes, the reach, the move's weight in the next, the stride's growth."""
        changes: dict[str, Value] = {}
        totals: list[Value] = [0.0] * 4
        for name in self._coordinates.moving:
            move, gradient = carry["move", name], carry["gradient", name]
            changes[name] = change = self._gradient(trial, name) - gradient
            scaled, size = change * self.step_sizes.of(name), trial.graph.sizes[name]
            dots = (sum_neurons(a * b, size) for a in (gradient, change) for b in (move, scaled))
            totals = [total + dot for total, dot in zip(totals, dots, strict=True)]
        slope, gradient_dot_change, curvature, change_squared = totals
        if is_zero(curvature):
            return changes, 1.0, 0.0, 1.0
        convex = if_less(_TINY, curvature, 1.0 - carry["restarted"], 0.0)
        reach = where(convex, minimum(maximum(-slope / curvature, 0.0), _FARTHEST_REACH), 1.0)
        beta = (gradient_dot_change + reach * change_squared) / curvature
        mix = where(convex, maximum(beta, 0.0), 0.0)
        growth = where(convex, maximum(reach, 0.1), where(carry["restarted"], 1.0, 2.0))
        return changes, reach, mix if self._conjugate else 0.0, growth
