"""Zero-divergence inference learning, which equals one step of backpropagation.

After a sweep only the output has an error. With steps of `1 / precision`, a group that is `d` edges
from the output has, at step `d`, the error that backpropagation gives it, and its weights' gradient
is taken just then. With skips, `d` is the longest path, and an error that comes by a shorter one
waits. That leaves a single backward pass, so `rule=backprop` is the same plan.
"""

from pcgraph.learning.rules.rule import TrainingStep, Update
from pcgraph.model.energy import dE_dmu, dE_dx_through_edges, mu
from pcgraph.model.graph import Term
from pcgraph.plan.nodes import Value, if_less
from pcgraph.solvers.relaxation import is_finite
from pcgraph.solvers.starts import begin
from pcgraph.topology.order import sweep_order


def zil(step: TrainingStep) -> Update:
    graph, clamps = step.graph, step.clamps
    step.require_clamped_sources(f"rule {step.settings.rule}")
    start = begin(graph, clamps, "sweep", clamps.whole | clamps.partial)

    errors: dict[Term, Value] = {}  # each dE/dmu as it will be at its own step
    swept, backward = start.state, start.state.at({}, imposed=errors)
    for name in reversed(sweep_order(graph.topology, graph.sizes)):
        for term in graph.terms_of[name]:
            dE_dx = dE_dx_through_edges(backward, name)
            if name in graph.kinks:  # a bound acts as a ReLU does
                dE_dx = if_less(0.0, swept.x[name], dE_dx, 0.0)
            passed_back = term.loss.by_mu(dE_dx, mu(swept, term))
            errors[term] = start.hold(name, dE_dmu(swept, term), passed_back)
    finite = is_finite(swept, swept.x)
    return Update(
        start, swept, step.optimizer.step(step.optimizer.carry, [backward], finite), finite
    )
