"""Descends without visiting a large target, by way of the Gram matrix `W'W` of its small sources.

Let free groups with the activity `f` feed a squared error through matrices, and let `eps0` and `f0`
be the values at the start. At a clamped neuron the error is `eps0 - W (f - f0)`. A free neuron that
feeds nothing closes a fixed fraction of its error at each step. That leaves `c eps0 - W z`, where
`c` and `z` decay at that rate, and `z` gathers the changes of `f`. In both cases `W' eps` needs
only `W' eps0` and `W'W`.
"""

from torch import Tensor

from pcgraph.model.energy import eps, mu
from pcgraph.model.graph import Term
from pcgraph.model.predictors import Predictor
from pcgraph.model.products import Precomputed
from pcgraph.model.state import State
from pcgraph.plan.nodes import Node, Value, broadcast, is_zero
from pcgraph.plan.products import call, gram, product
from pcgraph.plan.program import Carry
from pcgraph.solvers.solver import Coordinates, SolverSettings
from pcgraph.solvers.starts import Start

_MOST_EDGES = 4  # each pair of edges costs a product at each step


class Gram(Coordinates):
    """Folds each term for which that saves multiplications. Free ones only if `leaves` allows."""

    def __init__(self, start: Start, settings: SolverSettings) -> None:
        candidates = ((t, _matrices(start, t, settings)) for t in start.state.graph.terms)
        self._folds = [_Fold(start, term, matrices) for term, matrices in candidates if matrices]
        folded = {fold.term.group for fold in self._folds}
        super().__init__(start, [name for name in start.movable if name not in folded])
        for fold in self._folds:
            self.first.update(fold.first)

    def state(self, point: Carry) -> State:
        state = super().state(point)
        known = {(p, 0): f.by_activity(p, state, point) for f in self._folds for p in f.matrices}
        return state.at({}, products=Precomputed(state.products, known))

    def answer(self, point: Carry) -> State:
        state = super().state(point)
        return state.at({fold.term.group: fold.x(state, point) for fold in self._folds})

    def advance(self, before: Carry, after: Carry, step_size: Value) -> Carry:
        old, new = super().state(before), super().state(after)
        changes = (fold.advance(old, new, before, step_size) for fold in self._folds)
        return {key: value for change in changes for key, value in change.items()}


def _matrices(start: Start, term: Term, settings: SolverSettings) -> dict[Predictor, Node]:
    """The `W` of the term's edges from free groups, or nothing if it is not to be folded."""
    state, clamps, group, steps = start.state, start.clamps, term.group, settings.steps or 0
    # With a precision for each neuron, the rows of `W` would count differently.
    if not term.loss.quadratic or term.log_precision is not None:
        return {}
    free_leaf = settings.leaves and state.graph.is_leaf(group)
    if not (group in clamps.whole or (free_leaf and group not in clamps.partial - clamps.alike)):
        return {}
    fixed = term.predictors_within(clamps.whole)
    moving = [p for p in term.predictors if p not in fixed]
    found = {p: w for p in moving if (w := p.as_matrix(state.operands(p).weights))}
    if len(found) < len(moving) or len(found) > _MOST_EDGES:
        return {}
    # Multiplications for each sample and each source neuron.
    targets, sources = term.size, sum(p.sources[0].size for p in moving)
    parts = 2 if group in clamps.partial else 1
    direct = 2 * steps * targets
    folded = parts * (targets * sources / clamps.batch + steps * sources) + 2 * targets
    return found if folded < 0.9 * direct else {}


def _known_rows(matrix: Tensor, known: Tensor) -> Tensor:
    return (matrix.view(known.shape[1], -1) * known[0, :, None]).flatten()


class _Fold:
    """One folded term. If any of its neurons are free, the point holds its `c` and each `z`."""

    def __init__(self, start: Start, term: Term, matrices: dict[Predictor, Node]) -> None:
        self.term, self.matrices, self._start, self._state = term, matrices, start, start.state
        self._eps0, self._precision = eps(start.state, term), start.state.precision(term)
        self._free = term.group not in start.clamps.whole
        self.first: Carry = {}
        if self._free:
            self.first = {(self, "c"): 1.0, **{(self, p): 0.0 for p in matrices}}
        self._clamped_rows = {p: self._at_clamped(w) for p, w in matrices.items()}
        self._free_rows = {p: w - self._clamped_rows[p] for p, w in matrices.items()}

    def _at_clamped(self, matrix: Node) -> Value:
        if known := self._start.known.get(self.term.group):
            return call(_known_rows, matrix, known, size=matrix.size, batched=False)
        return 0.0 if self._free else matrix

    def _times_gram(
        self, rows: dict[Predictor, Value], p: Predictor, q: Predictor, f: Value
    ) -> Value:
        """`W_p' W_q f`, over some of the rows."""
        left, right, rounded = rows[p], rows[q], self._state.graph.circuit.rounds
        if not isinstance(left, Node) or not isinstance(right, Node) or is_zero(f):
            return 0.0
        matrix = gram(left, right, self.term.size, rounded=rounded)
        shape = p.sources[0].size, q.sources[0].size
        result = product(matrix, shape, broadcast(f, shape[1]), rounded=rounded)
        return result * (p.edge.scale * q.edge.scale)

    def by_activity(self, p: Predictor, state: State, point: Carry) -> Value:
        """`W' dE/dmu`, which is `-precision * W' eps`."""
        first, hold, group = self._state, self._start.hold, self.term.group
        clamped, free = (
            first.products.by_activity(p, first.operands(p), part, 0)
            for part in (hold(group, self._eps0, 0.0), hold(group, 0.0, self._eps0))
        )
        total = clamped + free * point.get((self, "c"), 0.0)
        for q in self.matrices:
            total -= self._times_gram(self._clamped_rows, p, q, _change(q, first, state))
            total -= self._times_gram(self._free_rows, p, q, point.get((self, q), 0.0))
        return total * -self._precision

    def advance(self, before: State, after: State, point: Carry, step_size: Value) -> Carry:
        decay = 1.0 - step_size * self._precision
        following = {key: point[key] * decay for key in self.first}
        for p in self.matrices if self._free else ():
            following[self, p] += _change(p, before, after)
        return following

    def x(self, state: State, point: Carry) -> Value:
        """The values of the folded group."""
        first = self._state.x[self.term.group]
        if not self._free:
            return first
        error = self._eps0 * point[self, "c"]
        for p in self.matrices:
            z = state.operands(p)._replace(activities=(point[self, p],))
            error -= state.products.predict_change(p, z)
        return self._start.hold(self.term.group, first, mu(state, self.term) + error)


def _change(p: Predictor, before: State, after: State) -> Value:
    return after.operands(p).activities[0] - before.operands(p).activities[0]
