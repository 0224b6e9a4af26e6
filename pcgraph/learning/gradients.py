"""The gradient of the batch's mean energy by each kind of parameter."""

from pcgraph.model.energy import comparison, dE_dmu, dE_dW
from pcgraph.model.graph import Term
from pcgraph.model.predictors import Predictor
from pcgraph.model.state import State
from pcgraph.plan.nodes import Value, sum_samples


def _per_sample(state: State) -> Value:
    """A nudge shrinks all errors by its factor, so the gradients are divided by it."""
    return state.graph.sample_weight / state.nudge * state.importance


def by_weight(term: Term, predictor: Predictor, weight: int, state: State) -> Value:
    return state.graph.over_processes(dE_dW(state, term, predictor, weight, _per_sample(state)))


def by_bias(term: Term, state: State) -> Value:
    gradient = sum_samples(dE_dmu(state, term) * _per_sample(state), term.size)
    return state.graph.over_processes(gradient)


def by_log_precision(term: Term, state: State) -> Value:
    """Of `E - log(precision) / 2`, which is least at the inverse of the error's variance."""
    weighted = term.loss.minus_dE_dx(comparison(state, term))
    gradient = (weighted * weighted / state.precision(term) - 1.0) * 0.5
    # A free neuron that always sits at its prediction says nothing about the variance.
    if state.graph.is_leaf(term.group) or term in state.imposed:
        gradient *= state.clamped.get(term.group, 0.0)
    return state.graph.batch_mean(gradient * state.importance, term.size)
