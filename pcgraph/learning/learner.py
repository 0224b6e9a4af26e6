"""Training, one batch at a time."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pcgraph import defaults
from pcgraph.errors import DivergenceError, TopologyError, UsageError
from pcgraph.learning.optimizers import Optimizer, buffer
from pcgraph.learning.rules import RULES, TrainingStep
from pcgraph.learning.schedules import SCHEDULES
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import Clamps, Inputs, read_clamps, refuse_non_finite
from pcgraph.model.graph import energy_graph
from pcgraph.model.torch_modes import in_plain_torch
from pcgraph.plan.nodes import broadcast
from pcgraph.plan.runners import Plans
from pcgraph.solvers.noise import Noise
from pcgraph.solvers.relaxation import Relaxation, result_reports, where_it_diverged
from pcgraph.solvers.result import Result
from pcgraph.topology import Topology

_log = logging.getLogger("pcgraph")
_LOWERING, _MOST_LOWERINGS = 0.7, 40


class _PlanKey(NamedTuple):
    clamps: Clamps
    reject_rise: bool = False
    trace: bool = False
    learns: bool = True


class Learner:
    """Trains `circuit` in place. Keywords override the topology's `train` line."""

    all_reduce: Callable[[Tensor], Tensor] | None = None
    """Set before the first step of a data-parallel run: from this process's mean to that of all."""

    def __init__(self, circuit: Circuit, **keywords: Any) -> None:
        if not isinstance(circuit, Circuit):
            raise UsageError(f"a trainer needs a Network, not a {type(circuit).__name__}")
        self.circuit = circuit
        self.settings = defaults.train_settings(circuit.topology, **keywords)
        if not self.settings.relaxes:
            defaults.refuse_for_zil(circuit.topology, self.settings.rule)
        elif self.settings.nudges:
            _refuse_for_nudge(circuit.topology, self.settings.rule)
        self._noise = Noise(circuit)
        # Noise raises the energy however short the step is, and so does a change of winners.
        jumps = any(group.top_k < 1 for group in circuit.topology.groups.values())
        self._descends = self.settings.solver != "langevin" and not jumps
        self.step_size = self.settings.first_step_size
        self._batches, self._total_batches = 0, 0
        self._plans = Plans()
        self._moments: dict[str, Tensor] = {}  # the optimizer's
        self._rates: dict[str, Tensor] = {}  # `lr` and `step_size`, which change under a plan

    def begin(self, total_batches: int) -> None:
        """Start the schedule over a run of this length. Outside a run, `lr` is constant."""
        self._batches, self._total_batches = 0, total_batches

    @property
    def lr(self) -> float:
        """The learning rate of the next batch."""
        if self._batches >= self._total_batches:
            return self.settings.lr
        done = self._batches / self._total_batches
        return self.settings.lr * SCHEDULES[self.settings.schedule](done)

    @in_plain_torch
    def step(
        self,
        given: Mapping[str, Any],
        *,
        known: Mapping[str, Any] | None = None,
        trace: bool = False,
    ) -> Result:
        """Learn from one batch, with `given` clamped, wholly or where `known`."""
        clamps, inputs = read_clamps(self.circuit, given, known, None)
        clamps = clamps._replace(alike=frozenset())
        # A lone step with a chosen step size is exactly what was asked for.
        adapts = self.settings.step_size == "auto" or self._batches < self._total_batches
        before = self._edge_weights() if trace else {}
        asked = self.step_size
        for _ in range(_MOST_LOWERINGS):
            result, reports = self._run(_PlanKey(clamps, adapts and self._descends, trace), inputs)
            if accepted := bool(reports["accepted"][0, 0]):
                break
            if not reports["finite"][0, 0]:
                refuse_non_finite(inputs)
                if self.settings.step_size != "auto" or not self.settings.relaxes:
                    break
            self.step_size *= _LOWERING
        if not accepted:
            self.step_size = asked
            raise self._divergence(clamps, inputs)
        if self.step_size < asked:
            message = "relaxing batch %d raised the energy; step_size is lowered from %.3g to %.3g"
            _log.warning(message, self._batches + 1, asked, self.step_size)
        self._batches += 1
        if trace:
            after = self._edge_weights()
            result.update_sizes = {name: float(after[name].dist(before[name])) for name in after}
        return result

    def _edge_weights(self) -> dict[str, Tensor]:
        self.circuit.check_parameters()
        predictors = self.circuit.predictors.items()
        return {edge.name: p.values().clone() for edge, p in predictors if not edge.residual}

    def _run(self, key: _PlanKey, inputs: Inputs) -> tuple[Result, Mapping[Any, Tensor]]:
        with self.circuit.plans.lock:
            plan = self._plans.get(self.circuit.check_parameters(), key, lambda: self._plan(*key))
            self._rates["lr"].fill_(self.lr)
            self._rates["step_size"].fill_(self.step_size)
            self._noise.stream = "training", self._batches
            try:
                reports, _, energies = plan.run(inputs)
            finally:
                self.circuit.note_update()
        steps = self.settings.steps * self.settings.relaxes
        return Result(self.circuit.topology, inputs, reports, steps, energies), reports

    def _plan(self, clamps: Clamps, reject_rise: bool, trace: bool, learns: bool) -> Relaxation:
        graph, settings = energy_graph(self.circuit), self.settings
        graph.all_reduce = self.all_reduce
        if not learns:
            settings = replace(settings, rule="il", steps=settings.steps * settings.relaxes)
        lr, size = (buffer(self._rates, name, 1, self.circuit.like) for name in ("lr", "step_size"))
        optimizer = Optimizer(settings, graph, self._moments, lr)
        step = TrainingStep(
            graph, clamps, settings, optimizer, size, self._noise, reject_rise, trace
        )
        update = RULES[settings.rule](step)
        groups, end, loop = graph.topology.groups, update.end, update.loop
        sensory = [name for name, group in groups.items() if group.sensory]
        reports = result_reports(update.start, end, groups, sensory)
        for name, guess in update.start.guesses.items():
            reports["guess", name] = broadcast(guess, groups[name].size)
        accepted = update.finite * update.descended
        reports.update(converged=0.0, finite=update.finite, accepted=accepted)
        updates = optimizer.updates(update.learned) if learns else {}
        return Relaxation(end, clamps.batch, reports, loop, updates=updates, trace=trace)

    def _divergence(self, clamps: Clamps, inputs: Inputs) -> DivergenceError:
        """Relax the batch again, without learning, to see where it goes wrong."""
        trace = self._run(_PlanKey(clamps, trace=True, learns=False), inputs)[0].trace
        energy = sum(trace.values(), torch.zeros(1, device=self.circuit.device))
        step_size, lr = f"step_size (now {self.step_size:g})", f"lr (now {self.settings.lr:g})"
        unstable = energy[0] < 1e30 and not energy[-1] <= energy[0]
        remedy = f"{step_size}, or else {lr}" if unstable else lr
        return DivergenceError(
            f"in batch {self._batches + 1}, {where_it_diverged(trace)}, so the weights were left "
            f"as they were; lower {remedy}"
        )

    @in_plain_torch
    def state(self) -> dict[str, Tensor]:
        """Copies of all that the next batch depends on, besides the weights."""
        progress = [self._batches, self._total_batches, self.step_size]
        moments = {name: t.to("cpu", copy=True) for name, t in self._moments.items()}
        return {"progress": torch.tensor(progress, dtype=torch.float64), **moments}

    @in_plain_torch
    def load_state(self, state: Mapping[str, Tensor]) -> None:
        batches, total, self.step_size = state["progress"].tolist()
        self._batches, self._total_batches = int(batches), int(total)
        self._moments = {n: t.detach().clone() for n, t in state.items() if n != "progress"}
        self._plans = Plans()


def _refuse_for_nudge(topology: Topology, rule: str) -> None:
    """Dividing by `nudge` is sound only where all errors would vanish without the target."""
    try:
        defaults.refuse_for_zil(topology, f"{rule} with nudge")
    except TopologyError as problem:
        raise TopologyError(f"{str(problem).rpartition(';')[0]}; leave nudge out") from None
    for error in topology.errors.values():
        if error.learned:
            raise UsageError(
                f"nudge shrinks the errors, so the precision of '{error.group}' cannot be learned"
            )
