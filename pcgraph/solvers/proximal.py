"""Accelerated proximal gradients (FISTA), for an energy with a kink or a bound at 0.

Conjugate gradients would step across the kink, and never come to rest on it.
"""

from pcgraph.model.energy import E, dE_dx
from pcgraph.model.state import State
from pcgraph.plan.nodes import Value, if_less, maximum, minimum, sum_neurons, where
from pcgraph.plan.program import Carry
from pcgraph.solvers.solver import Coordinates, Solver
from pcgraph.solvers.step_sizes import StepSizes

# A sample has stalled after this many steps in a row that hardly moved it. The energy is no guide:
# it flattens long before the right neurons are 0. A rejected step counts as a fraction of one.
_QUIET_STEPS, _REJECTION_COUNTS = 5, 0.2
_LONGER, _SHORTER, _LONGEST_STRIDE = 1.05, 0.5, 1e4
_ROUNDING = 1e-6  # of the energy; a smaller rise is no reason to reject a step
_TINY = 1e-36


class ProximalSearch(Solver):
    """Each step evaluates one `trial` point: a proximal step from `ahead`, which momentum reaches.

    The gradient there is extrapolated from the last two. A trial that does not raise the energy
    becomes the answer, `x`. Momentum restarts when it leads uphill (O'Donoghue and Candes). Each
    sample's stride grows until the curvature along a step forbids it.
    """

    def __init__(self, coordinates: Coordinates, sizes: StepSizes, tolerance: float) -> None:
        self._coordinates, self.step_sizes, self._tolerance = coordinates, sizes, tolerance
        first = coordinates.state(coordinates.first)
        self.carry = {"energy": E(first), "stride": 1.0, "run": 0.0, "quiet": 0.0}
        for name in coordinates.moving:
            here = coordinates.first[name], self._gradient(first, name)
            self.carry |= self._points(name, here, here, 1.0)

    def _gradient(self, state: State, name: str) -> Value:
        return self._coordinates.start.hold(name, 0.0, dE_dx(state, name))

    def _points(
        self, name: str, here: tuple[Value, ...], ahead: tuple[Value, ...], stride: Value
    ) -> Carry:
        size = self.step_sizes.of(name) * stride
        trial = self._coordinates.start.shrink(name, ahead[0] - ahead[1] * size, size)
        parts = "x", "gradient", "ahead", "gradient ahead", "trial"
        return {(part, name): x for part, x in zip(parts, (*here, *ahead, trial), strict=True)}

    def _at(self, carry: Carry, point: str) -> State:
        return self._coordinates.state({n: carry[point, n] for n in self._coordinates.moving})

    def answer(self, carry: Carry) -> State:
        return self._at(carry, "x")

    def converged(self, carry: Carry) -> Value:
        return if_less(carry["quiet"], _QUIET_STEPS, 0.0, 1.0)

    def energy(self, carry: Carry) -> Value:
        return carry["energy"]

    def stop(self, before: Carry, after: Carry) -> Value:
        return self.converged(after)

    def step(self, carry: Carry) -> Carry:
        trial, done = self._at(carry, "trial"), self.converged(carry)
        gradients = {name: self._gradient(trial, name) for name in self._coordinates.moving}
        length, moved, stepped, onward, curvature = self._measure(carry, trial, gradients)
        accepted = if_less(E(trial), carry["energy"] * (1 + _ROUNDING) + _TINY, 1.0 - done, 0.0)
        longer = carry["stride"] * _LONGER
        longer = if_less(stepped, longer * curvature, stepped / maximum(curvature, _TINY), longer)
        stride = minimum(where(accepted, longer, carry["stride"] * _SHORTER), _LONGEST_STRIDE)
        run = if_less(0.0, onward, (carry["run"] + 1.0) * accepted, 0.0)
        quiet = if_less(
            moved,
            length * self._tolerance**2 + _TINY,
            carry["quiet"] + 1.0,
            (carry["quiet"] + _REJECTION_COUNTS) * (1.0 - accepted),
        )
        energy, momentum = where(accepted, E(trial), carry["energy"]), run / (run + 3.0)
        following: Carry = {"energy": energy, "stride": stride, "run": run, "quiet": quiet}
        for name, gradient in gradients.items():
            pairs = (carry["x", name], trial.x[name]), (carry["gradient", name], gradient)
            here = tuple(where(accepted, new, old) for old, new in pairs)
            ahead = tuple(x + (x - old) * momentum for x, (old, _) in zip(here, pairs, strict=True))
            following |= self._points(name, here, ahead, stride)
        return following

    def _measure(self, carry: Carry, trial: State, gradients: dict[str, Value]) -> list[Value]:
        """Squared lengths of the trial, of its move from `x` and of its step from `ahead`; how far
        the move and the step agree; and the curvature along the step."""
        totals: list[Value] = [0.0] * 5
        for name, gradient in gradients.items():
            x = trial.x[name]
            move, step = x - carry["x", name], x - carry["ahead", name]
            scaled = step * (1.0 / self.step_sizes.of(name))
            change = gradient - carry["gradient ahead", name]
            products = x * x, move * move, scaled * step, scaled * move, step * change
            sums = (sum_neurons(product, trial.graph.sizes[name]) for product in products)
            totals = [total + each for total, each in zip(totals, sums, strict=True)]
        return totals
