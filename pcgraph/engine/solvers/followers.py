"""Free neurons that need no search, because they can always make their own error zero."""

from pcgraph.engine.starts import Start
from pcgraph.engine.state import State


class Followers:
    """A follower has one squared error, and feeds only free followers. The rest are `leaders`."""

    def __init__(self, start: Start) -> None:
        self._start, wiring = start, start.state.wiring
        movable = set(start.movable)
        feeds = {name: len(wiring.outgoing[name]) for name in start.movable}
        waiting = [name for name, count in feeds.items() if count == 0]
        self._order = []
        while waiting:
            name = waiting.pop()
            if name not in movable or not wiring.can_follow(name):
                continue
            self._order.append(name)
            for link in [] if name in start.known else wiring.terms_of[name][0].links:
                source = link.edge.source
                feeds[source] = feeds.get(source, 0) - 1
                if feeds[source] == 0:
                    waiting.append(source)
        self._order.reverse()
        followers = set(self._order)
        self.leaders = [name for name in start.movable if name not in followers]

    def settle(self, state: State) -> State:
        """`state` with each follower at its prediction."""
        state = state.at({})
        for name in self._order:
            state.values[name] = self._start.hold(name, state.values[name], state.prediction(name))
        return state
