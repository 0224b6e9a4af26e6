"""Zero-divergence inference learning, which equals one step of backpropagation.

After a sweep only the output has an error. A step of `1 / precision` gives a group `d` edges from
the output, at step `d`, a weighted error equal to the feedback it got, and its weights' gradient is
taken just then. With skips, `d` is the longest path, and feedback that comes by a shorter one
waits: the graph is levelled.
"""

from dataclasses import dataclass, field

import networkx as nx

from pcgraph.engine.relaxation import is_finite
from pcgraph.engine.rules.lesson import Lesson, Outcome
from pcgraph.engine.starts import begin
from pcgraph.engine.state import State
from pcgraph.engine.wiring import Term
from pcgraph.errors import UsageError
from pcgraph.plan.nodes import Value
from pcgraph.recipes import refuse_for_zil


@dataclass
class _Levelled(State):
    """The swept state, in which each error is what it will be at its own step."""

    errors: dict[Term, Value] = field(default_factory=dict)

    def pull(self, term: Term) -> Value:
        return self.errors[term]


def zil(lesson: Lesson) -> Outcome:
    wiring, clamps = lesson.wiring, lesson.clamps
    refuse_for_zil(wiring.topology)
    order = list(nx.topological_sort(wiring.topology.graph))
    clamped = clamps.whole | clamps.partial
    for name in order:
        if name not in clamped and not any(term.links for term in wiring.terms_of[name]):
            raise UsageError(f"rule zil needs '{name}' clamped, since no edge enters it")

    start = begin(wiring, clamps, "sweep", clamped)
    swept = start.state
    levelled = _Levelled(wiring, swept.values, swept.weights, swept.anchor, {}, swept.clamped)
    for name in reversed(order):
        for term in wiring.terms_of[name]:
            levelled.errors[term] = start.hold(name, swept.pull(term), levelled.feedback(name))
    finite = is_finite(swept, swept.values)
    learned = lesson.optimizer.step(lesson.optimizer.carry, levelled, finite)
    return Outcome(start, swept, learned, finite)
