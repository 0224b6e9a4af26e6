"""A circuit as the equations read it: the terms of the energy, and which group feeds which."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from pcgraph.model.activations import ACTIVATIONS, Activation, top_k
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import past_role
from pcgraph.model.draws import Draws
from pcgraph.model.lesions import Lesioned
from pcgraph.model.losses import LOSSES, Activated, Loss
from pcgraph.model.plugins import PluginLoss, plugin_activation
from pcgraph.model.predictors import Predictor
from pcgraph.model.priors import PRIORS
from pcgraph.model.products import InTraining, Operands, Products
from pcgraph.plan.nodes import (
    Node,
    Value,
    absolute,
    given,
    is_zero,
    sample_weight,
    stored,
    sum_samples,
)
from pcgraph.plan.products import call
from pcgraph.topology import Error, Group
from pcgraph.topology.parts import PRIOR


@dataclass(eq=False)
class Term:
    """One error of one group."""

    group: str
    name: str
    size: int
    precision: float
    bias: Tensor | None
    loss: Loss
    log_precision: Tensor | None  # if it is learned, this replaces `precision`
    predictors: list[Predictor] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.group}:{self.name}"

    def predictors_within(self, groups: Collection[str]) -> list[Predictor]:
        """Those that read only `groups`, or the past."""
        return [p for p in self.predictors if all(g in groups for g in p.edge.present_sources)]


class Kink(NamedTuple):
    """What holds a group's neurons at exactly 0."""

    slope: float  # the precision of its Laplace prior, or 0
    bounded: bool  # whether it is non-negative


@dataclass
class EnergyGraph:
    """Made afresh for each plan, by `energy_graph`."""

    circuit: Circuit
    terms: list[Term]
    activations: Mapping[str, Activation]
    kinks: Mapping[str, Kink] = field(default_factory=dict)
    # In a data-parallel run: turns this process's batch mean into that of the whole batch.
    all_reduce: Callable[[Tensor], Tensor] | None = None
    draws: Draws | None = None  # only in training

    def __post_init__(self) -> None:
        self.topology = self.circuit.topology
        self.sizes = {name: group.size for name, group in self.topology.groups.items()}
        self.weights: dict[Tensor, Node] = {p: stored(p.data) for p in self.circuit.parameters()}
        self._given: dict[tuple[str, str], Node] = {}
        self.sample_weight = sample_weight()
        self.terms_of: dict[str, list[Term]] = {name: [] for name in self.sizes}
        # Each predictor that a group feeds, with its term and the group's place among its sources.
        self.outgoing: dict[str, list[tuple[Term, Predictor, int]]] = {n: [] for n in self.sizes}
        for term in self.terms:
            self.terms_of[term.group].append(term)
        term_of = {p: term for term in self.terms for p in term.predictors}
        for p in self.circuit.predictors.values():
            for place, source in enumerate(p.edge.present_sources):
                self.outgoing[source].append((term_of[p], p, place))

    def activation(self, p: Predictor, group: str) -> Activation:
        """The `f` through which `group` feeds `p`. A residual edge carries `x` itself."""
        return ACTIVATIONS["identity"] if p.edge.residual else self.activations[group]

    def activities(self, p: Predictor, x: Mapping[str, Value]) -> tuple[Value, ...]:
        if p.edge.delay:
            x = {g.name: self.given(past_role(p.edge.delay), g.name) for g in p.sources}
        return tuple(self.activation(p, g.name).function(x[g.name]) for g in p.sources)

    def is_leaf(self, group: str) -> bool:
        """Whether `group` has one error and feeds nothing, so that, if free, it settles at `mu`."""
        return self.rests_at_mu(group) and not self.outgoing[group]

    def rests_at_mu(self, group: str) -> bool:
        """Whether `group` has one error, which it can always make 0."""
        own = self.topology.groups[group]
        return len(self.terms_of[group]) == 1 and not (own.nonnegative or own.has_sparse_prior)

    def given(self, role: str, group: str) -> Node:
        """The input of a run under `(role, group)`. A plan must have one node for each input."""
        return self._given.setdefault((role, group), given((role, group), self.sizes[group]))

    def products(self) -> Products:
        """The edges' products, before any rewrite for speed."""
        cuts, like = self.circuit.cuts, self.circuit.like
        products = InTraining(Products(), self.draws) if self.draws else Products()
        return Lesioned(products, self.topology, cuts, like) if cuts else products

    def uses(self, p: Predictor, weight: int) -> Value:
        """0 at the entries of a weight that `p` does not use, because they are lesioned."""
        if p.edge not in dict(self.circuit.cuts):
            return 1.0
        p = p.core if weight < len(p.core.weights) else p
        ones = Operands(tuple(self.weights[w] for w in p.weights), (1.0,) * len(p.sources))
        uses = self.products().by_weight(p, ones, 1.0, weight)
        return absolute(uses) if p.linear else float(not is_zero(uses))

    def fill(self, group: str) -> Value:
        fill = self.circuit.fills()[group]
        return stored(fill) if fill.any() else 0.0

    def batch_mean(self, value: Value, size: int = 1) -> Value:
        return self.over_processes(sum_samples(value * self.sample_weight, size))

    def over_processes(self, mean: Value) -> Value:
        if self.all_reduce is None or not isinstance(mean, Node):
            return mean
        return call(self.all_reduce, mean, size=mean.size, batched=False)


def energy_graph(circuit: Circuit, precision: Mapping[str, float] | None = None) -> EnergyGraph:
    """A query's own `precision` replaces the circuit's, learned or not."""
    topology, groups, terms = circuit.topology, circuit.topology.groups, {}
    replaced: dict[tuple[str, str], float] = {}
    for name in sorted(precision or (), key=lambda name: "." in name):  # the narrower one wins
        replaced |= dict.fromkeys(topology.errors_named(name), (precision or {})[name])
    for key, error in topology.errors.items():
        group, learned = (
            groups[error.group],
            None if key in replaced else circuit.log_precision(*key),
        )
        value = replaced.get(key, error.precision or 1.0)
        terms[key] = Term(*key, group.size, value, circuit.bias(*key), _loss(error, group), learned)
    for edge, predictor in circuit.predictors.items():
        terms[edge.target, edge.error].predictors.append(predictor)
    activations = {n: top_k(_activation(g.activation), g.top_k, g.size) for n, g in groups.items()}
    kinks = {
        name: Kink(terms[name, PRIOR].precision if g.prior == "laplace" else 0.0, g.nonnegative)
        for name, g in groups.items()
        if g.nonnegative or g.prior == "laplace"
    }
    return EnergyGraph(circuit, list(terms.values()), activations, kinks)


def _activation(name: str) -> Activation:
    return ACTIVATIONS.get(name) or plugin_activation(name)


def _loss(error: Error, group: Group) -> Loss:
    if error.name == PRIOR and group.prior in PRIORS:
        return PRIORS[group.prior](group)
    if error.loss not in LOSSES:
        return PluginLoss(group, _activation(error.activation), error.loss)
    if error.activation != "identity":
        return Activated(group, _activation(error.activation))
    return LOSSES[error.loss](group)
