"""Inference learning: relax, then update the weights once from the errors at the final state."""

from math import prod

from pcgraph.learning.rules.lesson import Lesson, Outcome
from pcgraph.plan.nodes import absolute, if_less
from pcgraph.plan.program import Loop
from pcgraph.solvers.relaxation import is_finite

# Rounding and the kinks of a ReLU can raise a settled energy a little.
_HARMLESS_RISE = 0.01


def il(lesson: Lesson) -> Outcome:
    start, settings = lesson.start(), lesson.settings
    phases = lesson.phases(start, fold=True)
    before = start.state.mean(start.state.energy())
    loop = Loop(phases.step, phases.carry, settings.steps, unroll=not lesson.traced)
    end, *_ = ends = phases.states(loop.carry)
    finite = prod(is_finite(state, state.values) for state in ends)
    rise = if_less(before + absolute(before) * _HARMLESS_RISE, end.mean(end.energy()), 0.0, 1.0)
    calm = rise if lesson.guarded else 1.0
    learned = lesson.optimizer.step(lesson.optimizer.carry, ends, finite * calm)
    return Outcome(start, end, learned, finite, calm, loop)
