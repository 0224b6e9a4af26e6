"""Concurrent predictive coding: each step moves the states and the weights from the same errors."""

from math import prod

from pcgraph.errors import UsageError
from pcgraph.learning.rules.lesson import Lesson, Outcome
from pcgraph.model.state import State
from pcgraph.plan.nodes import absolute, if_less
from pcgraph.plan.program import Carry, Loop
from pcgraph.solvers.relaxation import is_finite, squares

# The weights move too, so the energy may wander. Unstable states multiply it at every step.
_HARMLESS_RISE = 4.0
# Near zero energy Adam's own jitter is many times the energy, though nothing beside the data.
_HARMLESS_SHARE = 1e-3


def cpc(lesson: Lesson) -> Outcome:
    settings, optimizer = lesson.settings, lesson.optimizer
    if settings.steps < 1:
        raise UsageError("rule cpc learns at each step, so it needs steps of at least 1")
    start = lesson.start(weights_move=True)
    phases = lesson.phases(start, fold=False)
    first = {**phases.carry, **optimizer.carry, (cpc, "finite"): 1.0, (cpc, "calm"): 1.0}
    clamped = sorted(start.clamps.whole)
    harmless = absolute(start.state.energy()) * _HARMLESS_RISE
    ceiling = start.state.mean(harmless + squares(start.state, clamped) * _HARMLESS_SHARE)

    def states_at(carry: Carry) -> list[State]:
        return phases.states(carry, weights={**lesson.wiring.weights, **carry})

    def step(carry: Carry) -> Carry:
        state, *_ = states = states_at(carry)
        finite = carry[cpc, "finite"] * prod(is_finite(each, ()) for each in states)
        calm = carry[cpc, "calm"]
        if lesson.guarded:
            calm *= if_less(ceiling, state.mean(state.energy()), 0.0, 1.0)
        moved = phases.move(states, carry)
        learned = optimizer.step(carry, states, finite * calm)
        return {**moved, **learned, (cpc, "finite"): finite, (cpc, "calm"): calm}

    first[cpc, "finite"] = is_finite(start.state, clamped)
    loop = Loop(step, first, settings.steps, unroll=not lesson.traced)
    carry = loop.carry
    end = states_at(carry)[0]
    return Outcome(start, end, carry, carry[cpc, "finite"], carry[cpc, "calm"], loop)
