"""The equations of predictive coding. Each `term` is one error of one group.

    mu     = bias + sum over the edges in of  W f(x[source])
    eps    = x - mu
    E      = sum over terms of  precision / 2 * |eps|^2
    dE/dmu = -precision * eps
    dE/dx  = f'(x) * sum over the edges out of  W' dE/dmu  -  sum over own terms of  dE/dmu
    dE/dW  = dE/dmu f(x[source])'

A Laplace prior and a bound at 0 have no gradient there, so a step ends with `shrink` instead.
A term's `loss` may replace the square, and an edge's `predictor` the matrix. The values are
symbolic, so nothing here needs a cache to run fast: the plan computes what repeats only once.
"""

from collections.abc import Iterable, Mapping

from pcgraph.model.graph import Term
from pcgraph.model.losses import Comparison
from pcgraph.model.predictors import Predictor
from pcgraph.model.priors import Laplace, SparsePrior
from pcgraph.model.state import State, traced_once
from pcgraph.plan.nodes import Value, absolute, if_less, is_zero, maximum, minimum

_JUST_ABOVE = 1e-30


@traced_once
def mu(s: State, term: Term) -> Value:
    return mu_from(s, term, term.predictors)


def mu_from(s: State, term: Term, predictors: Iterable[Predictor]) -> Value:
    """`mu` as some of the term's edges give it."""
    bias = 0.0 if term.bias is None else s.weights[term.bias]
    return sum((s.products.predict(p, s.operands(p)) for p in predictors), bias)


def eps(s: State, term: Term) -> Value:
    return s.x[term.group] - term.loss.prediction(mu(s, term))


def comparison(s: State, term: Term) -> Comparison:
    x, clamped = s.x[term.group], s.clamped.get(term.group, 0.0)
    return s.adjust(term, Comparison(x, mu(s, term), eps(s, term), s.precision(term), clamped))


def E(s: State, terms: Iterable[Term] | None = None) -> Value:
    """The energy of each sample, or the part of it that is due to `terms`."""
    return sum(
        (t.loss.E(comparison(s, t)) for t in (s.graph.terms if terms is None else terms)), 0.0
    )


def dE_dmu(s: State, term: Term) -> Value:
    return s.imposed[term] if term in s.imposed else term.loss.dE_dmu(comparison(s, term))


def dE_dx(s: State, group: str) -> Value:
    own = sum((t.loss.minus_dE_dx(comparison(s, t)) for t in s.graph.terms_of[group]), 0.0)
    gradient = dE_dx_through_edges(s, group) - own
    if (kink := s.graph.kinks.get(group)) is None:
        return gradient
    # Neurons rest at exactly 0, where a ReLU has two slopes. They leave by a side that is downhill.
    off_zero = absolute(s.x[group])
    above = dE_dx_through_edges(s, group, if_less(0.0, off_zero, s.x[group], _JUST_ABOVE)) - own
    if kink.bounded or above is gradient:
        return above
    below = if_less(kink.slope, gradient, gradient, minimum(above, 0.0))
    return if_less(0.0, off_zero, gradient, if_less(above, -kink.slope, above, below))


def dE_dx_through_edges(s: State, group: str, slope_at: Value | None = None) -> Value:
    x = s.x[group] if slope_at is None else slope_at
    by_slope: dict[Value, Value] = {}  # the edges that share f'(x) are multiplied by it once
    for term, p, source in s.graph.outgoing[group]:
        dE_df = s.products.by_activity(p, s.operands(p), dE_dmu(s, term), source)
        if not is_zero(dE_df):
            slope = s.graph.activation(p, group).slope(x)
            by_slope[slope] = by_slope.get(slope, 0.0) + dE_df
    return sum((dE_df * slope for slope, dE_df in by_slope.items()), 0.0)


def dE_dW(s: State, term: Term, p: Predictor, weight: int, per_sample: Value) -> Value:
    """By one of the predictor's weights, summed over samples that each count `per_sample`."""
    return s.products.by_weight(p, s.operands(p), dE_dmu(s, term) * per_sample, weight)


def bound(s: State, group: str, x: Value) -> Value:
    return maximum(x, 0.0) if group in s.graph.kinks and s.graph.kinks[group].bounded else x


def shrink(s: State, group: str, x: Value, step_size: Value) -> Value:
    """The proximal step: what the group's kink makes of `x` after a step along `dE_dx`."""
    if (kink := s.graph.kinks.get(group)) and kink.bounded:
        return maximum(x - step_size * kink.slope, 0.0)
    return Laplace.proximal(x, step_size * kink.slope) if kink else x


def readout(s: State, group: str, mus: Mapping[Term, Value] | None = None) -> Value:
    """The precision-weighted mean of what the group's terms predict; with no term, `x`.

    A sparse prior and a bound then move it to where the group's own energy is least.
    """
    terms = s.graph.terms_of[group]
    mus = mus or {t: mu(s, t) for t in terms if not isinstance(t.loss, SparsePrior)}
    parts = {term: term.loss.prediction(value) for term, value in mus.items()}
    if not parts:
        return 0.0 if terms else s.x[group]
    total, x = sum(map(s.precision, parts), 0.0), next(iter(parts.values()))
    if len(parts) > 1:
        x = sum((part * (s.precision(term) / total) for term, part in parts.items()), 0.0)
    for term in terms:
        if isinstance(term.loss, SparsePrior):
            x = term.loss.proximal(x, s.precision(term) / total)
    return bound(s, group, x)
