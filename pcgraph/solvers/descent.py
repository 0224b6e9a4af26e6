"""Plain gradient descent on the states."""

from collections.abc import Sequence
from typing import Any

from pcgraph.model.state import State
from pcgraph.plan.nodes import Value
from pcgraph.plan.program import Carry
from pcgraph.solvers.coordinates import Coordinates
from pcgraph.solvers.folding import Fold
from pcgraph.solvers.starts import Start


class Descent:
    """`x -= step_size * dE/dx` for all free neurons at once; with `momentum`, the heavy ball."""

    def __init__(self, coordinates: Coordinates, step_size: Value, momentum: float = 0.0) -> None:
        self._coordinates, self._momentum = coordinates, momentum
        self._step_sizes = dict.fromkeys(coordinates.leaders, step_size)
        self.carry: Carry = dict(coordinates.first)
        if momentum:
            self.carry.update({("velocity", name): 0.0 for name in coordinates.leaders})

    def step(self, carry: Carry) -> Carry:
        return self.move(self.values(carry), carry)

    def move(self, state: State, carry: Carry) -> Carry:
        following = dict(carry)
        # All gradients come first, so that a value is not needed after it is replaced.
        for name, gradient in self._gradients(state, following).items():
            direction = self._coordinates.start.hold(name, 0.0, gradient)
            if self._momentum:
                direction = carry["velocity", name] * self._momentum + direction
                following["velocity", name] = direction
            following[name] = carry[name] - direction * self._step_sizes[name]
        return following

    def _gradients(self, state: State, following: Carry) -> dict[str, Value]:
        return {name: state.gradient(name) for name in self._coordinates.leaders}

    def values(self, carry: Carry, **changes: Any) -> State:
        return self._coordinates.state(carry, **changes)

    def state(self, carry: Carry) -> State:
        return self.values(carry)


class FoldedDescent(Descent):
    """The same steps, without visiting the groups of `folds`."""

    def __init__(
        self, start: Start, folds: Sequence[Fold], step_size: Value, momentum: float = 0.0
    ) -> None:
        folded = {fold.term.group for fold in folds}
        moving = [name for name in start.movable if name not in folded]
        super().__init__(Coordinates(start, moving), step_size, momentum)
        self._folds, self._step_size = folds, step_size
        for fold in folds:
            self.carry.update(fold.carry)

    def step(self, carry: Carry) -> Carry:
        before = self.values(carry)
        shortcuts = {
            link: fold.feedback(link, before, carry) for fold in self._folds for link in fold.links
        }
        following = self.move(before.at({}, shortcuts=shortcuts), carry)
        for fold in self._folds:
            following.update(fold.advance(before, self.values(following), carry, self._step_size))
        return following

    def state(self, carry: Carry) -> State:
        state = self.values(carry)
        return state.at({fold.term.group: fold.value(state, carry) for fold in self._folds})
