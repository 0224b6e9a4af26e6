"""Hands jobs to workers, repeats those whose worker died, and records every trial."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from pcgraph.errors import UsageError
from pcgraph.search.search_folder import SearchFolder
from pcgraph.search.trials import Job, Trial
from pcgraph.search.workers import WorkerDied, Workers

_log = logging.getLogger("pcgraph")
_MOST_DEATHS = 3


class UnderRuns(NamedTuple):
    """As `out`: a new folder under runs/ with this name and the time or, to resume, the latest."""

    name: str


Out = str | os.PathLike[str] | UnderRuns | None


@dataclass
class Scheduler:
    workers: Workers
    folder: SearchFolder | None = None
    trials: dict[str, Trial] = field(default_factory=dict)
    """Those that have ended, by their job's key."""
    _running: dict[Future, Job] = field(default_factory=dict)
    _deaths: Counter[str] = field(default_factory=Counter)

    @property
    def path(self) -> Path | None:
        return self.folder.path if self.folder else None

    def is_new(self, job: Job) -> bool:
        """Whether it has neither ended nor begun."""
        return job.key not in self.trials and all(job.key != j.key for j in self._running.values())

    def run(
        self, next_job: Callable[[], Job | None], deadline: float | None = None
    ) -> Iterator[Trial]:
        """Each trial as it ends, until there are no jobs or `monotonic()` passes the `deadline`.

        `next_job` gives None if it has nothing to run before another trial ends.
        """
        while deadline is None or monotonic() < deadline:
            while len(self._running) < self.workers.size and (job := next_job()):
                self._running[self.workers.start(job)] = job
            if not self._running:
                return
            timeout = deadline and max(deadline - monotonic(), 0)
            for future in wait(self._running, timeout, FIRST_COMPLETED).done:
                if trial := self._finish(future):
                    yield trial

    def _finish(self, future: Future) -> Trial | None:
        job = self._running.pop(future)
        try:
            trial = self.workers.result(future)
        except WorkerDied:
            self._deaths[job.key] += 1
            cause = f"its worker died {_MOST_DEATHS} times, perhaps for lack of memory"
            trial = job.trial("crashed", cause) if self._deaths[job.key] == _MOST_DEATHS else None
            if trial is None:
                _log.warning("a worker died, so its trial is begun again")
        if trial is None:
            self._running[self.workers.start(job)] = job
            return None
        self.trials[job.key] = trial
        if self.folder is not None:
            self.folder.log.write("trial", **asdict(trial))
        return trial


@contextmanager
def scheduling(
    workers: Workers, identity: Mapping[str, Any], out: Out, resume: bool
) -> Iterator[Scheduler]:
    """A scheduler that holds the folder `out`. At the end, the folder and the workers are freed."""
    with closing(workers):
        if out is None:
            if resume:
                raise UsageError("resume needs the folder of the search, as out=")
            yield Scheduler(workers)
            return
        path, name = (None, out.name) if isinstance(out, UnderRuns) else (Path(out), "")
        with SearchFolder.chosen(path, name, resume) as folder:
            if earlier := folder.begin({**identity, **workers.setup.identity()}):
                _log.info("resuming after %d trials", len(earlier))
            try:
                yield Scheduler(workers, folder, {trial.key: trial for trial in earlier})
            except KeyboardInterrupt as error:
                error.add_note(
                    f"The trials so far are in {folder.path}; --resume goes on from them."
                )
                raise
