"""Inference learning from a settled state, for networks with cycles or unknown inputs.

1. Show the network its inputs, less what is hidden, and let it settle on its answer by sweeps.
2. Clamp the truth. Only the entries that were not shown have an error.
3. Relax, and update the weights from the errors, as in IL.

In 2 and 3 the sensory groups and the edges that close a cycle go on sending what they sent in the
last sweep, so neither a label nor a loop can learn to predict itself. What was left of a latent
group's errors when it had settled is subtracted, so only the truth teaches.
"""

from dataclasses import replace

from pcgraph.learning.rules.il import descended
from pcgraph.learning.rules.rule import TrainingStep, Update
from pcgraph.model.energy import E, eps, readout
from pcgraph.model.state import State
from pcgraph.plan.nodes import Node, Value, given, where
from pcgraph.plan.program import Loop
from pcgraph.solvers.relaxation import is_finite
from pcgraph.solvers.rewrites.bfloat16 import with_bfloat16
from pcgraph.solvers.solver import SolverSettings
from pcgraph.solvers.starts import Start
from pcgraph.solvers.sweep import Delayed, Sweeps


def settled_il(step: TrainingStep) -> Update:
    graph, settings = step.graph, step.settings
    truth = {name: given(("value", name), graph.sizes[name]) for name in step.clamped}
    known = {name: _flags(step, "known", name, step.clamps.partial) for name in truth}
    shown = {name: known[name] * _shown(step, name) for name in truth}

    sweeps = Sweeps(
        _cue(step, truth, shown), SolverSettings(None, None, step.noise, train=vars(settings))
    )
    carry, loop = sweeps.carry, None
    if settings.settle > 1 and carry:
        # The first sweep reads zeros, so it is traced apart. The learner picks the loop's length.
        loop = Loop(sweeps.sweep, sweeps.sweep(carry), 2 * settings.settle, unroll=False)
        carry = loop.carry
    settled = sweeps.answer(carry)

    start = _with_the_truth(step, settled, sweeps.order, truth, known, shown)
    phases = step.phases(start, gram=False)
    points = [phases.carry]
    for _ in range(settings.steps):
        points.append(phases.step(points[-1]))
    (end,) = phases.states(points[-1])
    taught = [term for term in graph.terms if term.group in end.taught]
    accepted = descended(step, E(start.state, taught), E(end, taught))
    finite = is_finite(end, end.x)
    learned = step.optimizer.step(step.optimizer.carry, [end], finite * accepted)

    change, total = sweeps.change(carry, [name for name in carry if name in sweeps.order])
    unsettled = graph.batch_mean(change) / (graph.batch_mean(total) + 1e-30)
    path = [state for point in points for state in phases.states(point)] if step.trace else []
    return Update(start, end, learned, finite, accepted, loop, path, unsettled)


def _flags(step: TrainingStep, role: str, group: str, masked: frozenset[str]) -> Value:
    return given((role, group), step.graph.sizes[group]) if group in masked else 1.0


def _shown(step: TrainingStep, group: str) -> Value:
    """Unless it has a mask, a predicted group is withheld if it is the label or feeds nothing."""
    topology = step.graph.topology
    is_answer = group == topology.label or not step.graph.outgoing[group]
    if is_answer and group in topology.predicted and group not in step.clamps.hidden:
        return 0.0
    return _flags(step, "shown", group, step.clamps.hidden)


def _cue(step: TrainingStep, truth: dict[str, Node], shown: dict[str, Value]) -> Start:
    graph = step.graph
    zeros: dict[str, Value] = dict.fromkeys(graph.sizes, 0.0)
    first = zeros | {
        name: given(("start", name), graph.sizes[name]) for name in step.clamps.started
    }
    x = first | {name: where(shown[name], truth[name], first[name]) for name in truth}
    masks = {name: flags for name, flags in shown.items() if isinstance(flags, Node)}
    whole = frozenset(name for name, flags in shown.items() if flags == 1)
    clamps = step.clamps._replace(whole=whole, partial=frozenset(masks))
    products = with_bfloat16(graph.products(), graph, anchor=zeros)
    return Start(State(graph, x, graph.weights, products, shown), clamps, masks, {}, whole)


def _with_the_truth(
    step: TrainingStep,
    settled: State,
    order: list[str],
    truth: dict[str, Node],
    known: dict[str, Value],
    shown: dict[str, Value],
) -> Start:
    graph, delayed = step.graph, settled.products
    assert isinstance(delayed, Delayed)
    fixed = [name for name in graph.sizes if name in truth or name not in order]
    taught = {name: known.get(name, 0.0) - shown.get(name, 0.0) for name in fixed}
    state = settled.at(
        {name: where(known[name], truth[name], settled.x[name]) for name in truth},
        products=replace(delayed, inner=with_bfloat16(graph.products(), graph, settled.x)),
        clamped=taught,
        taught=taught,
        remainders={term: eps(settled, term) for term in graph.terms if term.group not in fixed},
    )
    guesses = {name: readout(settled, name) for name in truth if name == graph.topology.label}
    clamps = step.clamps._replace(whole=frozenset(fixed), partial=frozenset())
    return Start(state, clamps, {}, guesses, fixed, order)
