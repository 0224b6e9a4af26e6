"""Hands jobs to workers, repeats those whose worker died, and keeps every trial."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcgraph.errors import UsageError
from pcgraph.search.bench import Bench
from pcgraph.search.journal import Journal
from pcgraph.search.trials import Job, Trial
from pcgraph.search.workers import Workers, choose_workers

_MOST_ATTEMPTS = 3


@dataclass(frozen=True)
class Under:
    """As `out`: a new folder of this name and the time under runs/, or to resume the latest."""

    name: str


Out = str | os.PathLike[str] | Under | None


class Lab:
    def __init__(self, workers: Workers, journal: Journal | None, earlier: list[Trial]) -> None:
        self._workers, self._journal = workers, journal
        self.folder = journal.path if journal else None
        self.trials = {trial.key: trial for trial in earlier}
        self._running: dict[Future[Trial], Job] = {}
        self._attempts: Counter[str] = Counter()

    def knows(self, job: Job) -> bool:
        """Whether it has ended or is under way."""
        return job.key in self.trials or job.key in self._attempts

    def work(
        self, next_job: Callable[[], Job | None], patience: Callable[[], float | None]
    ) -> Iterator[Trial]:
        """Each trial as it ends, until there are no jobs or the `patience`, in seconds, is spent.

        `next_job` gives None if it has nothing to run before another trial ends.
        """
        while patience() != 0:
            while len(self._running) < self._workers.size and (job := next_job()):
                self._start(job)
            if not self._running:
                return
            for future in wait(self._running, patience(), FIRST_COMPLETED).done:
                if trial := self._finish(future):
                    yield trial

    def _start(self, job: Job) -> None:
        self._attempts[job.key] += 1
        self._running[self._workers.start(job)] = job

    def _finish(self, future: Future[Trial]) -> Trial | None:
        job, trial = self._running.pop(future), self._workers.result(future)
        if trial is None and self._attempts[job.key] < _MOST_ATTEMPTS:
            logging.getLogger("pcgraph").warning("a worker died, so its trial is begun again")
            self._start(job)
            return None
        cause = f"its worker died {_MOST_ATTEMPTS} times, perhaps for want of memory"
        self.trials[job.key] = trial = trial or job.trial("crashed", cause)
        if self._journal is not None:
            self._journal.add(trial)
        return trial


@contextmanager
def open_lab(
    bench: Bench,
    identity: Mapping[str, Any],
    *,
    out: Out,
    resume: bool,
    workers: int | None,
    ray: str | None,
    bytes_each: int = 0,
) -> Iterator[Lab]:
    if resume and out is None:
        raise UsageError("resume needs the folder of the search, as out=")
    with ExitStack() as stack:
        chosen = stack.enter_context(closing(choose_workers(bench, workers, ray, bytes_each)))
        if out is None:
            yield Lab(chosen, None, [])
            return
        path, name = (None, out.name) if isinstance(out, Under) else (Path(out), "")
        journal = Journal.chosen(path, name, resume)
        earlier = stack.enter_context(journal.opened({**identity, **bench.identity()}))
        if earlier:
            logging.getLogger("pcgraph").info("resuming after %d trials", len(earlier))
        try:
            yield Lab(chosen, journal, earlier)
        except KeyboardInterrupt as error:
            error.add_note(f"The trials so far are in {journal.path}; --resume goes on from them.")
            raise
