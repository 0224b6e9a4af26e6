"""Training, one batch at a time."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pcgraph.errors import DivergenceError
from pcgraph.learning.contraction import Cycles
from pcgraph.learning.optimizers import Optimizer, buffer
from pcgraph.learning.rules import RULES, TrainingStep
from pcgraph.learning.rules.contrastive import rival_labels
from pcgraph.learning.schedules import SCHEDULES
from pcgraph.learning.settings import TrainSettings
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import Clamps, Inputs, refuse_non_finite
from pcgraph.model.graph import energy_graph
from pcgraph.model.initial import generator
from pcgraph.model.torch_modes import in_plain_torch
from pcgraph.plan.nodes import broadcast
from pcgraph.plan.runners import Plans
from pcgraph.solvers.noise import Noise
from pcgraph.solvers.relaxation import Relaxation, result_reports, where_it_diverged
from pcgraph.solvers.result import Result

_log = logging.getLogger("pcgraph")
_LOWERING = 0.7
# Every so many batches settle for twice as long, as queries do, and the cycles are checked.
_BATCHES_BETWEEN_CHECKS = 8


class _PlanKey(NamedTuple):
    clamps: Clamps
    reject_rise: bool = False
    trace: bool = False
    record: tuple[str, ...] = ()
    read: tuple[str, ...] | None = None
    learns: bool = True


class Learner:
    """Trains `circuit` in place."""

    all_reduce: Callable[[Tensor], Tensor] | None = None
    """Set before the first step of a data-parallel run: from this process's mean to that of all."""

    def __init__(self, circuit: Circuit, settings: TrainSettings) -> None:
        self.circuit, self._noise = circuit, Noise(circuit)
        self._batches, self._total_batches = 0, 0
        self._moments: dict[str, Tensor] = {}  # the optimizer's
        self._rates: dict[str, Tensor] = {}  # `lr` and `step_size`, which change under a plan
        self._configure(settings)

    def _configure(self, settings: TrainSettings) -> None:
        topology = self.circuit.topology
        settings.check(topology)
        self.settings, self.step_size, self._plans = settings, settings.step_size, Plans()
        # Noise raises the energy however short the step is, and so does a change of winners.
        jumps = any(group.top_k < 1 for group in topology.groups.values())
        self._descends = settings.solver != "langevin" and not jumps
        cycles = Cycles(self.circuit, settings) if settings.settle else None
        self._cycles = cycles if cycles and cycles.closing else None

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

    def _learn(
        self, clamps: Clamps, inputs: Inputs, trace: bool, rows: slice | None, **kept: Any
    ) -> Result:
        """From one batch, of which this process relaxes `rows`. `kept` is `record` and `read`."""
        if self._cycles and self._batches % _BATCHES_BETWEEN_CHECKS == 0:
            self._cycles.keep_contracting(inputs)
        if self.settings.rule == "contrastive":
            inputs = inputs | rival_labels(self.circuit, inputs, self._batches)
        if rows is not None:
            clamps = clamps._replace(batch=rows.stop - rows.start)
            inputs = {key: whole[rows] for key, whole in inputs.items()}
        clamps, asked = clamps._replace(alike=frozenset()), self.step_size
        before = self._edge_weights() if trace else {}
        while True:
            lower = self.step_size * _LOWERING
            can_lower = self.settings.relaxes and lower >= self.settings.least_step_size
            result, reports = self._run(
                _PlanKey(clamps, can_lower and self._descends, trace, **kept), inputs
            )
            if reports["accepted"][0, 0]:
                break
            if not reports["finite"][0, 0]:
                refuse_non_finite(inputs)
            if not can_lower:
                self.step_size = asked
                raise self._divergence(clamps, inputs)
            self.step_size = lower
        if self.step_size < asked:
            message = "relaxing batch %d raised the energy; step_size is lowered from %.3g to %.3g"
            _log.warning(message, self._batches + 1, asked, self.step_size)
        self._batches += 1
        if trace:
            after = self._edge_weights()
            result.update_sizes = {name: float(after[name].dist(before[name])) for name in after}
        return result

    def _sweeps(self) -> int:
        """For this batch. The number varies, so that the answer cannot rely on one of them."""
        most = self.settings.settle
        if most < 2 or not self._cycles:
            return min(most, 1)
        if self._batches % _BATCHES_BETWEEN_CHECKS == 0:
            return 2 * most
        random = generator(self.circuit.seed, "sweeps", self._batches)
        return int(random.integers(max(most // 2, 2), most + 1))

    def _edge_weights(self) -> dict[str, Tensor]:
        self.circuit.check_parameters()
        predictors = self.circuit.predictors.items()
        return {edge.name: p.values().clone() for edge, p in predictors if not edge.residual}

    def _run(self, key: _PlanKey, inputs: Inputs) -> tuple[Result, Mapping[Any, Tensor]]:
        with self.circuit.plans.lock:
            plan = self._plans.get(self.circuit.check_parameters(), key, lambda: self._plan(key))
            self._rates["lr"].fill_(self.lr)
            self._rates["step_size"].fill_(self.step_size)
            self._noise.seek("training", self._batches)
            try:
                reports, _, energies, recording = plan.run(
                    inputs, self._sweeps() - 2 if self._cycles else None
                )
            finally:
                self.circuit.note_update()
        steps = self.settings.steps * self.settings.relaxes
        return Result(self.circuit.topology, inputs, reports, steps, energies, recording), reports

    def _plan(self, key: _PlanKey) -> Relaxation:
        clamps, reject_rise, trace, record, read, learns = key
        graph, settings = energy_graph(self.circuit), self.settings
        graph.all_reduce = self.all_reduce
        if not learns:
            settings = replace(settings, rule="il", steps=settings.steps * settings.relaxes)
        lr, size = (buffer(self._rates, name, 1, self.circuit.like) for name in ("lr", "step_size"))
        optimizer = Optimizer(settings, graph, self._moments, lr)
        watched = trace or bool(record)
        step = TrainingStep(
            graph, clamps, settings, optimizer, size, self._noise, reject_rise, watched
        )
        # Without a cycle or a mask, the textbook's first sweep is already the settled state.
        settles = settings.settle and (self._cycles or clamps.partial)
        if settings.settle and not settles:
            step.settings = replace(
                settings, cue=tuple(graph.sizes.keys() - graph.topology.predicted)
            )
        update = RULES["settled il" if settles else settings.rule](step)
        groups, end, loop = graph.topology.groups, update.end, update.loop
        sensory = [name for name, group in groups.items() if group.sensory]
        kept = groups if read is None else read
        reports = result_reports(update.start, end, kept, sensory, kept)
        for name, guess in update.start.guesses.items():
            reports["guess", name] = broadcast(guess, groups[name].size)
        accepted = update.finite * update.descended
        reports.update(converged=0.0, finite=update.finite, accepted=accepted)
        updates = optimizer.updates(update.learned) if learns else {}
        return Relaxation(
            end,
            clamps.batch,
            reports,
            loop,
            updates=updates,
            trace=trace,
            record=record,
            path=update.path,
        )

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
