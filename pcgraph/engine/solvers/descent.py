"""Plain gradient descent on the states."""

from collections.abc import Sequence

from pcgraph.engine.solvers.folding import Fold
from pcgraph.engine.starts import Start
from pcgraph.engine.state import State
from pcgraph.plan.nodes import Value
from pcgraph.plan.program import Carry


class Descent:
    """`x -= step_size * dE/dx` for all free neurons at once; with `momentum`, the heavy ball."""

    def __init__(
        self, start: Start, step_size: Value, momentum: float = 0.0, folds: Sequence[Fold] = ()
    ) -> None:
        self._start, self._step_size, self._momentum, self._folds = (
            start,
            step_size,
            momentum,
            folds,
        )
        folded = {fold.term.group for fold in folds}
        self._moving = [name for name in start.movable if name not in folded]
        self.carry: Carry = {name: start.state.values[name] for name in self._moving}
        if momentum:
            self.carry.update({("velocity", name): 0.0 for name in self._moving})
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

    def move(self, state: State, carry: Carry) -> Carry:
        following = dict(carry)
        # All gradients come first, so that a value is not needed after it is replaced.
        gradients = {name: state.gradient(name) for name in self._moving}
        for name, gradient in gradients.items():
            direction = self._start.hold(name, 0.0, gradient)
            if self._momentum:
                direction = carry["velocity", name] * self._momentum + direction
                following["velocity", name] = direction
            following[name] = carry[name] - direction * self._step_size
        return following

    def values(self, carry: Carry) -> State:
        return self._start.state.at({name: carry[name] for name in self._moving})

    def state(self, carry: Carry) -> State:
        state = self.values(carry)
        return state.at({fold.term.group: fold.value(state, carry) for fold in self._folds})
