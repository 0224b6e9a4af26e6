"""What a rule is given, and what it gives back."""

from dataclasses import dataclass, replace

from pcgraph.defaults import TrainSettings, training_cue
from pcgraph.errors import UsageError
from pcgraph.learning.optimizers import Optimizer
from pcgraph.learning.rules.phases import Phases
from pcgraph.model.clamps import Clamps
from pcgraph.model.state import State
from pcgraph.model.wiring import Wiring
from pcgraph.plan.nodes import Value
from pcgraph.plan.program import Carry, Loop
from pcgraph.solvers.coordinates import Coordinates
from pcgraph.solvers.descent import Descent, FoldedDescent
from pcgraph.solvers.epc import Errors
from pcgraph.solvers.folding import find_folds
from pcgraph.solvers.langevin import Langevin, Noise
from pcgraph.solvers.starts import Start, begin


@dataclass
class Lesson:
    wiring: Wiring
    clamps: Clamps
    settings: TrainSettings
    optimizer: Optimizer
    step_size: Value
    noise: Noise
    guarded: bool  # whether a relaxation that raises the energy is reported, to be run again
    traced: bool

    def start(self, *, weights_move: bool = False) -> Start:
        clamped = self.clamps.whole | self.clamps.partial
        cue = training_cue(self.wiring.topology, clamped, self.settings.cue)
        start = begin(self.wiring, self.clamps, self.settings.start, cue, weights_move=weights_move)
        if self.settings.nudges:
            self.require_clamped_sources("nudge")
            targets = {name for name in clamped - cue if self.wiring.terms_of[name]}
            if not targets:
                raise UsageError("nudge needs a clamped group outside the cue, such as a label")
            start.state = start.state.at({}, nudge=self.settings.nudge, nudged=targets)
        return start

    def require_clamped_sources(self, what: str) -> None:
        for name, terms in self.wiring.terms_of.items():
            clamped = name in self.clamps.whole or name in self.clamps.partial
            if not clamped and not any(term.links for term in terms):
                raise UsageError(f"{what} needs '{name}' clamped, since no edge enters it")

    def phases(self, start: Start, *, fold: bool) -> Phases:
        starts = [start]
        if self.settings.centred:
            starts.append(replace(start, state=start.state.at({}, nudge=-start.state.nudge)))
        # Folds depend on the batch's size, and processes that pool must all have the same plan.
        fold = fold and not self.traced and self.wiring.pool is None
        return Phases([self._solver(each, fold) for each in starts])

    def _solver(self, start: Start, fold: bool) -> Descent:
        settings, momentum = self.settings, self.settings.state_momentum
        if settings.solver == "epc":
            return Descent(Errors(start), self.step_size, momentum)
        if settings.solver == "langevin":
            sizes = dict.fromkeys(start.movable, self.step_size)
            return Langevin(Coordinates(start), sizes, self.noise, settings.temperature, momentum)
        folds = find_folds(start, settings.steps, free_too=False) if fold else []
        return FoldedDescent(start, folds, self.step_size, momentum)


@dataclass
class Outcome:
    start: Start
    end: State  # the state that is reported
    learned: Carry  # the optimizer's carry after the batch
    finite: Value
    calm: Value = 1.0  # 0 if the relaxation raised the energy
    loop: Loop | None = None
