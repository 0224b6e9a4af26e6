"""Where trials run: in this process, in local processes, or on a Ray cluster."""

import os
import signal
import threading
import time
import warnings
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from importlib import import_module
from typing import Any

import psutil

from pcgraph.errors import UsageError
from pcgraph.search.trial_setup import TrialSetup
from pcgraph.search.trials import Job, Trial, run_trial
from pcgraph.system.memory import usable_memory
from pcgraph.topology import options

_BYTES_OF_A_WORKER = 500_000_000  # once it has imported torch and built its kernels
_setup: TrialSetup | None = None  # in a local worker, from its first job on


class WorkerDied(Exception):
    pass


class Workers:
    """Runs each trial in this process. The subclasses run `size` at once, elsewhere."""

    def __init__(self, setup: TrialSetup, size: int = 1) -> None:
        self.setup, self.size = setup, size

    def start(self, job: Job) -> Future:
        future: Future = Future()
        future.set_result(run_trial(self.setup, job))
        return future

    def result(self, future: Future) -> Trial | None:
        """The trial of a finished future, or None if its job must be started again."""
        return future.result()

    def close(self) -> None:
        """End the trials that still run."""


def choose_workers(
    setup: TrialSetup, count: int | None, ray: str | None, bytes_each: int = 0
) -> Workers:
    """By default, as many as the cores and the memory of the machine or container allow."""
    options.count(setup.threads, "--threads")
    if count is not None:
        options.number(0 if ray is None else 1, whole=True)(count, "--workers")
    if ray is not None:
        return RayWorkers(setup, count, ray)
    if count == 0:
        return Workers(setup)
    from loky import cpu_count

    cores = cpu_count() // setup.threads if setup.asked.device == "cpu" else 1
    data = sum(field.nbytes for field in setup.train.fields.values())
    room = usable_memory().free // (_BYTES_OF_A_WORKER + bytes_each + 3 * data)
    return LocalWorkers(setup, count or max(1, min(cores, room)))


def import_extra(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise UsageError(f"this needs {name}: pip install {name}") from None


class LocalWorkers(Workers):
    """Each process has an executor of its own, so that its death ends no other trial.

    The setup goes with an executor's first job: as an argument of the initializer, it would block
    this process until the worker had started. loky silently replaces a process that has grown, and
    the new one lacks the setup. It then answers None, and its executor is dropped.
    """

    def __init__(self, setup: TrialSetup, size: int) -> None:
        super().__init__(setup, size)
        self._idle: list[Any] = []
        self._busy: dict[Future, Any] = {}
        warnings.filterwarnings("ignore", "A worker (stopped|was restarted)", module="loky")

    def start(self, job: Job) -> Future:
        from loky import ProcessPoolExecutor

        if self._idle:
            executor, setup = self._idle.pop(), None
        else:
            env = {"OMP_NUM_THREADS": str(self.setup.threads), "OPENBLAS_NUM_THREADS": "1"}
            executor = ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=env)
            setup = self.setup
        try:
            future: Future = executor.submit(_run_here, setup, job)
        except BrokenExecutor:  # it died while idle, which is not this job's doing
            executor.shutdown(kill_workers=True)
            return self.start(job)
        self._busy[future] = executor
        return future

    def result(self, future: Future) -> Trial | None:
        died = isinstance(future.exception(), BrokenExecutor)
        if not died and (trial := future.result()):
            self._idle.append(self._busy.pop(future))
            return trial
        self._busy.pop(future).shutdown(kill_workers=True)
        if died:
            raise WorkerDied
        return None

    def close(self) -> None:
        for executor in (*self._idle, *self._busy.values()):
            executor.shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        # On Windows an orphan keeps its parent's id, so look at the parent itself.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _run_here(setup: TrialSetup | None, job: Job) -> Trial | None:
    global _setup
    _setup = setup or _setup
    return run_trial(_setup, job) if _setup else None


class RayWorkers(Workers):
    """Joins a running cluster, and never starts one. The items go through its object store."""

    def __init__(self, setup: TrialSetup, size: int | None, address: str) -> None:
        if address in ("", "local"):
            raise UsageError("--ray takes the address of a running cluster, or auto")
        self._ray = ray = import_extra("ray")
        self._joined = not ray.is_initialized()
        if self._joined:
            try:
                ray.init(address, logging_level="ERROR", log_to_driver=False)
            except (ConnectionError, ValueError) as error:
                raise UsageError(f"cannot join the Ray cluster at {address}: {error}") from None
        needs = {"CPU": setup.threads} | ({} if setup.asked.device == "cpu" else {"GPU": 1})
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        room = sum(int(min(own.get(key, 0) // needs[key] for key in needs)) for own in nodes)
        super().__init__(setup, size or room)
        self._running: dict[Future, Any] = {}
        if not self.size:
            self.close()
            raise UsageError(
                f"no node of the Ray cluster has room for a trial, which needs {needs}; "
                "if the cluster grows on demand, say how many to run with --workers"
            )
        self._shared_setup = ray.put(setup)
        resources = {"num_cpus": needs["CPU"], "num_gpus": needs.get("GPU", 0)}
        self._task = ray.remote(max_retries=0, **resources)(run_trial)

    def start(self, job: Job) -> Future:
        reference = self._task.remote(self._shared_setup, job)
        future: Future = reference.future()
        self._running[future] = reference
        return future

    def result(self, future: Future) -> Trial | None:
        errors, error = self._ray.exceptions, future.exception()
        del self._running[future]
        if isinstance(error, errors.RayTaskError):
            raise error.cause from error
        deaths = errors.WorkerCrashedError, errors.NodeDiedError, errors.OutOfMemoryError
        if isinstance(error, deaths):
            raise WorkerDied
        return future.result()

    def close(self) -> None:
        for reference in self._running.values():
            self._ray.cancel(reference, force=True)
        if self._joined:
            self._ray.shutdown()
