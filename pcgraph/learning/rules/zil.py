"""Zero-divergence inference learning, which equals one step of backpropagation.

After a sweep only the output has an error. A step of `1 / precision` gives a group `d` edges from
the output, at step `d`, a weighted error equal to the feedback it got, and its weights' gradient is
taken just then. With skips, `d` is the longest path, and feedback that comes by a shorter one
waits: the graph is levelled. That leaves one pass back, so `rule=backprop` is the same plan.
"""

from dataclasses import dataclass, field

import networkx as nx

from pcgraph.learning.rules.lesson import Lesson, Outcome
from pcgraph.model.state import State
from pcgraph.model.wiring import Term
from pcgraph.plan.nodes import Value
from pcgraph.solvers.relaxation import is_finite
from pcgraph.solvers.starts import begin


@dataclass
class _Levelled(State):
    """The swept state, in which each error is what it will be at its own step."""

    errors: dict[Term, Value] = field(default_factory=dict)

    def pull(self, term: Term) -> Value:
        return self.errors[term]

    def informative(self, term: Term) -> Value:
        return self.clamped.get(term.group, 0.0)


def zil(lesson: Lesson) -> Outcome:
    wiring, clamps = lesson.wiring, lesson.clamps
    lesson.require_clamped_sources(f"rule {lesson.settings.rule}")
    order = list(nx.topological_sort(wiring.topology.graph))
    clamped = clamps.whole | clamps.partial

    start = begin(wiring, clamps, "sweep", clamped)
    swept = start.state
    levelled = _Levelled(wiring, swept.values, swept.weights, swept.anchor, {}, swept.clamped)
    for name in reversed(order):
        for term in wiring.terms_of[name]:
            heard = term.loss.through(levelled.feedback(name), swept.drive(term), term.size)
            levelled.errors[term] = start.hold(name, swept.pull(term), heard)
    finite = is_finite(swept, swept.values)
    learned = lesson.optimizer.step(lesson.optimizer.carry, [levelled], finite)
    return Outcome(start, swept, learned, finite)
