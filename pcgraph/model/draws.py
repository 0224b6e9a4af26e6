"""What is drawn once for a training batch, and holds for its whole relaxation."""

from collections.abc import Iterable
from functools import cache

import torch
from torch import Tensor

from pcgraph.model.initial import generator
from pcgraph.plan.nodes import Value, given
from pcgraph.topology import Edge, Group

_SEEDS = 2**24  # float32 holds each of them


class Draws:
    """The inputs by which a plan gets dropout masks, and the seeds of modules that are random."""

    def __init__(self) -> None:
        self._given = cache(given)  # a plan must have one node for each input

    def mask(self, edge: Edge, source: Group) -> Value:
        return self._given(_key("mask", edge, source.name), source.size) if edge.dropout else 1.0

    def seed(self, edge: Edge) -> Value:
        return self._given(_key("seed", edge, edge.target), 1)


def draw(
    edges: Iterable[tuple[Edge, Iterable[Group]]], batch: int, like: Tensor, seed: int, number: int
) -> dict[tuple[str, str], Tensor]:
    """Those inputs, for each edge and its sources, in the batch with this `number`."""
    inputs = {}
    for edge, sources in edges:
        seeds = generator(seed, "draws", edge.name, number)
        own = int(seeds.integers(_SEEDS))
        inputs[_key("seed", edge, edge.target)] = like.new_full([batch, 1], own)
        random = torch.Generator(like.device).manual_seed(int(seeds.integers(2**62)))
        for source in sources if edge.dropout else ():
            chances = like.new_empty(batch, source.size).uniform_(generator=random)
            inputs[_key("mask", edge, source.name)] = chances.ge_(edge.dropout) / (1 - edge.dropout)
    return inputs


def _key(what: str, edge: Edge, group: str) -> tuple[str, str]:
    return f"{what} of {edge.name}", group
