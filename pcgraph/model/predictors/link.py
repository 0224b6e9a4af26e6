"""What the engine asks of an edge."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from pcgraph.plan.nodes import Node, Value
from pcgraph.topology import Edge, Group, Pattern


class Link(torch.nn.Module, ABC):
    """An edge with its weights. Operators work on nodes; `rounded` allows bfloat16 products."""

    weight: torch.nn.Parameter
    rounds = False  # whether it makes use of `rounded`
    linear = True  # if not, its derivatives depend on the activity and the weights

    def __init__(self, edge: Edge, source: Group, target: Group, pattern: Pattern) -> None:
        super().__init__()
        self.edge, self.source, self.target = edge, source, target
        self.shape, self.empty = pattern.shape, pattern.count == 0
        self.count = pattern.count  # of its weights
        # How many weights meet at a target neuron, and at a source neuron.
        self.fans = tuple(max(pattern.count / neurons, 1) for neurons in pattern.shape)

    def _allocate(self, *shape: int) -> None:
        self.weight = torch.nn.Parameter(torch.zeros(shape), requires_grad=False)

    @abstractmethod
    def predict(self, weight: Node, activity: Node, rounded: bool) -> Value:
        """`W f(x)`"""

    @abstractmethod
    def send_back(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        """`W' error`"""

    @abstractmethod
    def gradient(self, weight: Node, error: Node, activity: Node, rounded: bool) -> Value:
        """The sum over samples of `error f(x)'`, laid out as `weight`."""

    def pattern(self) -> Pattern:
        """Which connections exist."""
        return Pattern(self.shape)

    @property
    def matrix_shape(self) -> tuple[int, ...]:
        """That of `matrix()`, the weights as a user reads and writes them."""
        return self.shape

    def values(self) -> Tensor:
        """The weights of the connections, row by row."""
        return self.weight.detach().flatten()

    def set_values(self, values: Tensor) -> None:
        self.weight.copy_(values.view(self.weight.shape))

    def matrix(self) -> Tensor:
        matrix = self.weight.new_zeros(self.shape)
        return matrix.masked_scatter_(self._exists(), self.values())

    def set_matrix(self, matrix: Tensor) -> None:
        self.set_values(matrix[self._exists()])

    def _exists(self) -> Tensor:
        return torch.from_numpy(np.asarray(self.pattern().dense())).to(self.weight.device)

    def extra_repr(self) -> str:
        return self.edge.name
