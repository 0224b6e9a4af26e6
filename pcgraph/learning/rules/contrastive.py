"""Contrastive learning, for networks in which no path leads from the input to the label.

Each item relaxes twice, with its true class clamped and with a rival class. The network gives the
rival the probability `q = sigmoid((E_true - E_rival) / temperature)`, and the weights follow

    q * (dE_true/dW - dE_rival/dW)  +  a small share of dE_true/dW.

The first part tells the classes apart, and the second keeps the network a model of its inputs.
The rule is local but for `q`, which is one number an item.
"""

from math import prod

import numpy as np
import torch

from pcgraph.errors import UsageError
from pcgraph.learning.rules.il import descended
from pcgraph.learning.rules.rule import TrainingStep, Update
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import Inputs
from pcgraph.model.energy import E
from pcgraph.model.initial import generator
from pcgraph.plan.nodes import exp, minimum
from pcgraph.plan.program import Loop
from pcgraph.solvers.relaxation import is_finite

_GENERATIVE_SHARE = 0.02
# The errors of the first sweep down from the label teach too, so that it gives the class's mean.
_FIRST_SWEEP_SHARE = 0.1
_LARGEST_EXPONENT = 30.0


def contrastive(step: TrainingStep) -> Update:
    graph, label = step.graph, step.graph.topology.label
    if label not in step.clamped or graph.sizes[label] < 2:
        raise UsageError("rule contrastive needs a clamped label, with a neuron for each class")
    start = step.start()
    other = step.start(values={label: graph.given("rival", label)})
    phases = step.phases(start, other, by_precision=True)
    loop = Loop(phases.step, phases.carry, step.settings.steps, unroll=not step.trace)
    true, rival = ends = phases.states(loop.carry)

    margin = (E(rival) - E(true)) / step.settings.temperature
    q = 1.0 / (1.0 + exp(minimum(margin, _LARGEST_EXPONENT)))
    shares = [(true, q + _GENERATIVE_SHARE), (rival, -q)]
    if label not in graph.topology.predicted:
        shares.append((start.state, _FIRST_SWEEP_SHARE))
    # The optimizer takes the mean of the states, and the rule wants their sum.
    states = [state.at({}, importance=share * len(shares)) for state, share in shares]
    finite = prod(is_finite(state, state.x) for state in ends)
    accepted = descended(step, E(start.state), E(true))
    learned = step.optimizer.step(step.optimizer.carry, states, finite * accepted)
    return Update(start, true, learned, finite, accepted, loop)


def rival_labels(circuit: Circuit, inputs: Inputs, batch_number: int) -> Inputs:
    """For each item, a class drawn evenly from those that are not its own."""
    label = circuit.topology.label or ""
    if (truth := inputs.get(("value", label))) is None or (classes := truth.shape[1]) < 2:
        return {}
    shifts = generator(circuit.seed, "rivals", batch_number).integers(1, classes, (len(truth), 1))
    columns = torch.from_numpy((np.arange(classes) + shifts) % classes)
    return {("rival", label): truth.gather(1, columns.to(truth.device))}
