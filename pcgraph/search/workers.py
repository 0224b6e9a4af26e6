"""Where trials run: in this process, in local processes, or on a Ray cluster."""

import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, Future
from importlib import import_module
from typing import Any, Protocol

import psutil

from pcgraph.errors import UsageError
from pcgraph.search.bench import Bench
from pcgraph.search.trials import Job, Trial, attempt
from pcgraph.topology import options

# A worker that has imported torch and built its kernels.
_BYTES_OF_A_WORKER = 500_000_000
_bench: Bench  # in a local worker: sent with its first job


class Workers(Protocol):
    size: int
    """How many trials run at once."""

    def start(self, job: Job) -> Future[Trial]: ...

    def result(self, future: Future[Trial]) -> Trial | None:
        """The trial of a finished future, or None if its worker died."""

    def close(self) -> None:
        """End the trials that still run."""


def choose_workers(bench: Bench, count: int | None, ray: str | None, bytes_each: int) -> Workers:
    """By default, as many as the cores and the memory allow."""
    if count is not None:
        options.number(0 if ray is None else 1, whole=True)(count, "--workers")
    if ray is not None:
        return RayWorkers(bench, count, ray)
    if count == 0:
        return ThisProcess(bench)
    from loky import cpu_count

    cores = cpu_count() // bench.threads if bench.asked.device == "cpu" else 1
    data = sum(field.nbytes for field in bench.train.fields.values())
    room = psutil.virtual_memory().available // (_BYTES_OF_A_WORKER + bytes_each + 3 * data)
    return LocalWorkers(bench, count or max(1, min(cores, room)))


def extra(name: str) -> Any:
    """The module that the optional extra `name` installs."""
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise UsageError(f"this needs {name}: pip install {name}") from None


class ThisProcess:
    size = 1

    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def start(self, job: Job) -> Future[Trial]:
        future: Future[Trial] = Future()
        future.set_result(attempt(self._bench, job))
        return future

    def result(self, future: Future[Trial]) -> Trial:
        return future.result()

    def close(self) -> None:
        pass


class LocalWorkers:
    """Each process is a pool of its own, so that its death costs no other's trial."""

    def __init__(self, bench: Bench, size: int) -> None:
        self._bench, self.size = bench, size
        self._idle: list[Any] = []
        self._busy: dict[Future[Trial], Any] = {}

    def start(self, job: Job) -> Future[Trial]:
        from loky import ProcessPoolExecutor

        bench = None if self._idle else self._bench
        if bench is not None:
            threads = {"OMP_NUM_THREADS": str(bench.threads), "OPENBLAS_NUM_THREADS": "1"}
            begin = {"initializer": _serve, "initargs": (os.getpid(),)}
            self._idle.append(ProcessPoolExecutor(1, env=threads, **begin))
        pool = self._idle.pop()
        try:
            future: Future[Trial] = pool.submit(_attempt_here, bench, job)
        except BrokenExecutor as death:  # while it was idle
            future = Future()
            future.set_exception(death)
        self._busy[future] = pool
        return future

    def result(self, future: Future[Trial]) -> Trial | None:
        if isinstance(future.exception(), BrokenExecutor):
            self._busy.pop(future).shutdown(kill_workers=True)
            return None
        self._idle.append(self._busy.pop(future))
        return future.result()

    def close(self) -> None:
        for pool in (*self._idle, *self._busy.values()):
            pool.shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        while psutil.Process().ppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _attempt_here(bench: Bench | None, job: Job) -> Trial:
    global _bench
    if bench is not None:
        _bench = bench
    return attempt(_bench, job)


class RayWorkers:
    """Joins a running cluster, and never starts one. The items go through its object store."""

    def __init__(self, bench: Bench, size: int | None, address: str) -> None:
        if address in ("", "local"):
            raise UsageError("--ray takes the address of a running cluster, or auto")
        self._ray = ray = extra("ray")
        self._joined = not ray.is_initialized()
        if self._joined:
            try:
                ray.init(address, logging_level="ERROR", log_to_driver=False)
            except (ConnectionError, ValueError) as error:
                raise UsageError(f"cannot join the Ray cluster at {address}: {error}") from None
        needs = {"CPU": bench.threads} | ({} if bench.asked.device == "cpu" else {"GPU": 1})
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        room = sum(int(min(own.get(key, 0) // needs[key] for key in needs)) for own in nodes)
        self.size = size or room
        self._running: dict[Future[Trial], Any] = {}
        if not self.size:
            self.close()
            raise UsageError(
                f"no node of the Ray cluster has room for a trial, which needs {needs}; "
                "if the cluster grows on demand, say how many to run with --workers"
            )
        self._bench = ray.put(bench)
        resources = {"num_cpus": needs["CPU"], "num_gpus": needs.get("GPU", 0)}
        self._attempt = ray.remote(max_retries=0, **resources)(attempt)

    def start(self, job: Job) -> Future[Trial]:
        reference = self._attempt.remote(self._bench, job)
        future: Future[Trial] = reference.future()
        self._running[future] = reference
        return future

    def result(self, future: Future[Trial]) -> Trial | None:
        errors, error = self._ray.exceptions, future.exception()
        del self._running[future]
        if isinstance(error, errors.RayTaskError):
            raise error.cause from error
        deaths = errors.WorkerCrashedError, errors.NodeDiedError, errors.OutOfMemoryError
        return None if isinstance(error, deaths) else future.result()

    def close(self) -> None:
        for reference in self._running.values():
            self._ray.cancel(reference, force=True)
        if self._joined:
            self._ray.shutdown()
