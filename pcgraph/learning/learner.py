"""Training, one batch at a time."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from pcgraph.distributed import averaging_buffers
from pcgraph.errors import DivergenceError, UsageError
from pcgraph.learning.contraction import Cycles
from pcgraph.learning.grad_buffers import GradBuffers
from pcgraph.learning.optimizers import Optimizer, buffer
from pcgraph.learning.rules import RULES, TrainingStep
from pcgraph.learning.schedules import SCHEDULES
from pcgraph.learning.settings import TrainSettings
from pcgraph.learning.torch_optimizer import STATE, TorchOptimizer
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import Clamps, Inputs, refuse_non_finite
from pcgraph.model.draws import Draws, draw
from pcgraph.model.graph import energy_graph
from pcgraph.model.initial import generator
from pcgraph.model.torch_modes import in_plain_torch
from pcgraph.plan.nodes import broadcast
from pcgraph.plan.runners import Plans
from pcgraph.plan.runners.reports import Reports
from pcgraph.plan.runners.succession import Succession
from pcgraph.solvers.noise import Noise
from pcgraph.solvers.relaxation import Relaxation, result_reports, where_it_diverged
from pcgraph.solvers.result import Result

_log = logging.getLogger("pcgraph")
_LOWERING = 0.7
# Every so many batches settle for twice as long, as queries do, and the cycles are checked.
_BATCHES_BETWEEN_CHECKS = 8


class _PlanKey(NamedTuple):
    clamps: Clamps
    purpose: Literal["update", "gradients", "diagnosis"]
    frozen: frozenset[Tensor]
    trace: bool = False
    record: tuple[str, ...] = ()
    read: tuple[str, ...] | None = None
    reject_rise: bool = False


class Learner:
    """Trains `circuit` in place."""

    all_reduce: Callable[[Tensor], Tensor] | None = None
    """Set before the first step of a data-parallel run: from this process's mean to that of all."""

    def __init__(
        self, circuit: Circuit, settings: TrainSettings, torch_optimizer: TorchOptimizer | None
    ) -> None:
        self.circuit, self._noise, self._torch_optimizer = circuit, Noise(circuit), torch_optimizer
        self._batches, self._total_batches = 0, 0
        self._moments: dict[str, Tensor] = {}  # the built-in optimizer's
        self._grads: dict[str, Tensor] = {}
        self._rates: dict[str, Tensor] = {}  # `lr` and `step_size`, which change under a plan
        self._configure(settings)

    def _configure(self, settings: TrainSettings) -> None:
        topology = self.circuit.topology
        settings.check(topology)
        self.settings, self.step_size, self._plans = settings, settings.step_size, Plans()
        self._rule, self._once_frozen = RULES[settings.rule], frozenset[Tensor]()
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
        if self._torch_optimizer:
            return self._torch_optimizer.lr
        return self._rates_from_here(1)[0]

    def _rates_from_here(self, count: int) -> list[float]:
        lr, total = self.settings.lr, self._total_batches
        schedule = SCHEDULES[self.settings.schedule]
        numbers = range(self._batches, self._batches + count)
        return [lr * schedule(number / total) if number < total else lr for number in numbers]

    @property
    def updates(self) -> int:
        """The number of batches learned since the fit began."""
        return self._batches

    def _learn(
        self, clamps: Clamps, inputs: Inputs, trace: bool, rows: slice | None, **kept: Any
    ) -> Result:
        """From one batch, of which this process relaxes `rows`. `kept` is `record` and `read`."""
        frozen = self._frozen()
        if self._torch_optimizer:
            frozen |= self._torch_optimizer.left_out()
        if not frozen <= self._once_frozen:  # Adam now counts their steps apart, in each plan
            self._once_frozen, self._plans = self._once_frozen | frozen, Plans()
        if self._cycles and self._batches % _BATCHES_BETWEEN_CHECKS == 0:
            self._cycles.keep_contracting(inputs, frozen)
        clamps, inputs = self._own_part(clamps, inputs, rows)
        before = self._edge_weights() if trace else {}
        with averaging_buffers(self.circuit.edges, self.all_reduce):
            result = self._relax(_PlanKey(clamps, "update", frozen, trace, **kept), inputs)
        self._batches += 1
        if trace:
            after = self._edge_weights()
            result.update_sizes = {name: float(after[name].dist(before[name])) for name in after}
        return result

    def _learn_many(
        self, clamps: Clamps, inputs: Inputs, outputs: dict[Any, Tensor], read: tuple[str, ...]
    ) -> int:
        """From batches `[count, batch, size]` in one call, just as `_learn` would from each.

        Returns how many it took: none if a batch needs Python, and none from a rejected one on.
        """
        frozen, count = self._frozen(), len(next(iter(inputs.values())))
        needs_python = self._torch_optimizer or self.all_reduce or self._cycles
        if needs_python or self._rule.concurrent or not frozen <= self._once_frozen:
            return 0
        reject_rise = self._can_lower() and self._descends
        key = _PlanKey(clamps, "update", frozen, read=read, reject_rise=reject_rise)
        with self.circuit.plans.lock:
            plan, _ = self._plans.get(self.circuit.check_parameters(), key, lambda: self._plan(key))
            self._rates["step_size"].fill_(self.step_size)
            rates = self.circuit.as_tensor(self._rates_from_here(count), "lr")[:, None]
            try:
                stored = {self._rates["lr"]: rates}
                done: int = plan.run_many(Succession(count, inputs, outputs, stored, "accepted"))
            finally:
                self.circuit.note_update()
        self._batches += done
        return done

    def _can_lower(self) -> bool:
        return self.settings.relaxes and self.step_size * _LOWERING >= self.settings.least_step_size

    def _gradients(
        self, clamps: Clamps, inputs: Inputs, trace: bool, rows: slice | None, **kept: Any
    ) -> Result:
        """As `_learn`, but only each `.grad` changes."""
        clamps, inputs = self._own_part(clamps, inputs, rows)
        step_size = self.step_size
        result = self._relax(_PlanKey(clamps, "gradients", self._frozen(), trace, **kept), inputs)
        self.step_size = step_size
        return result

    def _frozen(self) -> frozenset[Tensor]:
        return frozenset(p for p in self.circuit.checked_parameters() if not p.requires_grad)

    def _own_part(
        self, clamps: Clamps, inputs: Inputs, rows: slice | None
    ) -> tuple[Clamps, Inputs]:
        """Draws are made for the whole batch, so that they do not depend on how it is dealt."""
        inputs = inputs | self._rule.draw(self.circuit, inputs, self._batches)
        if random := [(p.edge, p.sources) for p in self.circuit.predictors.values() if p.draws]:
            like, seed = self.circuit.like, self.circuit.seed
            inputs |= draw(random, clamps.batch, like, seed, self._batches)
        if rows is not None:
            clamps = clamps._replace(batch=rows.stop - rows.start)
            inputs = {key: whole[rows] for key, whole in inputs.items()}
        return clamps._replace(alike=frozenset()) if clamps.alike else clamps, inputs

    def _relax(self, key: _PlanKey, inputs: Inputs) -> Result:
        """Run the batch, with ever shorter steps, until the rule accepts it."""
        if key.purpose == "gradients" and self._rule.concurrent:
            raise UsageError(
                f"rule {self.settings.rule} moves the weights at each step, so a batch has no "
                "single gradient, which gradients() and optimizers such as LBFGS need; use rule=il"
            )
        asked = self.step_size
        while True:
            can_lower = self._can_lower()
            key = key._replace(reject_rise=can_lower and self._descends)
            result, reports = self._run(key, inputs)
            if reports.holds("accepted"):
                break
            if not reports.holds("finite"):
                refuse_non_finite(inputs)
            if not can_lower:
                self.step_size = asked
                raise self._divergence(key, inputs)
            self.step_size *= _LOWERING
        if self.step_size < asked:
            message = "relaxing batch %d raised the energy; step_size is lowered from %.3g to %.3g"
            _log.warning(message, self._batches + 1, asked, self.step_size)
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

    def _run(self, key: _PlanKey, inputs: Inputs) -> tuple[Result, Reports]:
        with self.circuit.plans.lock:
            layout = self.circuit.check_parameters()
            plan, optimizer = self._plans.get(layout, key, lambda: self._plan(key))
            self._rates["lr"].fill_(self.lr)
            self._rates["step_size"].fill_(self.step_size)
            self._noise.seek("training", self._batches)
            follow = None
            if self._torch_optimizer and key.purpose == "update":
                again = partial(self._relax, _PlanKey(key.clamps, "gradients", key.frozen), inputs)
                follow = partial(self._torch_optimizer.follow, optimizer, again)
            sweeps, concurrent = self._sweeps() - 2 if self._cycles else None, self._rule.concurrent
            try:
                reports, _, trace, recording = plan.run(
                    inputs, sweeps, follow if concurrent else None
                )
            finally:
                if key.purpose == "update":
                    self.circuit.note_update()
            if follow and not concurrent:
                follow()
            if key.purpose == "gradients" and reports.holds("accepted"):
                optimizer.fill_grads(copy=True)
        steps = self.settings.steps * self.settings.relaxes
        return Result(self.circuit.topology, inputs, reports, steps, trace, recording), reports

    def _plan(self, key: _PlanKey) -> tuple[Relaxation, Any]:
        """And the optimizer in it, or the `GradBuffers` in its place."""
        clamps, purpose, frozen, trace, record, read, reject_rise = key
        graph, settings = energy_graph(self.circuit), self.settings
        graph.all_reduce, graph.draws = self.all_reduce, Draws()
        if purpose == "diagnosis":
            settings = replace(settings, rule="il", steps=settings.steps * settings.relaxes)
        lr, size = (buffer(self._rates, name, 1, self.circuit.like) for name in ("lr", "step_size"))
        watched = trace or bool(record)
        optimizer: Optimizer | GradBuffers
        if purpose == "update" and not self._torch_optimizer:
            optimizer = Optimizer(settings, graph, frozen, self._moments, lr)
        else:
            concurrent = RULES[settings.rule].concurrent
            optimizer = GradBuffers(settings, graph, frozen, self._grads, concurrent=concurrent)
            watched |= concurrent
        step = TrainingStep(
            graph, clamps, settings, optimizer, size, self._noise, reject_rise, watched
        )
        # Without a cycle, a mask or a bound, the textbook's first sweep leaves no error either.
        bounded = graph.kinks.keys() - clamps.whole
        settles = settings.settle and (self._cycles or clamps.partial or bounded)
        if settings.settle and not settles:
            step.settings = replace(
                settings, cue=tuple(graph.sizes.keys() - graph.topology.predicted)
            )
        update = RULES["settled il" if settles else settings.rule].update(step)
        groups, end, loop = graph.topology.groups, update.end, update.loop
        sensory = [name for name, group in groups.items() if group.sensory]
        kept = groups if read is None else read
        reports = result_reports(update.start, end, kept, sensory, kept)
        for name, guess in update.start.guesses.items():
            reports["guess", name] = broadcast(guess, groups[name].size)
        accepted = update.finite * update.descended
        reports.update(converged=0.0, finite=update.finite, accepted=accepted)
        updates = {} if purpose == "diagnosis" else optimizer.updates(update.learned)
        for p in self.circuit.predictors.values() if purpose == "update" else ():
            if moved := end.products.move_buffers(p, end.operands(p), accepted):
                reports["moved", p.edge.name] = moved  # what nothing reads would not be run
        relaxation = Relaxation(
            end,
            clamps.batch,
            reports,
            loop,
            updates=updates,
            trace=trace,
            record=record,
            path=update.path,
        )
        return relaxation, optimizer

    def _divergence(self, key: _PlanKey, inputs: Inputs) -> DivergenceError:
        """Relax the batch again, without learning, to see where it goes wrong."""
        trace = self._run(_PlanKey(key.clamps, "diagnosis", key.frozen, True), inputs)[0].trace
        energy = sum(trace.values(), torch.zeros(1, device=self.circuit.device))
        rate = self.lr if self._torch_optimizer else self.settings.lr
        step_size, lr = f"step_size (now {self.step_size:g})", f"lr (now {rate:g})"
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
        own = self._torch_optimizer.state() if self._torch_optimizer else moments
        return {"progress": torch.tensor(progress, dtype=torch.float64), **own}

    @in_plain_torch
    def load_state(self, state: Mapping[str, Tensor]) -> None:
        if (STATE in state) != bool(self._torch_optimizer):
            raise UsageError("this state is of a trainer with another kind of optimizer")
        batches, total, self.step_size = state["progress"].tolist()
        self._batches, self._total_batches = int(batches), int(total)
        if self._torch_optimizer:
            self._torch_optimizer.load_state(state)
        else:
            self._moments = {n: t.detach().clone() for n, t in state.items() if n != "progress"}
        self._plans, self._once_frozen = Plans(), frozenset()
