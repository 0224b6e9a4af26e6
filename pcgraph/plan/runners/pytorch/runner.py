"""Runs a program by PyTorch's kernels: on any device, in any floating type."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from torch import Tensor

from pcgraph.plan import ops
from pcgraph.plan.nodes import Node, stored_leaf
from pcgraph.plan.program import Stage
from pcgraph.plan.runners.pytorch.calls import Target
from pcgraph.plan.runners.pytorch.source import Source
from pcgraph.plan.runners.reports import Reports


class TorchRunner:
    """`function_of` may give something faster to call in place of a stage's plain function."""

    runs_through = False

    def __init__(
        self,
        stages: list[Stage],
        target: Target,
        function_of: Callable[[Source], Callable[..., Any]] = attrgetter("function"),
    ) -> None:
        self._stages, self._target = stages, target
        self._sources = [self._source(index) for index in range(len(stages))]
        self._functions = [function_of(source) for source in self._sources]
        leaves = {leaf: stored_leaf(leaf) for each in self._sources for leaf in each.reads}
        # Unlike `detach()`, `.data` can be written even if it was made in inference mode.
        self._stored = {k: leaf.detail.view(-1).data for k, leaf in leaves.items() if leaf}
        self._given = [[n for n in stage.nodes if n.op is ops.GIVEN] for stage in stages]
        self._values: dict[Node, Any] = {}

    def _source(self, index: int) -> Source:
        stage = self._stages[index]
        later = set[Node]().union(*(each.needs for each in self._stages[index + 1 :]))
        exports = [node for node in stage.nodes if node.args and node in later]
        return Source(stage, exports, self._target)

    def run(self, index: int, times: int, inputs: Mapping[Any, Tensor]) -> Reports:
        if index == 0:
            self._values = dict(self._stored)
        source, values = self._sources[index], self._values
        values.update({node: inputs[node.detail[0]] for node in self._given[index]})
        outputs = self._functions[index](times, *[values[node] for node in source.reads])
        values.update(zip(source.kept, outputs, strict=False))
        if index == len(self._stages) - 1:
            self._values = {}
        keys = self._stages[index].reports
        return Reports(dict(zip(keys, outputs[len(source.kept) :], strict=True)))
