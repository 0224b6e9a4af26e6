"""Training, one batch at a time."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pcgraph import defaults
from pcgraph.defaults import TrainSettings
from pcgraph.errors import DivergenceError, TopologyError, UsageError
from pcgraph.learning.optimizers import Memory, Optimizer
from pcgraph.learning.rules import RULES, Lesson
from pcgraph.learning.schedules import SCHEDULES
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import Clamps, Inputs, read_clamps, refuse_non_finite
from pcgraph.model.wiring import Wiring
from pcgraph.plan.nodes import spread
from pcgraph.plan.runners import Plans
from pcgraph.solvers.langevin import Noise
from pcgraph.solvers.relaxation import Relaxation, blame, describe
from pcgraph.solvers.result import Result
from pcgraph.topology import Topology

_log = logging.getLogger("pcgraph")
_LOWERING, _MOST_LOWERINGS = 0.7, 40


class Learner:
    """Trains `circuit` in place. Keywords override the topology's `train` line."""

    pool: Callable[[Tensor], Tensor] | None = None
    """For data-parallel runs: from a batch mean of this process, to that of all. Set it first."""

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
        self._memory, self._dials, self._plans = Memory(circuit), Memory(circuit), Plans()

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
        guarded = self.settings.step_size == "auto" or self._batches < self._total_batches
        guarded &= self._descends
        before = {e: link.weight.clone() for e, link in self.circuit.links.items()} if trace else {}
        asked = self.step_size
        for _ in range(_MOST_LOWERINGS):
            result, finite, calm = self._run(clamps, inputs, self.settings, guarded, trace, self.lr)
            if finite and calm:
                break
            if not finite:
                refuse_non_finite(inputs)
                if self.settings.step_size != "auto" or not self.settings.relaxes:
                    break
            self.step_size *= _LOWERING
        if not (finite and calm):
            self.step_size = asked
            raise self._divergence(clamps, inputs)
        if self.step_size < asked:
            message = "relaxing batch %d raised the energy; step_size is lowered from %.3g to %.3g"
            _log.warning(message, self._batches + 1, asked, self.step_size)
        self._batches += 1
        for edge, weight in before.items():
            if not edge.residual:
                result.update_sizes[edge.name] = float(self.circuit.links[edge].weight.dist(weight))
        return result

    def _run(
        self,
        clamps: Clamps,
        inputs: Inputs,
        settings: TrainSettings,
        guarded: bool,
        traced: bool,
        lr: float,
    ) -> tuple[Result, bool, bool]:
        key = (clamps, settings, guarded, traced)
        with self.circuit.plans.lock:
            plan = self._plans.get(self.circuit.placement(), key, lambda: self._plan(*key))
            self._dials.tensors["lr"].fill_(lr)
            self._dials.tensors["step_size"].fill_(self.step_size)
            self._noise.stream = "training", self._batches
            self.circuit.updates += 1
            reports, _, trace = plan.run(inputs)
        verdict = int(reports["verdict"][0, 0])
        steps = settings.steps * settings.relaxes
        return (
            Result(self.circuit.topology, inputs, reports, steps, trace),
            verdict >= 2,
            verdict % 2 == 1,
        )

    def _plan(
        self, clamps: Clamps, settings: TrainSettings, guarded: bool, traced: bool
    ) -> Relaxation:
        wiring = Wiring(self.circuit)
        wiring.pool = self.pool
        lr, step_size = self._dials.leaf("lr", 1), self._dials.leaf("step_size", 1)
        # Settings other than this learner's are for looking into a failure, which changes nothing.
        looking = settings is not self.settings
        optimizer = Optimizer(settings, wiring, self._memory, lr)
        lesson = Lesson(
            wiring, clamps, settings, optimizer, step_size, self._noise, guarded, traced
        )
        outcome = RULES[settings.rule](lesson)
        groups = wiring.topology.groups
        sensory = [name for name, group in groups.items() if group.sensory]
        reports = describe(outcome.start, outcome.end, groups, sensory)
        for name, guess in outcome.start.guesses.items():
            reports["guess", name] = spread(guess, groups[name].size)
        reports.update(converged=0.0, verdict=outcome.finite * 2.0 + outcome.calm)
        updates = {} if looking else optimizer.updates(outcome.learned)
        watch = outcome.end if traced else None
        return Relaxation(outcome.end, clamps.batch, reports, outcome.loop, updates, watch)

    def _divergence(self, clamps: Clamps, inputs: Inputs) -> DivergenceError:
        """Relax the batch again, without learning, to see where it goes wrong."""
        steps = self.settings.steps * self.settings.relaxes
        looking = replace(self.settings, rule="il", steps=steps)
        trace = self._run(clamps, inputs, looking, False, True, 0.0)[0].trace
        energy = sum(trace.values(), torch.zeros(1, device=self.circuit.device))
        step_size, lr = f"step_size (now {self.step_size:g})", f"lr (now {self.settings.lr:g})"
        unstable = energy[0] < 1e30 and not energy[-1] <= energy[0]
        remedy = f"{step_size}, or else {lr}" if unstable else lr
        return DivergenceError(
            f"in batch {self._batches + 1}, {blame(trace)}, so the weights were left as they "
            f"were; lower {remedy}"
        )

    def state(self) -> dict[str, Tensor]:
        """Copies of all that the next batch depends on, besides the weights."""
        progress = [self._batches, self._total_batches, self.step_size]
        moments = {name: t.to("cpu", copy=True) for name, t in self._memory.tensors.items()}
        return {"progress": torch.tensor(progress, dtype=torch.float64), **moments}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        batches, total, self.step_size = state["progress"].tolist()
        self._batches, self._total_batches = int(batches), int(total)
        self._memory.tensors = {name: t.clone() for name, t in state.items() if name != "progress"}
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
