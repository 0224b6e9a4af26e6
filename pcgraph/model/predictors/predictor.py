"""What the engine asks of an edge."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from math import prod
from operator import attrgetter
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pcgraph.errors import UsageError
from pcgraph.model.draws import Draws as Draws
from pcgraph.model.parameters import Parameter
from pcgraph.plan.nodes import Node, Value
from pcgraph.topology import Edge, Topology

Nodes = tuple[Node, ...]


class Predictor(torch.nn.Module, ABC):
    """A function from the activities of its `sources` to a part of its target's `mu`.

    A subclass declares its weights with `add_weight`, and gives the function and its two kinds of
    derivative. Their operands are symbolic: a node for each weight, and one for each source.
    A tied edge has no weights of its own, and uses those of its `lender`.
    """

    weight: Parameter
    lender: Predictor | None = None
    linear = True  # in the activities
    draws = False  # whether it uses random numbers

    def __init__(self, edge: Edge, topology: Topology, lender: Predictor | None = None) -> None:
        super().__init__()
        self.edge, self.target = edge, topology.groups[edge.target]
        self.sources = tuple(topology.groups[name] for name in edge.sources)
        self.shapes: dict[str, tuple[int, ...]] = {}  # of its own weights, by name
        vars(self)["lender"] = lender  # not as a submodule, which would list the weights twice

    def add_weight(self, shape: tuple[int, ...], name: str = "weight") -> None:
        self.shapes[name] = shape
        zeros = torch.zeros(shape, dtype=torch.float32)
        self.register_parameter(name, Parameter(zeros, requires_grad=not self.edge.residual))

    # The function and its derivatives.

    @abstractmethod
    def predict(self, weights: Nodes, activities: Nodes) -> Value:
        """Of a matrix: `W f(x)`."""

    @abstractmethod
    def by_activity(self, weights: Nodes, activities: Nodes, dE_dmu: Node, source: int) -> Value:
        """The derivative of `E` by one source's activity. Of a matrix: `W' dE/dmu`."""

    @abstractmethod
    def by_weight(self, weights: Nodes, activities: Nodes, dE_dmu: Node, weight: int) -> Value:
        """The derivative by one weight, summed over the samples. Of a matrix: `dE/dmu f(x)'`."""

    # What the rewrites ask. None means that this kind of edge has nothing to gain.

    def in_bfloat16(self) -> Self | None:
        """The same edge, multiplying in bfloat16."""
        return None

    def around(self, activities: tuple[Value, ...]) -> Self:
        """If it is not linear: the same edge, rounding only the change from these activities."""
        return self

    def restricted(self, neurons: range) -> Self | None:
        """The same edge with only the connections from `neurons`, and a cost in proportion."""
        return None

    def as_matrix(self, weights: Nodes) -> Node | None:
        """`W` as a dense `[target, source]`."""
        return None

    # What only modules, norms and dropout need.

    @property
    def core(self) -> Predictor:
        """The edge without its norm and its dropout."""
        return self

    def in_training(self, draws: Draws) -> Self:
        return self

    def move_buffers(self, weights: Nodes, activities: Nodes, allowed: Value) -> Value:
        """A node that updates running statistics, if `allowed` is 1."""
        return 0.0

    def module_tensors(self) -> dict[str, Tensor]:
        """The parameters and buffers that are saved by name."""
        return {}

    def decays(self, weight: int) -> bool:
        return True

    def _variant(self, **changes: Any) -> Self:
        """A view for one plan, with the same weights and some other attributes."""
        variant = copy(self)
        vars(variant).update(changes)
        return variant

    # The weights.

    @property
    def weights(self) -> tuple[Parameter, ...]:
        owner = self.lender or self
        return tuple(attrgetter(name)(owner) for name in owner.shapes)

    @property
    def count(self) -> int:
        """The length of `values()`."""
        return sum(map(prod, (self.lender or self).shapes.values()))

    @property
    def empty(self) -> bool:
        """Whether it has no connection, and so predicts nothing."""
        return False

    def values(self) -> Tensor:
        """All weights as one vector, which is how they are drawn and saved."""
        return torch.cat([weight.data.flatten() for weight in self.weights] or [torch.empty(0)])

    def set_values(self, values: Tensor) -> None:
        parts = values.split([weight.numel() for weight in self.weights])
        for weight, part in zip(self.weights, parts, strict=True):
            weight.data.copy_(part.view(weight.shape))

    def initialise(self, draw: Callable[[int], np.ndarray]) -> None:
        """`draw(count)` gives the first weights that the edge's `init` asks for."""
        self.set_values(torch.from_numpy(draw(self.count)))

    def get_weight(self) -> Tensor:
        """A copy of the weights, laid out as a user reads and writes them."""
        return self.weight.data.clone()

    def set_weight(self, weight: Tensor) -> None:
        self.set_values(weight.flatten())

    def zero_pruned(self, tensor: Tensor) -> None:
        """Clear the entries of no connection, in a weight or in a tensor with the same layout."""

    def __getattr__(self, name: str) -> Any:
        return self.lender.weight if name == "weight" and self.lender else super().__getattr__(name)

    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        if self.lender:
            raise UsageError(f"{self.edge.name} is tied; set the weight of {self.lender.edge.name}")
        super().register_parameter(name, param)

    def extra_repr(self) -> str:
        return self.edge.name
