"""Inference learning: relax, then update the weights once from the errors at the final state."""

from math import prod

from pcgraph.learning.rules.rule import TrainingStep, Update
from pcgraph.model.energy import E
from pcgraph.plan.nodes import absolute, if_less
from pcgraph.plan.program import Loop
from pcgraph.solvers.relaxation import is_finite

# Rounding and the kinks of a ReLU can raise a settled energy a little.
_HARMLESS_RISE = 0.01


def il(step: TrainingStep) -> Update:
    start, mean = step.start(), step.graph.batch_mean
    phases = step.phases(start)
    before = mean(E(start.state))
    loop = Loop(phases.step, phases.carry, step.settings.steps, unroll=not step.trace)
    end, *_ = ends = phases.states(loop.carry)
    finite = prod(is_finite(state, state.x) for state in ends)
    ceiling = before + absolute(before) * _HARMLESS_RISE
    descended = if_less(ceiling, mean(E(end)), 0.0, 1.0) if step.reject_rise else 1.0
    learned = step.optimizer.step(step.optimizer.carry, ends, finite * descended)
    return Update(start, end, learned, finite, descended, loop)
