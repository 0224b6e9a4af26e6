"""A trial: one topology trained from one seed, and scored on validation items."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from logging.handlers import BufferingHandler
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal

from pcgraph.errors import DivergenceError, UsageError
from pcgraph.learning.history import Callback, Epoch
from pcgraph.search.trial_setup import TrialSetup
from pcgraph.topology import Topology, options
from pcgraph.topology.storage import uncounted, weights_and_biases

if TYPE_CHECKING:
    from pcgraph.experiment.runner import Run
    from pcgraph.trainer import Trainer

Status = Literal["done", "diverged", "pruned", "refused", "crashed"]
_MOST_WARNINGS = 10


@dataclass(frozen=True)
class Job:
    topology: Topology
    seed: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The values of a sweep's axes."""
    check: Callable[[Run], object] | None = None
    """A property of the finished run."""
    should_prune: Callable[[Trial], bool] | None = None
    """Asked after each fifth of the epochs but the last, when `interim` has a new entry."""

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(f"{self.seed}\n{self.topology}".encode()).hexdigest()[:20]

    def trial(self, status: Status = "done", cause: str = "") -> Trial:
        size = sum(weights_and_biases(self.topology))
        text = self.topology.to_pct()
        return Trial(self.key, status, self.seed, dict(self.settings), size, text, cause=cause)


@dataclass
class Trial:
    key: str
    status: Status
    seed: int
    settings: dict[str, Any]
    parameters: int
    topology: str
    metrics: dict[str, float] = field(default_factory=dict)
    """By names such as `classify.accuracy`."""
    baseline: dict[str, float] = field(default_factory=dict)
    """The same metrics of the trivial answer."""
    interim: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    """The metrics after each fifth of the training, if the trial could be pruned."""
    holds: bool | None = None
    """The answer of the job's `check`."""
    cause: str = ""
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0.0


def run_trial(setup: TrialSetup, job: Job) -> Trial:
    """Carry out `job` in this process."""
    from pcgraph.experiment.runner import Run

    for option, registered in setup.plugins.items():
        options.PLUGINS[option].update(registered)
    trial, began = job.trial(), perf_counter()
    with _isolated(setup.threads, trial.warnings):
        try:
            run = Run(job.topology, setup.run_options(job.seed))
            trial.parameters += sum(
                run.net.predictors[e].core.count for e in uncounted(job.topology)
            )
            run.train([_Pruning(run, trial, job.should_prune)] if job.should_prune else [])
            if trial.status == "done":
                _score(run, trial.metrics, trial.baseline)
            if job.check is not None:
                trial.holds = False  # stays so if the check diverges
                trial.holds = bool(job.check(run))
        except DivergenceError as error:
            trial.status, trial.cause = "diverged", str(error)
        except UsageError as error:
            trial.status, trial.cause, trial.holds = "refused", str(error), None
    trial.seconds = perf_counter() - began
    return trial


def _score(run: Run, metrics: dict[str, float], baseline: dict[str, float]) -> None:
    """Fills the mappings mode by mode, so that a divergence leaves what was measured before it."""
    for mode in run.modes:
        flags: list[bool] = []
        metrics[f"{mode}.converged"] = 0.0
        outcome = run.answer(mode, watch=lambda r, kept=flags: kept.extend(r.converged.tolist()))
        run.outcomes[mode] = outcome
        metrics[f"{mode}.converged"] = sum(flags) / len(flags) if flags else 1.0
        metrics |= {f"{mode}.{name}": value for name, value in outcome.headline.items()}
        for kind in ("per_group", "per_column"):
            metrics |= {f"{mode}.{kind}.{k}": v for k, v in outcome.metrics.get(kind, {}).items()}
        baseline |= {f"{mode}.{k}": v for k, v in outcome.metrics.get("baseline", {}).items()}


@dataclass
class _Pruning(Callback):
    run: Run
    trial: Trial
    should_prune: Callable[[Trial], bool]

    def on_start(self, trainer: Trainer, epochs: int, batches: int) -> None:
        self._epochs = epochs

    def on_epoch(self, trainer: Trainer, epoch: Epoch) -> None:
        if 5 * (epoch.number - 1) // self._epochs < (fifth := 5 * epoch.number // self._epochs) < 5:
            self.trial.interim.append((fifth, {}))
            _score(self.run, self.trial.interim[-1][1], {})
            if self.should_prune(self.trial):
                self.trial.status, self.trial.cause = "pruned", f"after epoch {epoch.number}"
                trainer.stop()


@contextmanager
def _isolated(threads: int, warnings: list[str]) -> Iterator[None]:
    """Run on so many threads, and put pcgraph's warnings into the list instead of showing them."""
    import torch

    log, kept = logging.getLogger("pcgraph"), BufferingHandler(capacity=2**62)
    kept.setLevel(logging.WARNING)
    before = log.handlers, log.propagate, torch.get_num_threads()
    log.handlers, log.propagate = [kept], False
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        log.handlers, log.propagate, threads = before
        torch.set_num_threads(threads)
        warnings += list(dict.fromkeys(each.getMessage() for each in kept.buffer))[:_MOST_WARNINGS]
