"""What all sides share: the data, the clock and the report."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np

Job = SimpleNamespace
Figures = dict[str, Any]
ONE_HOT = np.eye(10, dtype=np.float32)


def items(job: Job, part: str) -> tuple[np.ndarray, np.ndarray]:
    """Rows of 784 bytes, and their classes."""
    x, y = (np.asarray(np.load(Path(job.data, f"{part}-{n}.npy"), mmap_mode="r")) for n in "xy")
    return x, y


def pixels(x: np.ndarray) -> np.ndarray:
    return np.multiply(x, np.float32(1 / 255))


def held_out(job: Job, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    x, y = items(job, "test")
    return pixels(x[:count]), y[:count]


def batch_count(job: Job) -> int:
    return getattr(job, "batches", 0) or job.epochs * (len(items(job, "train")[1]) // job.batch)


def batches(job: Job, scale: Callable = pixels) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Full batches of pixels and one-hot labels, shuffled alike for every side."""
    (x, y), random, left = items(job, "train"), np.random.default_rng(0), batch_count(job)
    while left:
        order = random.permutation(len(x))[: len(x) // job.batch * job.batch]
        for rows in order.reshape(-1, job.batch)[:left]:
            left -= 1
            yield scale(x[rows]), ONE_HOT[y[rows]]


def images(job: Job) -> tuple[np.ndarray, np.ndarray]:
    """One batch in CIFAR-10's shape and in [-1, 1]: digits with a border, in three channels."""
    x, y = next(batches(job))
    x = np.pad(x.reshape(-1, 28, 28, 1), ((0, 0), (2, 2), (2, 2), (0, 0)))
    return 2 * x.repeat(3, axis=3) - 1, y


def windows(job: Job) -> tuple[np.ndarray, np.ndarray]:
    """One batch of tokens that follow Zipf's law, and the token after each."""
    tokens = np.random.default_rng(0).zipf(1.5, (job.batch, job.context + 1)) % job.vocabulary
    return tokens[:, :-1].astype(np.int32), tokens[:, 1:].astype(np.int32)


def cross_entropy(probabilities: Any, labels: np.ndarray) -> float:
    return float(-np.log((np.asarray(probabilities) * labels).sum(-1)).mean())


def score(outputs: Any, classes: np.ndarray) -> Figures:
    outputs = np.asarray(outputs)
    return {
        "accuracy": 100 * float(np.mean(outputs.argmax(1) == classes)),
        "loss": float(np.mean((outputs - ONE_HOT[classes]) ** 2)),
    }


def clock(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The milliseconds that a call takes, and its result."""
    began = perf_counter()
    result = call(*arguments)
    return 1e3 * (perf_counter() - began), result


def timed(call: Callable[..., Any], calls: Iterable[tuple]) -> Figures:
    """`call` must block. Its first time, which includes any compiling, is reported apart."""
    first, *others = (clock(call, *arguments)[0] for arguments in calls)
    return {"ms": float(np.median(others)), "first_s": first / 1e3}


def peak_mb() -> float:
    # getrusage would count the parent's peak too, since that survives exec.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def serve(*kinds: Callable[[Job], Figures]) -> None:
    """Run the job on the command line, by the function that its `kind` names."""
    job = Job(**json.loads(sys.argv[1]))
    figures = {kind.__name__: kind for kind in kinds}[job.kind](job)
    print(json.dumps({"peak_mb": peak_mb(), **figures}))
