"""What a solver moves, and how the values of all groups follow from that."""

from collections.abc import Mapping
from typing import Any

from pcgraph.model.state import State
from pcgraph.plan.nodes import Value
from pcgraph.solvers.starts import Start


class Coordinates:
    """A point has an array for each of the `leaders`. Here those are their values."""

    def __init__(self, start: Start, leaders: list[str] | None = None) -> None:
        self.start, self.leaders = start, start.movable if leaders is None else leaders
        self.first = {name: start.state.values[name] for name in self.leaders}

    def state(self, point: Mapping[Any, Value], **changes: Any) -> State:
        """The state at `point`. Its `gradient` of a leader is the one by that leader's array."""
        return self.start.state.at({name: point[name] for name in self.leaders}, **changes)
