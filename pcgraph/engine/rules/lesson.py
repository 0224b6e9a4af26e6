"""What a rule is given, and what it gives back."""

from dataclasses import dataclass

from pcgraph.engine.clamps import Clamps
from pcgraph.engine.optimizers import Optimizer
from pcgraph.engine.starts import Start, begin
from pcgraph.engine.state import State
from pcgraph.engine.wiring import Wiring
from pcgraph.plan.nodes import Value
from pcgraph.plan.program import Carry, Loop
from pcgraph.recipes import TrainSettings, training_cue


@dataclass
class Lesson:
    wiring: Wiring
    clamps: Clamps
    settings: TrainSettings
    optimizer: Optimizer
    step_size: Value
    guarded: bool  # whether a relaxation that raises the energy is reported, to be run again
    traced: bool

    def start(self, *, weights_move: bool = False) -> Start:
        clamped = self.clamps.whole | self.clamps.partial
        cue = training_cue(self.wiring.topology, clamped, self.settings.cue)
        return begin(self.wiring, self.clamps, self.settings.start, cue, weights_move=weights_move)


@dataclass
class Outcome:
    start: Start
    end: State  # the state that is reported
    learned: Carry  # the optimizer's carry after the batch
    finite: Value
    calm: Value = 1.0  # 0 if the relaxation raised the energy
    loop: Loop | None = None
