"""Queries: clamp some neurons, relax the others, read the answer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from pcgraph.errors import DivergenceError, UsageError
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import Clamps, Inputs, read_clamps, refuse_non_finite
from pcgraph.model.graph import energy_graph
from pcgraph.model.torch_modes import in_plain_torch
from pcgraph.plan.nodes import Node, sum_neurons
from pcgraph.plan.program import Loop
from pcgraph.solvers.noise import Noise
from pcgraph.solvers.past import Past
from pcgraph.solvers.recording import Record, recorded_names
from pcgraph.solvers.relaxation import Relaxation, is_finite, result_reports, where_it_diverged
from pcgraph.solvers.result import Result
from pcgraph.solvers.rewrites.stretches import find_stretches
from pcgraph.solvers.solver import SolverSettings
from pcgraph.solvers.starts import begin
from pcgraph.solvers.table import make_solver
from pcgraph.topology.options import checked

_MOST_STEPS = 1000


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
    record: tuple[str, ...] = ()
    diagnostics: bool = True


@lru_cache(typed=True)  # checking them takes a tenth of a small query
def _settings(trace: bool, diagnostics: bool, **keywords: Any) -> tuple[_Settings, int]:
    """What a plan depends on, and the seed."""
    options = checked("mode", keywords)
    seed = options.pop("seed", 0)
    for name in options.keys() - _Settings.__annotations__.keys():
        raise UsageError(f"'{name}' belongs to a task; infer takes its clamps as values and known=")
    options["precision"] = tuple(options.get("precision", {}).items())
    return _Settings(**options, trace=trace, diagnostics=diagnostics), seed


class _QueryPlan:
    """The plan for one clamp pattern and one set of settings."""

    def __init__(self, circuit: Circuit, clamps: Clamps, settings: _Settings) -> None:
        self._topology, self.noise = circuit.topology, Noise(circuit)
        read = [self._topology.group(name).name for name in settings.read or self._topology.groups]
        graph = energy_graph(circuit, dict(settings.precision))
        # The solver `sweep` makes its own first sweep.
        how = "zeros" if settings.start == settings.solver == "sweep" else settings.start
        start = begin(graph, clamps, how, clamps.whole | clamps.partial)
        watched = settings.trace or bool(settings.record)
        asked = SolverSettings(
            settings.steps,
            None if isinstance(settings.step_size, str) else settings.step_size,
            self.noise,
            settings.temperature,
            settings.tolerance,
            # A trace needs every error at every step, and that rewrite knows of no lesion.
            gram=not (watched or circuit.cuts),
            leaves=True,
        )
        solver = make_solver(settings.solver, start, asked)
        most = _MOST_STEPS if settings.steps is None else settings.steps
        self._steps, self._step_sizes = 0 if solver.at_rest else most, solver.step_sizes
        unroll = solver.unrolls and not watched
        loop = Loop(solver.step, solver.carry, self._steps, unroll=unroll)
        end, energy = solver.answer(loop.carry), solver.energy(loop.carry)
        reports = result_reports(start, end, read, read, read if settings.diagnostics else ())
        if settings.diagnostics:
            energy = reports["energy"] if energy is None else energy
            reports.update(energy=energy, converged=solver.converged(loop.carry))
        else:  # an energy that is not at hand would cost a product on every edge
            del reports["energy"]
            answers = (value for value in reports.values() if isinstance(value, Node))
            energy = sum((sum_neurons(x * x, x.size) for x in answers), energy or 0.0)
        reports["finite"] = is_finite(end, graph.sizes, energy)
        after = {key: loop.next[x] for key, x in loop.carry.items() if x in loop.next}
        stop = solver.stop(loop.carry, loop.carry | after)
        self._relaxation = Relaxation(
            end,
            clamps.batch,
            reports,
            loop,
            stop=stop,
            trace=settings.trace,
            record=settings.record,
        )

    def run(self, inputs: Inputs) -> tuple[Result, bool]:
        """The result, and whether it is finite."""
        if self._steps:
            self._step_sizes.refresh()
        reports, left, trace, recording = self._relaxation.run(inputs)
        result = Result(self._topology, inputs, reports, self._steps - left, trace, recording)
        return result, reports.holds("finite")


@in_plain_torch
def infer(
    circuit: Circuit,
    given: Mapping[str, Any],
    *,
    known: Mapping[str, Any] | None = None,
    trace: bool = False,
    record: Record = False,
    position: int = 0,
    diagnostics: bool = True,
    past: Past | None = None,
    **keywords: Any,
) -> Result:
    """Relax with `given` clamped, wholly or where `known`. The network does not change.

    Keywords: `start`, `solver`, `steps`, `step_size`, `tolerance`, `precision`, `read`, and for
    `langevin` also `temperature` and `seed`. `position` is the first sample's place in its noise.
    Without `diagnostics`, the result has no `energy`, `errors` or `converged`, and comes sooner.
    Without a `past`, the frame is a first one.
    """
    has_values = "start" in keywords and isinstance(keywords["start"], Mapping)
    first = keywords.pop("start") if has_values else None
    try:
        settings, seed = _settings(trace, diagnostics, **keywords)
    except TypeError:  # a list or a mapping cannot be looked up
        settings, seed = _settings.__wrapped__(trace, diagnostics, **keywords)
    if record is not False and (names := recorded_names(circuit.topology, record)):
        settings = replace(settings, record=names)
    clamps, inputs = read_clamps(circuit, given, known, first, past.batch if past else 0)
    if past or circuit.topology.delays:
        past = past or Past(circuit)
        clamps, position = past.supply(clamps, inputs), position + past.frames * clamps.batch
    clamps = find_stretches(clamps, inputs)

    def run(settings: _Settings) -> tuple[Result, bool]:
        with circuit.plans.lock:
            key, layout = (clamps, settings), circuit.check_parameters()
            plan = circuit.plans.get(layout, key, lambda: _QueryPlan(circuit, clamps, settings))
            plan.noise.seek("query", seed, position=position)
            return plan.run(inputs)

    result, finite = run(settings)
    if finite:
        return result
    refuse_non_finite(inputs)
    cause = where_it_diverged(run(replace(settings, trace=True, record=()))[0].trace)
    if isinstance(settings.step_size, str):
        raise DivergenceError(f"{cause}; scale the data or the weights down")
    raise DivergenceError(f"{cause}; lower step_size (now {settings.step_size:g})")
