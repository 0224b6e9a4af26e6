"""A circuit as the equations read it: the terms of the energy, and who sends to whom."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor

from pcgraph import defaults
from pcgraph.model.activations import ACTIVATIONS, Activation, top_k
from pcgraph.model.circuit import Circuit
from pcgraph.model.losses import LOSSES, SQUARED, Activated, Loss
from pcgraph.model.plugins import OwnLoss, own_activation
from pcgraph.model.predictors import Link
from pcgraph.plan.nodes import Node, stored
from pcgraph.topology import Error


@dataclass(eq=False)
class Term:
    """One error of one group."""

    group: str
    name: str
    size: int
    precision: float
    bias: Tensor | None
    loss: Loss = SQUARED
    log_precision: Tensor | None = None  # if it is learned, this replaces `precision`
    links: list[Link] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.group}:{self.name}"


class Wiring:
    """Made afresh for each trace. `precision` is a query's own."""

    def __init__(self, circuit: Circuit, precision: Mapping[str, float] | None = None) -> None:
        self.circuit, self.topology = circuit, circuit.topology
        groups = self.topology.groups
        self.sizes = {name: group.size for name, group in groups.items()}
        self.activations = {
            name: top_k(_activation(group.activation), group.top_k, group.size)
            for name, group in groups.items()
        }
        # In a data-parallel run: turns this process's batch mean into that of the whole batch.
        self.pool: Callable[[Tensor], Tensor] | None = None
        self.rounded = circuit.rounds
        self.weights: dict[Tensor, Node] = {p: stored(p.detach()) for p in circuit.parameters()}

        terms = {}
        # A query's own precisions show up here as 0.
        unchanged = defaults.precisions(self.topology, dict.fromkeys(precision or (), 0.0))
        self.terms_of: dict[str, list[Term]] = {name: [] for name in groups}
        for (group, name), own in defaults.precisions(self.topology, precision).items():
            bias, loss = circuit.bias(group, name), _loss(self.topology.errors[group, name])
            learned = circuit.log_precision(group, name) if unchanged[group, name] else None
            terms[group, name] = Term(group, name, self.sizes[group], own, bias, loss, learned)
            self.terms_of[group].append(terms[group, name])
        self.terms = list(terms.values())

        self.outgoing: dict[str, list[tuple[Link, Term]]] = {name: [] for name in groups}
        for edge, link in circuit.links.items():
            terms[edge.target, edge.error].links.append(link)
            self.outgoing[edge.source].append((link, terms[edge.target, edge.error]))

    def can_follow(self, group: str) -> bool:
        """Whether `group` has one error, which then vanishes when `x` is the prediction."""
        return len(self.terms_of[group]) == 1


def _activation(name: str) -> Activation:
    return ACTIVATIONS.get(name) or own_activation(name)


def _loss(error: Error) -> Loss:
    if error.loss not in LOSSES:
        return OwnLoss(_activation(error.activation), error.loss)
    if error.activation != "identity":
        return Activated(_activation(error.activation))
    return LOSSES[error.loss]
