"""Concurrent predictive coding: each step moves the states and the weights from the same errors."""

from math import prod

from pcgraph.errors import UsageError
from pcgraph.learning.rules.rule import TrainingStep, Update
from pcgraph.model.energy import E
from pcgraph.plan.nodes import absolute, if_less
from pcgraph.plan.program import Carry, Loop
from pcgraph.solvers.relaxation import is_finite, squares

# The weights move too, so the energy may wander. Unstable states multiply it at every step.
_HARMLESS_RISE = 4.0
# Near zero energy, Adam's jitter is many times the energy, yet tiny beside the data's squares.
_HARMLESS_FRACTION = 1e-3


def cpc(step: TrainingStep) -> Update:
    if step.settings.steps < 1:
        raise UsageError("rule cpc learns at each step, so it needs steps of at least 1")
    start, mean = step.start(weights_move=True), step.graph.batch_mean
    phases, clamped = step.phases(start, gram=False), sorted(start.clamps.whole)
    harmless = absolute(E(start.state)) * _HARMLESS_RISE
    ceiling = mean(harmless + squares(start.state, clamped) * _HARMLESS_FRACTION)

    def move_and_learn(carry: Carry) -> Carry:
        states = phases.states(carry)
        finite = carry["finite"] * prod(is_finite(state, ()) for state in states)
        descended = carry["descended"]
        if step.reject_rise:
            descended *= if_less(ceiling, mean(E(states[0])), 0.0, 1.0)
        moved = phases.step(carry)
        learned = step.optimizer.step(carry, states, finite * descended)
        return {**moved, **learned, "finite": finite, "descended": descended}

    first = {**phases.carry, **step.optimizer.carry}
    first.update(finite=is_finite(start.state, clamped), descended=1.0)
    loop = Loop(move_and_learn, first, step.settings.steps, unroll=not step.trace)
    last = loop.carry
    return Update(start, phases.states(last)[0], last, last["finite"], last["descended"], loop)
