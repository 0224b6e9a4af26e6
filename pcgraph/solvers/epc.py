"""Error optimisation (ePC): the errors move, and the values are derived from them in order.

The energy and its minima stay the same. But a step on the values carries an error one edge further,
and shrinks it on the way, whereas a step on the errors reaches every group at once.
"""

from collections.abc import Mapping
from typing import Any

from pcgraph.defaults import sweep_order
from pcgraph.model.predictors import Link
from pcgraph.model.state import State
from pcgraph.model.wiring import Term
from pcgraph.plan.nodes import Value
from pcgraph.solvers.coordinates import Coordinates
from pcgraph.solvers.starts import Start


class Errors(Coordinates):
    """A point holds `x - mu` for each group, with `mu` from the groups before it in a sweep.

    Of several errors it is the one with the most such edges. A group with none keeps `x`.
    """

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        wiring = start.state.wiring
        entered = {edge.target for edge in wiring.topology.edges}
        order = sweep_order(wiring.topology, {*start.cue, *(wiring.sizes.keys() - entered)})
        self._parents: dict[str, tuple[Term, list[Link]]] = {}
        earlier = set(start.clamps.whole)
        for name in dict.fromkeys([*order, *self.leaders]):
            choices = [
                (term, [link for link in term.links if link.edge.source in earlier])
                for term in wiring.terms_of[name]
            ]
            if name not in earlier and any(links for _, links in choices):
                self._parents[name] = max(choices, key=lambda choice: len(choice[1]))
                self.first[name] -= self._mu(start.state, name)
            earlier.add(name)

    def _mu(self, state: State, name: str) -> Value:
        term, links = self._parents[name]
        return term.loss.prediction(state.drive_of(term, links), term.size)

    def state(self, point: Mapping[Any, Value], **changes: Any) -> State:
        shortcuts: dict[Link, Value] = {}
        state, hold = super().state(point, **changes, shortcuts=shortcuts), self.start.hold
        for name in self._parents:
            clamped = self.start.state.values[name]
            state.values[name] = hold(name, clamped, point[name] + self._mu(state, name))
        # A group's values move with its sources, so these hear of its whole gradient too.
        for name, (term, links) in reversed(self._parents.items()):
            gradient, drive = hold(name, 0.0, state.gradient(name)), state.drive_of(term, links)
            signal = state.pull(term) - term.loss.through(gradient, drive, term.size)
            shortcuts.update({link: state.backward(link, signal) for link in links})
        return state

    def step_sizes(self) -> dict[str, Value]:
        """Those that would close each error in one step, were it alone."""
        state = self.start.state
        totals = {n: sum(map(state.precision, state.wiring.terms_of[n])) for n in self.leaders}
        return {name: 1.0 / (total or 1.0) for name, total in totals.items()}
