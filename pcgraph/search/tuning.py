"""Optuna's choice of the points of a sweep, and the pruning of trials that lag."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any

from pcgraph.errors import TopologyError
from pcgraph.search.axes import Axes, Range, Value
from pcgraph.search.metrics import sign
from pcgraph.search.results import Row
from pcgraph.search.scheduler import Scheduler
from pcgraph.search.trials import Job, Trial
from pcgraph.search.workers import import_extra

# After so many suggestions in a row that were tried before, sample at random; and then give up.
_STUCK, _USED_UP = 3, 300
_COMPLETE_BEFORE_PRUNING = 5


@dataclass
class Tuner:
    """A point's first seed may be pruned; the others run only once that has ended well.

    Optuna's study is kept in memory. A resumed sweep rebuilds it from the points in its log.
    """

    scheduler: Scheduler
    axes: Axes
    jobs_at: Callable[[dict[str, Value]], list[Job]]
    count: int
    score: str
    seed: int
    prune: bool

    def __post_init__(self) -> None:
        self._optuna = optuna = import_extra("optuna")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(direction="minimize")
        self._space = {key: self._distribution(axis) for key, axis in self.axes.items()}
        earlier = {tuple(trial.settings.items()): None for trial in self.scheduler.trials.values()}
        self._earlier = deque(map(dict, earlier))
        seed = (self.seed + len(earlier)) % 2**32  # or a resumed sweep would repeat its points
        self._samplers = optuna.samplers.TPESampler(seed=seed), optuna.samplers.RandomSampler(seed)
        self.points: dict[str, list[Job]] = {}
        """The jobs of each point, by the key of the first."""
        self._unfinished: list[tuple[Any, list[Job]]] = []
        self._curves: list[dict[int, float]] = []
        self._repeats = 0

    def next_job(self) -> Job | None:
        while True:
            self._unfinished = [point for point in self._unfinished if not self._tell(*point)]
            for _, (first, *others) in self._unfinished:
                if self.scheduler.is_new(first):
                    lags = partial(_lags, self.score, self._medians())
                    return replace(first, should_prune=lags if self.prune else None)
                if first.key in self.scheduler.trials:
                    for job in filter(self.scheduler.is_new, others):
                        return job
            if not self._earlier and (len(self.points) >= self.count or self._repeats > _USED_UP):
                return None
            self._ask()

    def _distribution(self, axis: list[Value] | Range) -> Any:
        kinds = self._optuna.distributions
        if not isinstance(axis, Range):
            return kinds.CategoricalDistribution(axis)
        kind = kinds.IntDistribution if axis.whole else kinds.FloatDistribution
        return kind(axis.low, axis.high, log=axis.log)

    def _ask(self) -> None:
        if self._earlier:
            self._study.enqueue_trial(self._earlier.popleft())
        self._study.sampler = self._samplers[self._repeats >= _STUCK]
        suggestion = self._study.ask(self._space)
        self._repeats += 1
        with suppress(TopologyError):  # values that each fit, but not together
            jobs = self.jobs_at({key: suggestion.params[key] for key in self._space})
            if self.points.setdefault(jobs[0].key, jobs) is jobs:
                self._unfinished.append((suggestion, jobs))
                self._repeats = 0
                return
        self._study.tell(suggestion, state=self._optuna.trial.TrialState.FAIL)

    def _tell(self, suggestion: Any, jobs: list[Job]) -> bool:
        """Tell the study the result of a point. False if it has none yet."""
        row = Row.of(jobs, self.scheduler.trials)
        if not row.trials or (row.trials[0].status == "done" and len(row.trials) < len(jobs)):
            return False
        curve = _curve(self.score, row.trials[0])
        for fifth, loss in curve.items():
            suggestion.report(loss, fifth)
        if (mean := row.mean(self.score)) is None:
            # The sampler avoids the region of a pruned trial, but would ignore a failed one.
            self._study.tell(suggestion, state=self._optuna.trial.TrialState.PRUNED)
        else:
            self._study.tell(suggestion, sign(self.score) * mean)
            self._curves.append(curve)
        return True

    def _medians(self) -> dict[int, float]:
        curves = self._curves if len(self._curves) >= _COMPLETE_BEFORE_PRUNING else []
        return {at: median(c[at] for c in curves if at in c) for at in set().union(*curves)}


def _curve(score: str, trial: Trial) -> dict[int, float]:
    """The score after each fifth of the training so far, signed so that lower is better."""
    return {fifth: sign(score) * seen[score] for fifth, seen in trial.interim if score in seen}


def _lags(score: str, medians: dict[int, float], trial: Trial) -> bool:
    """Whether the trial's best score so far is worse than the complete points' median here."""
    curve = _curve(score, trial)
    return bool(curve) and min(curve.values()) > medians.get(max(curve), float("inf"))
