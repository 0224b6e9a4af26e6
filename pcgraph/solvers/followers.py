"""Free neurons that need no search, because they can always make their own error zero."""

from collections.abc import Callable, Mapping
from typing import Any

from pcgraph.model.state import State
from pcgraph.model.wiring import Term
from pcgraph.plan.nodes import Value
from pcgraph.solvers.coordinates import Coordinates
from pcgraph.solvers.starts import Start


class Followers(Coordinates):
    """A follower has one error, and feeds only free followers. The rest are `leaders`."""

    def __init__(self, start: Start, *, gaussian: bool = False) -> None:
        """With `gaussian`, only groups that can be drawn from a normal distribution follow."""
        wiring = start.state.wiring
        movable = set(start.movable)
        feeds = {name: len(wiring.outgoing[name]) for name in start.movable}
        waiting = [name for name, count in feeds.items() if count == 0]
        self._order = []
        while waiting:
            name = waiting.pop()
            if name not in movable or not wiring.can_follow(name):
                continue
            if gaussian and not wiring.terms_of[name][0].loss.gaussian:
                continue
            self._order.append(name)
            for link in [] if name in start.known else wiring.terms_of[name][0].links:
                source = link.edge.source
                feeds[source] = feeds.get(source, 0) - 1
                if feeds[source] == 0:
                    waiting.append(source)
        self._order.reverse()
        followers = set(self._order)
        super().__init__(start, [name for name in start.movable if name not in followers])

    def state(self, point: Mapping[Any, Value], **changes: Any) -> State:
        return self.settle(super().state(point, **changes))

    def settle(self, state: State, error: Callable[[Term], Value] = lambda term: 0.0) -> State:
        """`state` with each follower at its prediction, plus the `error` of its term."""
        state = state.at({})
        for name in self._order:
            free = state.prediction(name) + error(state.wiring.terms_of[name][0])
            state.values[name] = self.start.hold(name, state.values[name], free)
        return state
