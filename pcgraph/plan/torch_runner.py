"""Runs a program with one PyTorch call a node: on any device, in any floating type."""

import operator
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pcgraph.plan import torch_products
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.program import Stage
from pcgraph.plan.torch_products import linear

_PLAIN: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "subtract": torch.sub,
    "multiply": torch.mul,
    "divide": torch.div,
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "absolute": torch.abs,
    "sqrt": torch.sqrt,
    "exp": torch.exp,
    "log": torch.log,
    "tanh": torch.tanh,
    "erf": torch.erf,
    "if_less": lambda left, right, then, otherwise: torch.where(left < right, then, otherwise),
    "sum_neurons": lambda x: x.sum(1, keepdim=True),
    "max_neurons": lambda x: x.amax(1, keepdim=True),
    "sum_samples": lambda x: x.sum(0),
    "by_sample": lambda x: x,
    "outer": lambda left, right: linear(left.T, right.T).flatten(),
}
# These take the node's detail first.
_DETAILED: dict[str, Callable[..., Tensor]] = {
    "bfloat16": torch_products.rounded,
    "product": torch_products.product,
    "gram": lambda shape, a, b: linear(a.view(-1, shape[0]).T, b.view(-1, shape[1]).T).flatten(),
    "sparse_product": torch_products.sparse_product,
    "sparse_outer": torch_products.sparse_outer,
    "take": lambda order, values: values.index_select(0, order),
    "call": operator.call,
    "held": operator.call,
}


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
                if leaf.destination is not None and leaf.destination.op == "stored":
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
            if (
                leaf.op in ("stored", "variable")
                and leaf.destination
                and leaf.destination.op == "stored"
            ):
                self._fixed[leaf] = leaf.destination.detail.view(-1)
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
            case "given":
                return lambda: self._inputs[node.detail]
            case "share":
                return lambda: self._like.new_full(shape, 1 / self._batch)
            case "copy":
                return lambda value: value.expand(shape).clone(
                    memory_format=torch.contiguous_format
                )
            case "bfloat16" if not self._has_bfloat16:
                return lambda value: torch_products.rounded(node.detail, value).float()
            case op if op in _PLAIN:
                return _PLAIN[op]
        return partial(_DETAILED[node.op], node.detail)
