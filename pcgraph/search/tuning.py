"""Optuna's choice of the points of a sweep, and of the trials to give up."""

import pickle
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pcgraph.errors import TopologyError
from pcgraph.search.axes import Axes, Range, Value
from pcgraph.search.lab import Lab
from pcgraph.search.metrics import higher_is_better
from pcgraph.search.standings import Row
from pcgraph.search.trials import Job
from pcgraph.search.workers import extra

# After so many suggestions in a row with nothing new, the sampler gives way to chance, and after
# the second number the space counts as used up.
_STUCK, _USED_UP = 3, 300


class Tuner:
    """A point's first seed may be pruned; the others run only once that has ended well.

    The study lives in memory. A resumed sweep rebuilds it by asking for the journal's points.
    """

    def __init__(
        self,
        lab: Lab,
        axes: Axes,
        jobs_at: Callable[[dict[str, Value]], list[Job]],
        *,
        count: int,
        score: str,
        seed: int,
        prune: bool,
    ) -> None:
        self._optuna = optuna = extra("optuna")
        self._lab, self._jobs_at, self._count = lab, jobs_at, count
        self._score, self._prune = score, prune
        self._space = {key: self._distribution(axis) for key, axis in axes.items()}
        earlier = {tuple(trial.settings.items()): None for trial in lab.trials.values()}
        self._earlier = deque(map(dict, earlier))
        seed = (seed + len(earlier)) % 2**32  # or it would suggest the same points again
        self._samplers = optuna.samplers.TPESampler(seed=seed), optuna.samplers.RandomSampler(seed)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(
            direction="maximize" if higher_is_better(score) else "minimize",
            pruner=optuna.pruners.MedianPruner(),
        )
        self.points: list[list[Job]] = []
        self._open: list[tuple[Any, list[Job]]] = []
        self._keys: set[str] = set()
        self._repeats = 0

    def next_job(self) -> Job | None:
        while True:
            self._open = [point for point in self._open if not self._told(*point)]
            for suggestion, (first, *others) in self._open:
                if not self._lab.knows(first):
                    judge = _Judge(pickle.dumps(suggestion), self._score) if self._prune else None
                    return replace(first, hopeless=judge)
                for job in others if first.key in self._lab.trials else ():
                    if not self._lab.knows(job):
                        return job
            if not self._earlier and (len(self.points) >= self._count or self._repeats > _USED_UP):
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
            jobs = self._jobs_at({key: suggestion.params[key] for key in self._space})
            if jobs[0].key not in self._keys:
                self._keys.add(jobs[0].key)
                self.points.append(jobs)
                self._open.append((suggestion, jobs))
                self._repeats = 0
                return
        self._study.tell(suggestion, state=self._optuna.trial.TrialState.FAIL)

    def _told(self, suggestion: Any, jobs: list[Job]) -> bool:
        """Tell the study the result of a point, if it has one by now."""
        trials = [self._lab.trials[job.key] for job in jobs if job.key in self._lab.trials]
        if not trials or (trials[0].status == "done" and len(trials) < len(jobs)):
            return False
        for part, metrics in trials[0].interim:
            suggestion.report(metrics[self._score], part)
        mean = Row({}, trials).mean(self._score)
        # To the sampler a pruned trial is a bad one, whereas it would not learn from a failed one.
        state = self._optuna.trial.TrialState.PRUNED if mean is None else None
        self._study.tell(suggestion, mean, state)
        return True


@dataclass
class _Judge:
    """Asks the pruner inside a worker, of a copy of the study as it was when the trial began."""

    suggestion: bytes
    score: str

    def __call__(self, part: int, metrics: Mapping[str, float]) -> bool:
        if self.score not in metrics:
            return False  # the sweep reports the misspelt name
        self._own = getattr(self, "_own", None) or pickle.loads(self.suggestion)
        self._own.report(metrics[self.score], part)
        return bool(self._own.should_prune())
