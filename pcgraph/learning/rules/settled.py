"""Inference learning from a settled state, for networks with cycles or unknown inputs.

1. Show the network its inputs, less what is hidden, and let it settle on its answer by sweeps.
2. Clamp the truth. Only the entries that were not shown have an error.
3. Relax, and update the weights from the errors, as in IL.

In 2 and 3 the sensory groups and the edges that close a cycle go on sending what they sent in the
last sweep, so neither a label nor a loop can learn to predict itself. What was left of a latent
group's errors when it had settled is subtracted, so only the truth teaches. A neuron that
has settled on its bound at 0 stays there and has no error, like a ReLU that is off.
"""

from dataclasses import replace

from pcgraph.learning.rules.il import descended
from pcgraph.learning.rules.rule import TrainingStep, Update
from pcgraph.model.energy import E, eps, readout
from pcgraph.model.graph import Term
from pcgraph.model.losses import Comparison
from pcgraph.model.state import State
from pcgraph.plan.nodes import Node, Value, broadcast, if_less, where
from pcgraph.plan.program import Carry, Loop
from pcgraph.solvers.relaxation import is_finite
from pcgraph.solvers.rewrites.bfloat16 import with_bfloat16
from pcgraph.solvers.starts import Start
from pcgraph.solvers.sweep import Sweeps


def settled_il(step: TrainingStep) -> Update:
    graph, settings, batch = step.graph, step.settings, _Batch(step)
    sweeps = Sweeps(batch.cue(), settings.order, settings.guess_weight)
    carry, loop = sweeps.carry, None
    if settings.settle > 1 and carry:
        # The first sweep reads zeros, so it is traced apart. The learner picks the loop's length.
        loop = Loop(sweeps.sweep, sweeps.sweep(carry), 2 * settings.settle, unroll=False)
        carry = loop.carry

    start = batch.with_the_truth(sweeps, carry)
    phases = step.phases(start, gram=False)
    points = [phases.carry]
    for _ in range(settings.steps):
        points.append(phases.step(points[-1]))
    (end,) = phases.states(points[-1])
    taught = [term for term in graph.terms if term.group in start.clamps.whole]
    accepted = descended(step, E(start.state, taught), E(end, taught))
    finite = is_finite(end, end.x)
    learned = step.optimizer.step(step.optimizer.carry, [end], finite * accepted)

    path = [state for point in points for state in phases.states(point)] if step.trace else []
    return Update(start, end, learned, finite, accepted, loop, path)


class _Batch:
    """For each given group: its `truth`, 1 where that is `known`, and 1 where it is `shown`."""

    def __init__(self, step: TrainingStep) -> None:
        self._graph, self._clamps = step.graph, step.clamps
        self._truth = {name: self._graph.given("value", name) for name in step.clamped}
        self._known = {
            name: self._graph.given("known", name) if name in step.clamps.partial else 1.0
            for name in step.clamped
        }
        self._shown = {name: self._known[name] * self._not_hidden(name) for name in step.clamped}

    def _not_hidden(self, group: str) -> Value:
        """Unless it has a mask, a predicted group is hidden if it is the label or feeds nothing."""
        if group in self._clamps.hidden:
            return self._graph.given("shown", group)
        topology = self._graph.topology
        is_answer = group == topology.label or not self._graph.outgoing[group]
        return 0.0 if is_answer and group in topology.predicted else 1.0

    def cue(self) -> Start:
        """Where the sweeps begin: only what is shown is clamped."""
        graph, shown = self._graph, self._shown
        zeros: dict[str, Value] = dict.fromkeys(graph.sizes, 0.0)
        x = zeros | {name: self._graph.given("start", name) for name in self._clamps.started}
        x |= {name: where(shown[name], truth, x[name]) for name, truth in self._truth.items()}
        masks = {name: flags for name, flags in shown.items() if isinstance(flags, Node)}
        whole = frozenset(name for name, flags in shown.items() if flags == 1)
        clamps = self._clamps._replace(whole=whole, partial=frozenset(masks))
        products = with_bfloat16(graph.products(), graph, anchor=zeros)
        return Start(State(graph, x, graph.weights, products, shown), clamps, masks, {}, whole)

    def with_the_truth(self, sweeps: Sweeps, carry: Carry) -> Start:
        """Where the relaxation begins. Only the latent groups that are not given will move."""
        graph, known, settled = self._graph, self._known, sweeps.answer(carry)
        fixed = [name for name in graph.sizes if name in self._truth or name not in sweeps.order]
        taught = {name: known.get(name, 0.0) - self._shown.get(name, 0.0) for name in fixed}
        remainders = {term: eps(settled, term) for term in graph.terms if term.group not in taught}

        bounded = (name for name in graph.kinks if name not in taught)
        off = {n: broadcast(if_less(0.0, settled.x[n], 0.0, 1.0), graph.sizes[n]) for n in bounded}

        def due_to_the_truth(term: Term, at: Comparison) -> Comparison:
            if term in remainders:
                error = where(off.get(term.group, 0.0), 0.0, at.eps - remainders[term])
                return at._replace(x=term.loss.prediction(at.mu) + error, eps=error)
            counted = taught[term.group]
            return at._replace(eps=where(counted, at.eps, 0.0), counted=counted)

        x = {name: where(known[name], x, settled.x[name]) for name, x in self._truth.items()}
        moving = with_bfloat16(graph.products(), graph, anchor=settled.x)
        products = replace(sweeps.delayed(carry), inner=moving)
        state = settled.at(x, products=products, clamped=taught, adjust=due_to_the_truth)
        guesses = {name: readout(settled, name) for name in x if name == graph.topology.label}
        clamps = self._clamps._replace(whole=frozenset(fixed), partial=frozenset())
        return Start(state, clamps, off, guesses, fixed, sweeps.order)
