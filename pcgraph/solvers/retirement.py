"""Stops spending steps on the samples that have converged.

A runner's batch has a fixed size. So once half of the samples have stopped, the others move to a
runner of half the size, with all that a step reads of them. At the end, they move back.
"""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pcgraph.plan.nodes import Node, Value, given
from pcgraph.plan.program import Loop, Stage, assemble
from pcgraph.plan.runners import Runner

# A smaller runner is hardly faster, and the last two steps do not repay the move.
_SMALLEST_BATCH, _MOST_HALVINGS, _FEWEST_STEPS = 32, 3, 3
# If a step computes fewer numbers than this, asking after each who has stopped costs too much.
_SMALLEST_STEP = 200_000
_STEP, _HAND_OUT, _TAKE_BACK = 1, 2, 3  # the places of these stages


def can_retire(step: Stage, batch: int, like: Tensor) -> bool:
    """On a GPU, each look at the samples would leave it idle."""
    large = batch * sum(node.size for node in step.nodes) >= _SMALLEST_STEP
    return large and like.is_cpu and all(variable.batched for variable in step.assignments)


class Retirement:
    """`stages` are the loop's three, with two more before the finish that move the samples."""

    def __init__(
        self, stages: list[Stage], loop: Loop, stop: Value, batch: int, like: Tensor
    ) -> None:
        self._loop, self._stop, self._like = loop, stop, like
        halves = (-(-batch // 2**times) for times in range(1, _MOST_HALVINGS + 1))
        self._sizes = [size for size in halves if size >= _SMALLEST_BATCH]
        self._runners: dict[int, Runner] = {}
        start, step, finish = stages
        # Of what the start computed, the samples' own rows move. The rest is computed again.
        self._fixed = [node for node in start.nodes if node in step.needs and node.batched]
        hand_out = Stage({}, {node: node for node in (*loop.next, *self._fixed)})
        self._answers = [variable for variable in loop.next if variable in finish.needs]
        take_back = assemble({}, {node: given(node, node.size) for node in self._answers})
        self.stages = [start, step, hand_out, *take_back, finish]

    def run(self, runner: Runner, inputs: Mapping[Any, Tensor], left: int) -> int:
        """Step until every sample has stopped, at most `left` times. Returns what is left."""
        stopped, size, left = self._until_smaller(runner, inputs, left)
        if not size:
            return left
        state = dict(runner.run(_HAND_OUT, 1, inputs))
        answers = {variable: state[variable].clone() for variable in self._answers}
        rows = torch.arange(len(stopped))
        while size:
            chosen, smaller = stopped.argsort()[:size], self._runner(size)
            rows, state = rows[chosen], {n: x.index_select(0, chosen) for n, x in state.items()}
            smaller.run(0, 1, state)
            stopped, size, left = self._until_smaller(smaller, state, left)
            state.update(smaller.run(2, 1, state))
            for variable, values in answers.items():
                values.index_copy_(0, rows, state[variable])
        runner.run(_TAKE_BACK, 1, answers)
        return left

    def _until_smaller(
        self, runner: Runner, inputs: Mapping[Any, Tensor], left: int
    ) -> tuple[Tensor, int, int]:
        """Who has stopped, the size of the batch to go on with (0 for none), and the steps left."""
        while True:
            stopped, left = runner.run(_STEP, 1, inputs)["stop"][:, 0], left - 1
            going = len(stopped) - int(stopped.sum())
            if not (going and left):
                return stopped, 0, left
            sizes = [size for size in self._sizes if going <= size < len(stopped)]
            if sizes and left >= _FEWEST_STEPS:
                return stopped, sizes[-1], left

    def _runner(self, size: int) -> Runner:
        if size not in self._runners:
            self._runners[size] = Runner(self._resumed, size, self._like)
        return self._runners[size]

    @cached_property
    def _resumed(self) -> list[Stage]:
        """The same loop, given where its variables stand and what the start computed."""
        twins: dict[Value, Value] = {node: given(node, node.size) for node in self._fixed}
        for node in self.stages[_STEP].nodes:
            twins[node] = Node(
                node.op, tuple(map(twins.get, node.args, node.args, strict=True)), node.detail
            )
        loop = copy(self._loop)
        loop.first = {variable: given(variable, variable.size) for variable in loop.next}
        loop.next = {variable: twins.get(value, value) for variable, value in loop.next.items()}
        stop = twins.get(self._stop, self._stop)
        return assemble({variable: variable for variable in loop.next}, None, loop, {"stop": stop})
