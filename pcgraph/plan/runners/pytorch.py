"""Runs a program with one PyTorch call a node: on any device, in any floating type."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

from torch import Tensor

from pcgraph.plan import ops
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.program import Stage
from pcgraph.plan.runners.checks import conform


class TorchRunner:
    def __init__(
        self, stages: list[Stage], batch: int, like: Tensor, *, has_bfloat16: bool
    ) -> None:
        self._stages, self._batch, self._like = stages, batch, like
        self._has_bfloat16 = has_bfloat16
        self._inputs: Mapping[Any, Tensor] = {}
        self._fixed: dict[Value, Tensor] = {}
        self._values: dict[Value, Tensor] = {}
        self._calls = [self._schedule(index) for index in range(len(stages))]

    def run(self, index: int, times: int, inputs: Mapping[Any, Tensor]) -> dict[Hashable, Tensor]:
        stage = self._stages[index]
        if index == 0:
            self._values = dict(self._fixed)
        self._inputs, values = inputs, self._values
        reports = {}
        for _ in range(times):
            for node, function, finished in self._calls[index]:
                values[node] = function(*[values[arg] for arg in node.args])
                for arg in finished:
                    del values[arg]
            reports = {key: values[node] for key, node in stage.reports.items()}
            for leaf, node in stage.assignments.items():
                if leaf in self._fixed:  # a stored tensor
                    values[leaf].copy_(values[node])
                else:
                    values[leaf] = values[node]
        if index == len(self._stages) - 1:
            self._values, self._inputs = {}, {}
        return reports

    def _schedule(self, index: int) -> list[tuple[Node, Callable[..., Tensor], list[Value]]]:
        """Each node with its function, and the values that are not needed after it."""
        stage = self._stages[index]
        needs = stage.needs
        for leaf in needs.union(stage.assignments):
            if not leaf.args and leaf.destination and leaf.destination.op is ops.STORED:
                # Unlike `detach()`, `.data` can be written even if it was made in inference mode.
                self._fixed[leaf] = leaf.destination.detail.view(-1).data
        alive: set[Value] = {*stage.results, *needs}
        alive.update(*(later.needs for later in self._stages[index + 1 :]))
        calls = []
        for node in reversed(stage.nodes):
            for arg in node.args:
                if not isinstance(arg, Node):
                    self._fixed[arg] = self._like.new_tensor(arg)
                    alive.add(arg)
            calls.append((node, self._function(node), list(set(node.args) - alive)))
            alive.update(node.args)
        return calls[::-1]

    def _function(self, node: Node) -> Callable[..., Tensor]:
        shape = (self._batch, node.size) if node.batched else (node.size,)
        match node.op:
            case ops.GIVEN:
                return lambda: self._inputs[node.detail[0]]
            case ops.SAMPLE_WEIGHT:
                return lambda: self._like.new_full(shape, 1 / self._batch)
            case ops.COPY:
                return lambda value: self._like.new_empty(shape).copy_(value)
        assert node.op.torch is not None
        form = node.op.torch if node.detail is None else partial(node.op.torch, node.detail)
        if node.op is ops.CALL:
            return lambda *args: conform(form(*args), shape, self._like, "a function's result")
        if node.op is ops.BFLOAT16 and not self._has_bfloat16:
            return lambda value: form(value).float()  # the same rounding, multiplied in float32
        return form
