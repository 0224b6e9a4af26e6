"""Decides which memory each call of a stage writes over."""

from collections import defaultdict
from collections.abc import Mapping

from pcgraph.plan.nodes import Node, stored_leaf
from pcgraph.plan.runners.pytorch.calls import Call, Memory, Target, constant

# A processor's allocator hands arrays this large back to the system, and new pages are slow.
_SMALLEST_SCRATCH = 1 << 16


class Places:
    """Ask `choose` and then `release` for each of the `calls` in turn.

    `updates` has, for the argument that holds a stored tensor, the call that gives its new value.
    """

    def __init__(
        self,
        calls: list[Call],
        outputs: list[Call],
        updates: Mapping[Call, Call],
        reads: Mapping[Node, Call],
        target: Target,
    ) -> None:
        self._target, self._updates, self._outputs = target, updates, set(outputs)
        self._positions = {call: position for position, call in enumerate(calls)}
        # The position of the last call that reads each value, be it through a view.
        self._last = dict.fromkeys([*outputs, *updates.values()], len(calls))
        for call, position in reversed(self._positions.items()):
            # Even its last reader may not write over what it reads through a view.
            until = self._last[call] + 1 if call.memory is Memory.SHARED else position
            self._last.update({x: max(until, self._last.get(x, 0)) for x in call.operands})
        self._ending: dict[int, list[Call]] = defaultdict(list)
        for call in calls:
            self._ending[self._last[call]].append(call)
        self._stored = {stored_leaf(k): call for k, call in reads.items() if call in updates}
        self._tenants: dict[Node | None, list[Call]] = defaultdict(list)  # what lies in each
        for leaf, call in reads.items():
            self._tenants[stored_leaf(leaf)].append(call)
        self._scratch: dict[Call, Call] = {}  # the buffer in which a value lies
        self._idle: list[Call] = []
        self._overwritable: set[Call] = set()

    def choose(self, call: Call) -> Call | None:
        """The stored tensor that `call` renews, or else an operand, a scratch buffer or nothing."""

        def is_done(value: Call) -> bool:
            return self._last.get(value, 0) <= self._positions[call]

        can_write, is_output = call.memory is Memory.ANY, call in self._outputs
        tensor = self._stored.get(call.destination)
        if can_write and tensor and not is_output:
            tenants = self._tenants[call.destination]
            elsewhere = (new for other, new in self._updates.items() if other is not tensor)
            if all(map(is_done, tenants)) and call not in elsewhere:
                self._tenants[call.destination] = [call]
                return next((x for x in tenants if x in call.operands), tensor)
        if call.memory is not Memory.SHARED:
            self._overwritable.add(call)
        for x in call.operands if can_write else ():
            fits = x in self._overwritable and x.extent == call.extent and is_done(x)
            if fits and not (is_output and x in self._scratch):
                if x in self._scratch:
                    self._scratch[call] = self._scratch.pop(x)
                return x
        return self._buffer(call) if can_write and not is_output else None

    def _buffer(self, call: Call) -> Call | None:
        size, batched = call.extent
        if batched or size < _SMALLEST_SCRATCH or not self._target.on_host:
            return None
        fitting = [each for each in self._idle if each.extent == call.extent]
        if fitting:
            self._idle.remove(fitting[0])
        buffer = fitting[0] if fitting else constant(self._target.like.new_empty(size), call.extent)
        self._scratch[call] = buffer
        return buffer

    def release(self, call: Call) -> list[Call]:
        """The results of earlier calls that are not needed after this one."""
        done = self._ending[self._positions[call]]
        self._idle += [self._scratch.pop(x) for x in done if x in self._scratch]
        return done

    def misplaced(self) -> list[tuple[Call, Call]]:
        """The updates that are still to be copied into their tensors."""
        placed = {call for tenants in self._tenants.values() for call in tenants}
        return [(tensor, call) for tensor, call in self._updates.items() if call not in placed]
