"""A circuit as the equations read it: the terms of the energy, and who sends to whom."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor

from pcgraph import recipes
from pcgraph.engine.activations import ACTIVATIONS
from pcgraph.engine.circuit import Circuit
from pcgraph.engine.edges import Link
from pcgraph.engine.losses import LOSSES, SQUARED, Activated, Loss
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
        self.activations = {name: ACTIVATIONS[group.activation] for name, group in groups.items()}
        # In a data-parallel run: turns this process's batch mean into that of the whole batch.
        self.pool: Callable[[Tensor], Tensor] | None = None
        self.rounded = circuit.products == "bfloat16"
        self.weights: dict[Tensor, Node] = {p: stored(p.detach()) for p in circuit.parameters()}

        terms = {}
        self.terms_of: dict[str, list[Term]] = {name: [] for name in groups}
        for (group, name), own in recipes.precisions(self.topology, precision).items():
            bias, loss = circuit.bias(group, name), _loss(self.topology.errors[group, name])
            terms[group, name] = Term(group, name, self.sizes[group], own, bias, loss)
            self.terms_of[group].append(terms[group, name])
        self.terms = list(terms.values())

        self.outgoing: dict[str, list[tuple[Link, Term]]] = {name: [] for name in groups}
        for edge, link in circuit.links.items():
            terms[edge.target, edge.error].links.append(link)
            self.outgoing[edge.source].append((link, terms[edge.target, edge.error]))

    def can_follow(self, group: str) -> bool:
        """Whether `group` has one error, which then vanishes when `x` is the prediction."""
        return len(self.terms_of[group]) == 1


def _loss(error: Error) -> Loss:
    if error.activation != "identity":
        return Activated(ACTIVATIONS[error.activation])
    return LOSSES[error.loss]
