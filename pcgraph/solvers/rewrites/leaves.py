"""Leaves out of a search the free groups that can always make their own error zero."""

from collections.abc import Callable

from pcgraph.model.energy import readout
from pcgraph.model.graph import Term
from pcgraph.model.state import State
from pcgraph.plan.nodes import Value
from pcgraph.plan.program import Carry
from pcgraph.solvers.solver import Coordinates
from pcgraph.solvers.starts import Start


class Leaves(Coordinates):
    """A leaf has one error and feeds only wholly free leaves. It is set to its prediction."""

    def __init__(self, start: Start, *, gaussian: bool = False) -> None:
        """With `gaussian`, only a group that can be drawn from a normal distribution is a leaf."""
        graph = start.state.graph
        # For each free group, the number of its edges that are not yet known to enter a leaf.
        feeds = {name: len(graph.outgoing[name]) for name in start.movable}
        waiting = [name for name, count in feeds.items() if count == 0]
        self._leaves: dict[str, Term] = {}  # each before the leaves that feed it
        while waiting:
            name = waiting.pop()
            terms = graph.terms_of[name]
            if not graph.rests_at_mu(name) or (gaussian and not terms[0].loss.gaussian):
                continue
            self._leaves[name] = terms[0]
            entering = [] if name in start.known else terms[0].predictors
            for source in (g for p in entering for g in p.edge.present_sources if g in feeds):
                feeds[source] -= 1
                if feeds[source] == 0:
                    waiting.append(source)
        super().__init__(start, [name for name in start.movable if name not in self._leaves])

    def state(self, point: Carry) -> State:
        return self.placed(super().state(point))

    def placed(self, state: State, error: Callable[[Term], Value] = lambda term: 0.0) -> State:
        """`state` with each leaf at its prediction, plus the `error` of its term."""
        state = state.at({})
        for name, term in reversed(self._leaves.items()):
            state.x[name] = self.start.hold(name, state.x[name], readout(state, name) + error(term))
        return state
