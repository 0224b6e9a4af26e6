"""What a rule is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from pcgraph.errors import UsageError
from pcgraph.learning.grad_buffers import GradBuffers
from pcgraph.learning.optimizers import Optimizer
from pcgraph.learning.rules.phases import Phases
from pcgraph.learning.settings import TrainSettings
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import Clamps, Inputs
from pcgraph.model.graph import EnergyGraph
from pcgraph.model.state import State
from pcgraph.plan.nodes import Value
from pcgraph.plan.program import Carry, Loop
from pcgraph.solvers.noise import Noise
from pcgraph.solvers.solver import SolverSettings
from pcgraph.solvers.starts import Start, begin
from pcgraph.solvers.table import make_solver


@dataclass
class TrainingStep:
    graph: EnergyGraph
    clamps: Clamps
    settings: TrainSettings
    optimizer: Optimizer | GradBuffers
    step_size: Value
    noise: Noise
    reject_rise: bool  # whether a relaxation that raises the energy is rejected, to be run again
    trace: bool  # whether Python comes between the steps: to trace, record or run an optimizer

    @cached_property
    def clamped(self) -> list[str]:
        return [
            name for name in self.graph.sizes if name in self.clamps.whole | self.clamps.partial
        ]

    def start(self, **options: Any) -> Start:
        topology, clamped = self.graph.topology, set(self.clamped)
        cue = clamped.intersection(self.settings.cue)
        for name in topology.predicted.intersection(self.settings.cue) - cue - {topology.input}:
            raise UsageError(f"'{name}' is in the cue, but this batch does not clamp it")
        start = begin(self.graph, self.clamps, self.settings.start, cue, **options)
        if self.settings.nudges:
            self.require_clamped_sources("nudge")
            targets = {name for name in clamped - cue if self.graph.terms_of[name]}
            if not targets:
                raise UsageError("nudge needs a clamped group outside the cue, such as a label")
            start.state = start.state.at({}, nudge=self.settings.nudge, nudged=targets)
        return start

    def require_clamped_sources(self, what: str) -> None:
        for name, terms in self.graph.terms_of.items():
            if name not in self.clamped and not any(term.predictors for term in terms):
                raise UsageError(f"{what} needs '{name}' clamped, since no edge enters it")

    def phases(
        self, start: Start, *others: Start, gram: bool = True, by_precision: bool = False
    ) -> Phases:
        settings, starts = self.settings, [start, *others]
        if settings.centred:
            starts.append(replace(start, state=start.state.at({}, nudge=-start.state.nudge)))
        asked = SolverSettings(
            settings.steps,
            self.step_size,
            self.noise,
            settings.temperature,
            momentum=settings.state_momentum,
            by_precision=by_precision,
            # That rewrite depends on the batch's size, and all processes need the same plan.
            gram=gram and not (self.trace or self.graph.all_reduce or self.graph.circuit.cuts),
        )
        return Phases([make_solver(settings.solver, each, asked) for each in starts])


@dataclass
class Update:
    """The weights change only if `finite` and `descended` are both 1."""

    start: Start
    end: State  # the state that is reported
    learned: Carry  # the optimizer's carry after the batch
    finite: Value
    descended: Value = 1.0  # 0 if the relaxation is rejected because it raised the energy
    loop: Loop | None = None
    path: Sequence[State] = ()  # the states to trace, if they are not the loop's


class Rule(NamedTuple):
    update: Callable[[TrainingStep], Update]
    # The random inputs that it needs, given the batch and its number.
    draw: Callable[[Circuit, Inputs, int], Inputs] = lambda circuit, inputs, number: {}
    concurrent: bool = False  # whether the weights move at each step of the relaxation
