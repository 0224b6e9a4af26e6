"""Queries: clamp some neurons, relax the others, read the answer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pcgraph.errors import DivergenceError, UsageError
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import Clamps, Inputs, read_clamps, refuse_non_finite, with_gaps
from pcgraph.model.state import State
from pcgraph.model.wiring import Wiring
from pcgraph.plan.nodes import Value, if_less, is_zero, sum_neurons
from pcgraph.plan.program import Loop
from pcgraph.solvers import Solver
from pcgraph.solvers.conjugate import FLOOR, Conjugate
from pcgraph.solvers.curvature import Curvature
from pcgraph.solvers.descent import Descent, FoldedDescent
from pcgraph.solvers.epc import Errors
from pcgraph.solvers.folding import Fold, find_folds
from pcgraph.solvers.followers import Followers
from pcgraph.solvers.langevin import Langevin, Noise
from pcgraph.solvers.relaxation import Relaxation, blame, describe, is_finite
from pcgraph.solvers.result import Result
from pcgraph.solvers.starts import Start, begin
from pcgraph.topology.options import checked

_MOST_STEPS = 1000

_Plan = tuple[Solver, Loop, Value | None, Value]  # then: what ends the loop early, and `converged`


@dataclass(frozen=True)
class _Settings:
    start: str = "sweep"
    solver: str = "cg"
    steps: int | None = None
    step_size: float | str = "auto"
    tolerance: float = 1e-6
    temperature: float = 1.0
    precision: tuple[tuple[str, float], ...] = ()
    read: tuple[str, ...] | None = None
    trace: bool = False


class _Query:
    """The plan for one clamp pattern and one set of settings."""

    def __init__(self, circuit: Circuit, clamps: Clamps, settings: _Settings) -> None:
        self._topology, self._settings = circuit.topology, settings
        self._steps = _MOST_STEPS if settings.steps is None else settings.steps
        self._folds: list[Fold] = []
        self._curvature: Curvature | None = None
        self.noise = Noise(circuit)
        read = [self._topology.group(name).name for name in settings.read or self._topology.groups]

        wiring = Wiring(circuit, dict(settings.precision))
        start = begin(wiring, clamps, settings.start, clamps.whole | clamps.partial)
        sized = settings.solver == "gd" or (
            settings.solver == "epc" and settings.step_size != "auto"
        )
        relax = self._sample if settings.solver == "langevin" else self._search
        if self._steps == 0 or (sized and settings.steps is not None):
            relax = self._descend
        solver, loop, stalled, converged = relax(start)
        end = solver.state(loop.carry)
        reports = describe(start, end, read, read)
        reports.update(converged=converged, finite=is_finite(end, wiring.sizes))
        watch = end if settings.trace else None
        self._relaxation = Relaxation(end, clamps.batch, reports, loop, None, watch, stalled)

    def _step_sizes(
        self, start: Start, moving: list[str], *, per_neuron: bool
    ) -> tuple[Value, Mapping[str, Value]]:
        """One step size for all neurons, and one for each."""
        asked = self._settings.step_size
        if not (isinstance(asked, str) and moving and self._steps):
            step_size = 0.0 if isinstance(asked, str) else asked
            return step_size, dict.fromkeys(moving, step_size)
        silent = set(start.movable).difference(moving, start.known)
        self._curvature = Curvature(start.state.wiring, moving, silent, per_neuron=per_neuron)
        return self._curvature.largest_step, self._curvature.step_sizes

    def _descend(self, start: Start) -> _Plan:
        """Exactly `steps` steps."""
        step_size, _ = self._step_sizes(start, start.movable, per_neuron=False)
        if self._settings.solver == "epc":
            solver = Descent(Errors(start), step_size)
        else:
            if not self._settings.trace:
                self._folds = find_folds(start, self._steps, free_too=True)
            solver = FoldedDescent(start, self._folds, step_size)
        loop = Loop(solver.step, solver.carry, self._steps, unroll=not self._settings.trace)
        return solver, loop, None, self._would_stall(start, solver.state(loop.carry), step_size)

    def _would_stall(self, start: Start, end: State, step_size: Value) -> Value:
        """Whether one more step, which gains about `step_size * |dE/dx|^2`, would be in vain."""
        gain: Value = 0.0
        for name in start.movable:
            gradient = start.hold(name, 0.0, end.gradient(name))
            gain += sum_neurons(gradient * gradient, end.wiring.sizes[name])
        if is_zero(gain) or not self._steps:
            return float(is_zero(gain))
        slack = (end.energy() + start.state.energy() * FLOOR) * self._settings.tolerance
        return if_less(slack, gain * step_size, 0.0, 1.0)

    def _search(self, start: Start) -> _Plan:
        """Until each sample stalls, for at most `steps` steps."""
        settings, accelerated = self._settings, self._settings.solver != "gd"
        coordinates = Errors(start) if settings.solver == "epc" else Followers(start)
        step_sizes: Mapping[str, Value]
        if isinstance(coordinates, Errors) and settings.step_size == "auto":
            step_sizes = coordinates.step_sizes()
        else:
            _, step_sizes = self._step_sizes(start, coordinates.leaders, per_neuron=accelerated)
        solver = Conjugate(coordinates, step_sizes, settings.tolerance, conjugate=accelerated)
        if solver.at_rest:
            self._steps, self._curvature = 0, None
        loop = Loop(solver.step, solver.carry, self._steps, unroll=False)
        stalled = solver.stalled(loop.carry)
        return solver, loop, stalled, stalled

    def _sample(self, start: Start) -> _Plan:
        """Exactly `steps` noisy steps, if any group needs them. A sample never settles."""
        followers = Followers(start, gaussian=True)
        _, step_sizes = self._step_sizes(start, followers.leaders, per_neuron=True)
        solver = Langevin(followers, step_sizes, self.noise, self._settings.temperature)
        self._steps *= bool(followers.leaders)
        return solver, Loop(solver.step, solver.carry, self._steps, unroll=False), None, 0.0

    def run(self, inputs: Inputs) -> tuple[Result, bool]:
        if self._curvature:
            self._curvature.refresh()
        for fold in self._folds:
            fold.prepare(inputs)
        reports, left, trace = self._relaxation.run(inputs)
        result = Result(self._topology, inputs, reports, self._steps - left, trace)
        return result, bool(reports["finite"][0, 0])


def infer(
    circuit: Circuit,
    given: Mapping[str, Any],
    *,
    known: Mapping[str, Any] | None = None,
    trace: bool = False,
    position: int = 0,
    **keywords: Any,
) -> Result:
    """Relax with `given` clamped, wholly or where `known`. The network does not change.

    Keywords: `start`, `solver`, `steps`, `step_size`, `tolerance`, `precision`, `read`, and for
    `langevin` also `temperature` and `seed`. `position` is the first sample's place in its noise.
    """
    options = checked("mode", keywords)
    seed = options.pop("seed", 0)
    for name in options.keys() - _Settings.__annotations__.keys():
        raise UsageError(f"'{name}' belongs to a task; infer takes its clamps as values and known=")
    clamps, inputs = read_clamps(circuit, given, known, options.get("start"))
    clamps = with_gaps(clamps, inputs)
    if isinstance(options.get("start"), Mapping):
        del options["start"]
    options["precision"] = tuple(options.get("precision", {}).items())

    def run(settings: _Settings) -> tuple[Result, bool]:
        with circuit.plans.lock:
            key, placement = (clamps, settings), circuit.placement()
            plan = circuit.plans.get(placement, key, lambda: _Query(circuit, clamps, settings))
            plan.noise.stream, plan.noise.position = ("query", seed), position
            return plan.run(inputs)

    settings = _Settings(**options, trace=trace)
    result, finite = run(settings)
    if finite:
        return result
    refuse_non_finite(inputs)
    cause = blame(run(replace(settings, trace=True))[0].trace)
    if isinstance(settings.step_size, str):
        raise DivergenceError(f"{cause}; scale the data or the weights down")
    raise DivergenceError(f"{cause}; lower step_size (now {settings.step_size:g})")
