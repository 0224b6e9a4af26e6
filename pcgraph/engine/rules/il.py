"""Inference learning: relax, then update the weights once from the errors at the final state."""

from pcgraph.engine.relaxation import is_finite
from pcgraph.engine.rules.lesson import Lesson, Outcome
from pcgraph.engine.solvers.descent import Descent
from pcgraph.engine.solvers.folding import find_folds
from pcgraph.plan.nodes import if_less
from pcgraph.plan.program import Loop

# Rounding and the kinks of a ReLU can raise a settled energy a little.
_HARMLESS_RISE = 1.01


def il(lesson: Lesson) -> Outcome:
    start, settings = lesson.start(), lesson.settings
    folds = [] if lesson.traced else find_folds(start, settings.steps, free_too=False)
    solver = Descent(start, lesson.step_size, settings.state_momentum, folds)
    before = start.state.mean(start.state.energy())
    loop = Loop(solver.step, solver.carry, settings.steps, unroll=not lesson.traced)
    end = solver.state(loop.carry)
    finite = is_finite(end, end.values)
    rise = if_less(before * _HARMLESS_RISE, end.mean(end.energy()), 0.0, 1.0)
    calm = rise if lesson.guarded else 1.0
    learned = lesson.optimizer.step(lesson.optimizer.carry, end, finite * calm)
    return Outcome(start, end, learned, finite, calm, loop)
