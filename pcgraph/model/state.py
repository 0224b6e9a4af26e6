"""The network at one instant: everything that the equations of `energy` read."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pcgraph.model.graph import EnergyGraph, Term
from pcgraph.model.losses import Comparison
from pcgraph.model.predictors import Predictor
from pcgraph.model.products import Operands, Products
from pcgraph.plan.nodes import Value, exp


@dataclass
class State:
    graph: EnergyGraph
    x: dict[str, Value]
    weights: Mapping[Any, Any]  # the node of each parameter
    products: Products
    # 1 at the clamped neurons of each group that has any.
    clamped: Mapping[str, Value] = field(default_factory=dict)
    # The errors of the `nudged` groups count `nudge` times.
    nudge: float = 1.0
    nudged: Collection[str] = ()
    importance: Value = 1.0  # of each sample, in the gradients of the weights
    # The terms whose dE/dmu is dictated, as in backpropagation, and does not follow from `x`.
    imposed: Mapping[Term, Value] = field(default_factory=dict)
    # A learning rule may change what a term's loss is given, such as to leave some neurons out.
    adjust: Callable[[Term, Comparison], Comparison] = lambda term, comparison: comparison
    traced: dict[Any, Value] = field(default_factory=dict, init=False)

    def at(self, x: Mapping[str, Value], **changes: Any) -> Self:
        """A copy, with new values for some groups and `changes` to the other fields."""
        return replace(self, x={**self.x, **x}, **changes)

    def operands(self, predictor: Predictor) -> Operands:
        weights = tuple(self.weights[weight] for weight in predictor.weights)
        return Operands(weights, self.graph.activities(predictor, self.x))

    def precision(self, term: Term) -> Value:
        learned = term.log_precision
        precision = term.precision if learned is None else exp(self.weights[learned])
        return precision * (self.nudge if term.group in self.nudged else 1.0)


def traced_once(equation: Callable[[State, Term], Value]) -> Callable[[State, Term], Value]:
    """Remember the equation's node for each state and term, which makes tracing quicker."""

    def remembered(state: State, term: Term) -> Value:
        if (equation, term) not in state.traced:
            state.traced[equation, term] = equation(state, term)
        return state.traced[equation, term]

    return remembered
