"""A trial: one topology trained from one seed, and scored on validation items."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from logging.handlers import BufferingHandler
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal

from pcgraph.errors import DivergenceError, UsageError
from pcgraph.experiment.size import weights_and_biases
from pcgraph.learning.history import Callback, Epoch
from pcgraph.topology import Topology, options

if TYPE_CHECKING:
    from pcgraph.experiment.runner import Run
    from pcgraph.search.bench import Bench
    from pcgraph.trainer import Trainer

Status = Literal["done", "diverged", "pruned", "refused", "crashed"]
Hopeless = Callable[[int, Mapping[str, float]], bool]
# A trial that may be pruned is scored after each such part of its epochs but the last.
_PARTS = 5
_MOST_WARNINGS = 10


@dataclass(frozen=True)
class Job:
    topology: Topology
    seed: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The values of a sweep's axes."""
    check: Callable[["Run"], object] | None = None
    """A property, to be asked of the finished run."""
    hopeless: Hopeless | None = None
    """Whether to give up, from the number of a part of the training and the metrics after it."""

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(f"{self.seed}\n{self.topology}".encode()).hexdigest()[:20]

    def trial(self, status: Status = "done", cause: str = "") -> "Trial":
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
    interim: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    """The metrics after each part of the training, if the trial could be pruned."""
    holds: bool | None = None
    """The answer of the job's `check`."""
    cause: str = ""
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0.0


def attempt(bench: "Bench", job: Job) -> Trial:
    """Carry out `job` in this process."""
    from pcgraph.experiment.runner import Run

    for option, registered in bench.plugins.items():
        options.PLUGINS[option].update(registered)
    trial, began = job.trial(), perf_counter()
    with _threads(bench.threads), _warnings_into(trial.warnings):
        try:
            run = Run(job.topology, replace(bench.options, seed=job.seed))
            run.train([_Pruning(run, job.hopeless, trial)] if job.hopeless else [])
            if trial.status == "done":
                _score(run, trial.metrics)
            if job.check is not None:
                trial.holds = False  # unless it gets through without diverging
                trial.holds = bool(job.check(run))
        except DivergenceError as error:
            trial.status, trial.cause = "diverged", str(error)
        except UsageError as error:
            trial.status, trial.cause, trial.holds = "refused", str(error), None
    trial.seconds = perf_counter() - began
    return trial


def _score(run: "Run", metrics: dict[str, float]) -> None:
    for mode in run.modes:
        results: list[Any] = []
        metrics[f"{mode}.converged"] = 0.0  # it stays so if the relaxation diverges
        outcome = run.answer(mode, watch=lambda r, kept=results: kept.extend(r.converged.tolist()))
        run.outcomes[mode] = outcome
        metrics[f"{mode}.converged"] = sum(results) / len(results) if results else 1.0
        metrics.update({f"{mode}.{name}": value for name, value in outcome.headline.items()})


@dataclass
class _Pruning(Callback):
    run: "Run"
    hopeless: Hopeless
    trial: Trial

    def on_start(self, trainer: "Trainer", epochs: int, batches: int) -> None:
        self._epochs = epochs

    def on_epoch(self, trainer: "Trainer", epoch: Epoch) -> None:
        before, part = ((epoch.number - back) * _PARTS // self._epochs for back in (1, 0))
        if before < part < _PARTS:
            metrics: dict[str, float] = {}
            _score(self.run, metrics)
            self.trial.interim.append((part, metrics))
            if self.hopeless(part, metrics):
                self.trial.status, self.trial.cause = "pruned", f"after epoch {epoch.number}"
                trainer.stop()


@contextmanager
def _threads(count: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _warnings_into(lines: list[str]) -> Iterator[None]:
    log, kept = logging.getLogger("pcgraph"), BufferingHandler(capacity=2**62)
    kept.setLevel(logging.WARNING)
    before, (log.handlers, log.propagate) = (log.handlers, log.propagate), ([kept], False)
    try:
        yield
    finally:
        log.handlers, log.propagate = before
        lines += list(dict.fromkeys(each.getMessage() for each in kept.buffer))[:_MOST_WARNINGS]
