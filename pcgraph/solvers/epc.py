"""Error optimisation (ePC): the errors move, and the values are derived from them in order.

The energy and its minima stay the same. But a step on the values carries an error one edge further,
and shrinks it on the way, whereas a step on the errors reaches every group at once.
"""

from pcgraph.model.energy import dE_dmu, dE_dx, mu_from, shrink
from pcgraph.model.graph import Term
from pcgraph.model.predictors import Predictor
from pcgraph.model.products import Precomputed
from pcgraph.model.state import State
from pcgraph.plan.nodes import Value, absolute, if_less
from pcgraph.plan.program import Carry
from pcgraph.solvers.cg import ConjugateGradients, cg
from pcgraph.solvers.gd import Descent
from pcgraph.solvers.solver import Coordinates, Solver, SolverSettings
from pcgraph.solvers.starts import Start
from pcgraph.solvers.step_sizes import StepSizes
from pcgraph.topology.order import sweep_order


def epc(start: Start, settings: SolverSettings) -> Solver:
    """Plain descent if both `steps` and `step_size` are given; otherwise conjugate gradients."""
    searches = settings.steps is None or settings.step_size is None
    if searches and not start.state.graph.kinks.keys().isdisjoint(start.movable):
        return cg(start, settings)  # only a search on the values can come to rest on a kink
    if settings.step_size is None:
        # The steps that would close each error at once, if it were the only one.
        state = start.state
        totals = {n: sum(map(state.precision, state.graph.terms_of[n])) for n in start.movable}
        sizes = StepSizes(1.0, {name: 1.0 / (total or 1.0) for name, total in totals.items()})
    else:
        sizes = StepSizes(settings.step_size)
        if settings.steps is not None:
            return Descent(Errors(start), sizes, settings)
    return ConjugateGradients(Errors(start), sizes, settings.tolerance)


class Errors(Coordinates):
    """A point holds `x - mu` for each group, with `mu` from the groups before it in a sweep.

    Of a group's several errors, it is the one with the most edges from those groups.
    For a group with no such edge, the point holds `x`.
    With a kink it holds `u - mu`, and `x` is `u` after a `shrink`, as in Rozell's locally
    competitive algorithm. So a neuron stays at exactly 0 while its sources move.
    """

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        graph = start.state.graph
        entered = {term.group for term in graph.terms if term.predictors}
        order = start.order or sweep_order(
            graph.topology, {*start.cue, *(graph.sizes.keys() - entered)}
        )
        self._parents: dict[str, tuple[Term, list[Predictor]]] = {}
        earlier = set(start.clamps.whole)
        for name in dict.fromkeys([*order, *self.moving]):
            choices = [(term, term.predictors_within(earlier)) for term in graph.terms_of[name]]
            if name not in earlier and any(predictors for _, predictors in choices):
                self._parents[name] = max(choices, key=lambda choice: len(choice[1]))
                self.first[name] = self._first(name, self._prediction(start.state, name))
            earlier.add(name)
        self._kinked = self.shrunk & self._parents.keys()
        self.shrunk -= self._kinked

    def _first(self, name: str, prediction: Value) -> Value:
        """The point that gives the group's first values."""
        state = self.start.state
        x, kink = state.x[name], state.graph.kinks.get(name)
        if kink is None:
            return x - prediction
        lost = kink.slope / self._precision(name)
        at_zero = prediction - self._shrink(name, prediction)
        return x + if_less(0.0, x, lost, if_less(x, 0.0, -lost, at_zero)) - prediction

    def _precision(self, name: str) -> Value:
        return self.start.state.precision(self._parents[name][0])

    def _shrink(self, name: str, u: Value) -> Value:
        return shrink(self.start.state, name, u, 1.0 / self._precision(name))

    def gradient(self, state: State, point: Carry, group: str) -> Value:
        if group not in self._kinked:
            return dE_dx(state, group)
        u = point[group] + self._prediction(state, group)
        return dE_dx(state, group) + (u - state.x[group]) * self._precision(group)

    def _prediction(self, state: State, name: str) -> Value:
        term, predictors = self._parents[name]
        return term.loss.prediction(mu_from(state, term, predictors))

    def state(self, point: Carry) -> State:
        state, hold = super().state(point), self.start.hold
        for name in self._parents:
            clamped = self.start.state.x[name]
            prediction = self._prediction(state, name)
            # Until it moves, a group keeps its first node, so that no product is made again.
            at_start = point[name] == self._first(name, prediction)
            moved = point[name] + prediction
            moved = self._shrink(name, moved) if name in self._kinked else moved
            state.x[name] = clamped if at_start else hold(name, clamped, moved)
        # A group's values move with its sources, so its whole gradient is passed back to them.
        products, passed_back = state.products, dict[tuple[Predictor, int], Value]()
        state.products = Precomputed(products, passed_back)
        for name, (term, predictors) in reversed(self._parents.items()):
            gradient = hold(name, 0.0, self.gradient(state, point, name))
            if name in self._kinked:
                gradient = if_less(0.0, absolute(state.x[name]), gradient, 0.0)
            total = dE_dmu(state, term) + term.loss.by_mu(
                gradient, mu_from(state, term, predictors)
            )
            for p in predictors:
                for source in range(len(p.sources)):
                    passed_back[p, source] = products.by_activity(
                        p, state.operands(p), total, source
                    )
        return state
