"""Keeps weights within their edges' `constraint` and their source groups' `excitatory`."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log, sqrt

import torch
from torch import Tensor

from pcgraph.model.predictors import Matrix, Predictor
from pcgraph.model.predictors.conv import Conv
from pcgraph.plan.nodes import Value, if_less, maximum, stored
from pcgraph.plan.products import call
from pcgraph.topology import Edge, Topology
from pcgraph.topology.constraints import signs_of_neurons

# A length this near to 1 is left alone, so that saving and loading changes no bit.
_ROUNDING = {torch.float32: 1e-6, torch.float64: 1e-13}
# Weights of one sign add up, so many alike make an edge unstable. Among the first weights of a
# neuron, only about this many are strong.
_STRONG_INPUTS = 32


@dataclass(eq=False)
class Constraint:
    """What one weight obeys, for all the edges that share it. The signs come before the lengths."""

    weight: Tensor
    edge: Edge  # the one that holds it
    signs: Tensor | None = None  # of each entry, or 1 for all; 0 where two constraints disagree
    sources: Tensor | None = None  # each entry's source neuron, if their weights have length 1
    source_count: int = 0

    def in_plan(self, weight: Value) -> Value:
        """The nearest weight that obeys it."""
        if self.signs is not None and self.signs.ndim:
            weight = if_less(0.0, weight * stored(self.signs), weight, 0.0)
        elif self.signs is not None:
            weight = maximum(weight, 0.0)
        if self.sources is None:
            return weight
        return call(self._normalised, weight, size=self.weight.numel(), batched=False)

    def enforce(self) -> None:
        """As `in_plan`, now and in place."""
        weight = self.weight.data
        if self.signs is not None:
            weight.masked_fill_(weight * self.signs <= 0, 0)
        if self.sources is not None:
            weight.copy_(self._normalised(weight))

    def _normalised(self, weight: Tensor) -> Tensor:
        assert self.sources is not None
        weight, sources = weight.view(self.weight.shape), self.sources
        squares = weight.square().sum_to_size(sources.shape).flatten().double()
        lengths = (
            squares.new_zeros(self.source_count).index_add_(0, sources.flatten(), squares).sqrt_()
        )
        kept = ((lengths - 1).abs() < _ROUNDING[weight.dtype]) | (lengths == 0)
        return weight / lengths.masked_fill_(kept, 1).to(weight.dtype)[sources]

    def give_signs(self, topology: Topology) -> None:
        """Give first weights their signs. A mask's weights keep their sizes.

        Drawn ones become log-normal, with the same mean square, and inhibition cancels excitation.
        Where all have one sign, they shrink until a neuron's inputs add up to at most 1.
        """
        weight, signs = self.weight.data, self.signs
        if signs is None or not (length := weight.norm()):
            return
        if self.edge.init == "mask":
            weight.abs_().mul_(signs)
            return
        fan_in, _ = topology.fans(self.edge)
        normal = weight * (sqrt(weight.count_nonzero()) / length)
        sizes = (normal * sqrt(log(1 + fan_in / _STRONG_INPUTS))).exp() * (weight != 0) * signs
        for kind in (sizes > 0, sizes < 0):
            sizes[kind] /= sizes[kind].sum().abs()
        if sizes.any():
            sizes *= length / sizes.norm()
            sizes /= (sizes.sum().abs() * fan_in / sizes.count_nonzero()).clamp(min=1)
        weight.copy_(sizes)


def constraints(topology: Topology, predictors: Iterable[Predictor]) -> dict[Tensor, Constraint]:
    """Those of each weight that has any."""
    found: dict[Tensor, Constraint] = {}
    for p in (predictor.core for predictor in predictors):
        dale = p.sources[0].excitatory is not None
        if p.edge.residual or p.empty or not (dale or p.edge.constraint):
            continue
        assert isinstance(p, Matrix | Conv)
        weight, sources = p.weight, p.ends()[1].to(p.weight.device)
        own = found.setdefault(weight, Constraint(weight, (p.lender or p).edge))
        wanted = [weight.new_ones(())] * (p.edge.constraint == "nonnegative")
        if dale:
            signs = weight.new_tensor(signs_of_neurons(p.sources[0], topology.edges))
            wanted.append(signs[sources].expand_as(weight).contiguous())
        for signs in wanted:
            own.signs = signs if own.signs is None else signs * (signs == own.signs)
        if p.edge.constraint == "unit_norm":
            own.sources, own.source_count = sources, p.sources[0].size
    return found
