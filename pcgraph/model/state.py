"""The equations of the model, for the network at one instant.

    mu[g,c] = bias[g,c] + sum over edges e into (g,c) of  W[e] f(x[source])
    E       = sum over (g,c) of  precision[g,c] / 2 * |x[g] - mu[g,c]|^2

They run on symbolic nodes, so each may be written plainly: the plan shares what repeats.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pcgraph.model.losses import Comparison
from pcgraph.model.predictors import Dense, Link
from pcgraph.model.wiring import Term, Wiring
from pcgraph.plan.nodes import Node, Value, exp, is_zero, share, spread, sum_samples
from pcgraph.plan.products import call


@dataclass
class State:
    wiring: Wiring
    values: dict[str, Value]
    weights: Mapping[Any, Any]
    # With bfloat16 products: the values at the start. Only the change since then is rounded anew,
    # or rounding would swamp small errors. None keeps predictions in full precision.
    anchor: Mapping[str, Value] | None = None
    # What a link sends back, where a solver has a cheaper way to know it.
    shortcuts: Mapping[Link, Value] = field(default_factory=dict)
    # 1 at the clamped neurons of each group that has any.
    clamped: Mapping[str, Value] = field(default_factory=dict)
    # Where all of a partly clamped group's free neurons lie, and the values that it was given.
    gaps: Mapping[str, tuple[range, Node]] = field(default_factory=dict)
    # The errors of `nudged` groups count `nudge` times, and the weight gradients are divided by it.
    nudge: float = 1.0
    nudged: Collection[str] = ()
    _drives: dict[Term, Value] = field(default_factory=dict, init=False)
    _share: Node = field(default_factory=share)

    def at(self, values: Mapping[str, Value], **changes: Any) -> Self:
        return replace(self, values={**self.values, **values}, **changes)

    def activity(self, link: Link, values: Mapping[str, Value] | None = None) -> Value:
        """`f(x)` of the link's source; a residual edge carries `x` itself."""
        source = link.edge.source
        x = (values or self.values)[source]
        return x if link.edge.residual else self.wiring.activations[source].function(x)

    def slope(self, link: Link) -> Value:
        source = link.edge.source
        return (
            1.0
            if link.edge.residual
            else self.wiring.activations[source].slope(self.values[source])
        )

    def forward(self, link: Link, activity: Value) -> Value:
        """`W activity`"""
        if (is_zero(activity) and link.linear) or link.empty:
            return 0.0
        weight, rounded = self.weights[link.weight], self.anchor is not None
        return link.predict(weight, spread(activity, link.shape[1]), rounded) * link.edge.scale

    def backward(self, link: Link, error: Value) -> Value:
        """`W' error`, at least at the source's free neurons."""
        if is_zero(error) or link.empty:
            return 0.0
        weight, rounded = self.weights[link.weight], self.wiring.rounded
        operands = spread(error, link.shape[0]), spread(self.activity(link), link.shape[1])
        if isinstance(link, Dense) and link.edge.source in self.gaps:
            gap, _ = self.gaps[link.edge.source]
            return link.send_back_to(gap, weight, operands[0]) * link.edge.scale
        return link.send_back(weight, *operands, rounded) * link.edge.scale

    def message(self, link: Link) -> Value:
        if isinstance(link, Dense) and link.edge.source in self.gaps and not link.empty:
            return self._message_around_a_gap(link)
        if self.anchor is None or not link.rounds:
            return self.forward(link, self.activity(link))
        first = self.activity(link, self.anchor)
        return self.forward(link, first) + self.forward(link, self.activity(link) - first)

    def _message_around_a_gap(self, link: Dense) -> Value:
        """What lies before and after the gap is written so that the plan sees it never changes."""
        source, size, weight = link.edge.source, link.shape[1], self.weights[link.weight]
        gap, given = self.gaps[source]
        fixed = spread(self.activity(link, {source: given}), size)
        before = link.predict_from(range(gap.start), weight, fixed)
        after = link.predict_from(range(gap.stop, size), weight, fixed)
        within = link.predict_from(gap, weight, spread(self.activity(link), size))
        return (before + after + within) * link.edge.scale

    def drive_of(self, term: Term, links: Iterable[Link]) -> Value:
        bias = 0.0 if term.bias is None else self.weights[term.bias]
        return sum((self.message(link) for link in links), bias)

    def drive(self, term: Term) -> Value:
        if term not in self._drives:
            self._drives[term] = self.drive_of(term, term.links)
        return self._drives[term]

    def precision(self, term: Term) -> Value:
        learned = term.log_precision
        precision = term.precision if learned is None else exp(self.weights[learned])
        return precision * (self.nudge if term.group in self.nudged else 1.0)

    def _compared(self, term: Term) -> Comparison:
        x, clamped = self.values[term.group], self.clamped.get(term.group, 0.0)
        return Comparison(x, self.drive(term), self.precision(term), term.size, clamped)

    def push(self, term: Term) -> Value:
        """What a term asks of its own group: `precision * (x - mu)` if it is squared."""
        return term.loss.push(self._compared(term))

    def pull(self, term: Term) -> Value:
        """What a term asks of its sources: the same, if it is squared."""
        return term.loss.pull(self._compared(term))

    def feedback(self, group: str) -> Value:
        """`f'(x) * sum over edges out of the group of W' pull`"""
        by_slope: dict[Value, Value] = {}
        for link, term in self.wiring.outgoing[group]:
            shortcut = self.shortcuts.get(link)
            back = self.backward(link, self.pull(term)) if shortcut is None else shortcut
            if not is_zero(back):
                slope = self.slope(link)
                by_slope[slope] = by_slope.get(slope, 0.0) + back
        return sum((back * slope for slope, back in by_slope.items()), 0.0)

    def gradient(self, group: str) -> Value:
        """`dE/dx`"""
        own = sum((self.push(term) for term in self.wiring.terms_of[group]), 0.0)
        return own - self.feedback(group)

    def weight_gradient(self, term: Term, link: Link | None) -> Value:
        """The batch mean of `dE/dW = -pull f(x)'`; with no link, of `dE/dbias = -pull`."""
        error = self.pull(term) * (self._share * (-1.0 / self.nudge))
        if link is None:
            return self._pooled(sum_samples(error, term.size))
        activity = self.activity(link)
        if is_zero(error) or (is_zero(activity) and link.linear):
            return 0.0
        operands = spread(error, link.shape[0]), spread(activity, link.shape[1])
        gradient = link.gradient(self.weights[link.weight], *operands, self.wiring.rounded)
        return self._pooled(gradient * link.edge.scale)

    def precision_gradient(self, term: Term) -> Value:
        """The batch mean of the derivative of `E - log(precision) / 2` by `log(precision)`."""
        surprise = self.push(term) * self.push(term) / self.precision(term)
        each = (surprise - 1.0) * self.informative(term) * (self._share * 0.5)
        return self._pooled(sum_samples(each, term.size))

    def informative(self, term: Term) -> Value:
        """0 at the free neurons that nothing keeps from their prediction, and 1 at the others."""
        leaf = self.wiring.can_follow(term.group) and not self.wiring.outgoing[term.group]
        return self.clamped.get(term.group, 0.0) if leaf else 1.0

    def energies(self) -> dict[Term, Value]:
        return {term: term.loss.energy(self._compared(term)) for term in self.wiring.terms}

    def energy(self) -> Value:
        return sum(self.energies().values(), 0.0)

    def mean(self, value: Value) -> Value:
        """The batch mean of one number a sample."""
        return self._pooled(sum_samples(value * self._share, 1))

    def _pooled(self, mean: Value) -> Value:
        if self.wiring.pool is None or not isinstance(mean, Node):
            return mean
        return call(self.wiring.pool, mean, size=mean.size, batched=False)

    def prediction(self, group: str) -> Value:
        """The read-out: the mean of the errors' predictions, or `x` if there are none."""
        terms = self.wiring.terms_of[group]
        drives = {term: self.drive(term) for term in terms}
        return self.blend(drives) if terms else self.values[group]

    def blend(self, drives: Mapping[Term, Value]) -> Value:
        """The precision-weighted mean of what the terms predict."""
        parts = {term: term.loss.prediction(drive, term.size) for term, drive in drives.items()}
        if len(parts) == 1:
            return next(iter(parts.values()))
        total = sum(map(self.precision, parts), 0.0)
        return sum((part * (self.precision(term) / total) for term, part in parts.items()), 0.0)
