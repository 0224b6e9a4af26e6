"""Inference learning: relax, then update the weights once from the errors at the final state."""

from math import prod

from pcgraph.learning.rules.rule import TrainingStep, Update
from pcgraph.model.energy import E
from pcgraph.plan.nodes import Value, absolute, if_less
from pcgraph.plan.program import Loop
from pcgraph.solvers.relaxation import is_finite

# Rounding and the kinks of a ReLU can raise a settled energy a little.
_HARMLESS_RISE = 0.01


def il(step: TrainingStep) -> Update:
    start = step.start()
    phases, before = step.phases(start), E(start.state)
    loop = Loop(phases.step, phases.carry, step.settings.steps, unroll=not step.trace)
    end, *_ = ends = phases.states(loop.carry)
    finite = prod(is_finite(state, state.x) for state in ends)
    accepted = descended(step, before, E(end))
    learned = step.optimizer.step(step.optimizer.carry, ends, finite * accepted)
    return Update(start, end, learned, finite, accepted, loop)


def descended(step: TrainingStep, before: Value, after: Value) -> Value:
    """0 if the batch is to be rejected because its energy rose, else 1."""
    if not step.reject_rise:
        return 1.0
    first = step.graph.batch_mean(before)
    return if_less(first + absolute(first) * _HARMLESS_RISE, step.graph.batch_mean(after), 0.0, 1.0)
