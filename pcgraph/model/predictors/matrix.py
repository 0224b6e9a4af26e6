"""An edge with a weight for each connection. The subclasses are the ways to store that matrix."""

import logging
from abc import abstractmethod
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pcgraph.errors import UsageError
from pcgraph.model.predictors.predictor import Nodes, Predictor
from pcgraph.model.torch_modes import in_plain_torch
from pcgraph.plan.nodes import Node, Value
from pcgraph.topology import Edge, Pattern, Topology

_log = logging.getLogger("pcgraph")


class Matrix(Predictor):
    """Its connections change only through `connect`.

    Kernels trust their indices, so they are not registered as buffers, which a user may overwrite.
    """

    def __init__(self, edge: Edge, topology: Topology, lender: Predictor | None = None) -> None:
        super().__init__(edge, topology, lender)
        self.shape = self.target.size, self.sources[0].size
        self._count = 0
        if lender is None:
            self.add_weight((0,))

    @abstractmethod
    def multiply(self, weight: Node, x: Node, *, transposed: bool) -> Value:
        """`W x` or `W' x` for each sample."""

    @abstractmethod
    def outer(self, left: Node, right: Node) -> Value:
        """The sum over samples of `left right'` at the connections, laid out as the weight."""

    @abstractmethod
    def pattern(self) -> Pattern:
        """Which connections exist."""

    def connect(self, pattern: Pattern) -> None:
        """Have the connections of `pattern`, with weights of 0 in new memory."""
        self._count, self.shapes["weight"] = pattern.count, self._layout(pattern)
        self.weight.data = self.weight.new_zeros(self.shapes["weight"])

    def ends(self) -> tuple[Tensor, Tensor]:
        """The target and the source neuron of each entry, which broadcast to the weight."""
        return torch.arange(self.shape[0])[:, None], torch.arange(self.shape[1])[None]

    def block(self, rows: range, columns: range) -> Self | None:
        """The same edge with only the connections in a block of the matrix, if that is cheaper."""
        return None

    def restricted(self, neurons: range) -> Self | None:
        return self.block(range(self.shape[0]), neurons)

    def predict(self, weights: Nodes, activities: Nodes) -> Value:
        return self.multiply(weights[0], activities[0], transposed=False)

    def by_activity(self, weights: Nodes, activities: Nodes, dE_dmu: Node, source: int) -> Value:
        return self.multiply(weights[0], dE_dmu, transposed=True)

    def by_weight(self, weights: Nodes, activities: Nodes, dE_dmu: Node, weight: int) -> Value:
        return self.outer(dE_dmu, activities[0])

    @property
    def count(self) -> int:
        return self.lender.count if self.lender else self._count

    @property
    def empty(self) -> bool:
        return self.count == 0

    @property
    def drawn(self) -> bool:
        """Whether the connections depend on a seed or a file, and not on the text alone."""
        return self.edge.density < 1 or bool(self.edge.densities) or self.edge.mask is not None

    def keys(self) -> np.ndarray:
        """The place of each connection in the flattened matrix, in ascending order."""
        pattern = self.pattern()
        return np.flatnonzero(pattern.dense()) if pattern.keys is None else pattern.keys

    def pattern_of(self, keys: Tensor) -> Pattern | None:
        """The pattern with `keys` that come from outside, or None unless they are valid."""
        if keys.dtype != torch.int64 or keys.ndim != 1:
            return None
        fenced = np.concatenate([[-1], keys.numpy(force=True), [self.shape[0] * self.shape[1]]])
        return Pattern(self.shape, fenced[1:-1]) if (fenced[:-1] < fenced[1:]).all() else None

    def get_weight(self) -> Tensor:
        return self.weight.new_zeros(self.shape).masked_scatter_(self._exists(), self.values())

    def set_weight(self, weight: Tensor) -> None:
        values = weight[self._exists()]
        if dropped := int(weight.count_nonzero() - values.count_nonzero()):
            message = "set_weight ignored %d nonzero weights of %s, which has no such connections"
            _log.warning(message, dropped, self.edge.name)
        self.set_values(values)

    def _exists(self) -> Tensor:
        return torch.from_numpy(self.pattern().dense()).to(self.weight.device)

    # In a `state_dict`, "connections" has the target and the source of each: `[2, count]`.

    def _lists_connections(self) -> bool:
        has_weights = not (self.lender or self.edge.residual)
        return has_weights and (self.drawn or self.pattern().keys is not None)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self._lists_connections():
            ends = np.stack(np.divmod(self.keys(), self.shape[1]))
            destination[f"{prefix}connections"] = torch.from_numpy(ends)

    @in_plain_torch
    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        ends = state_dict.pop(f"{prefix}connections", None)
        weight = state_dict.get(f"{prefix}weight")
        if weight is not None and (ends is not None or self._lists_connections()):
            self._load_connections(ends, weight)
        super()._load_from_state_dict(state_dict, prefix, *others)

    def _load_connections(self, ends: Tensor | None, weight: Tensor) -> None:
        what = f"the state_dict's weights of {self.edge.name}"
        if ends is None:
            raise UsageError(f"{what} come without their connections; use set_weight for a matrix")
        try:
            keys = np.ravel_multi_index(tuple(ends.numpy(force=True)), self.shape)
            pattern = self.pattern_of(torch.as_tensor(keys))
        except TypeError, ValueError:
            pattern = None
        if pattern is None:
            raise UsageError(f"{what} have connections that do not fit this edge")
        if weight.shape != self._layout(pattern):
            raise UsageError(f"{what} have the shape of another edge, or of another backend")
        if not np.array_equal(keys, self.keys()):
            if not self.drawn:
                raise UsageError(f"{what} have other connections than this topology allows")
            self.connect(pattern)

    def _layout(self, pattern: Pattern) -> tuple[int, ...]:
        """The shape of the weight that holds `pattern`."""
        return self.shape
