"""Runs jobs in fresh processes, the sides in turn, and keeps what went wrong."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median
from tempfile import mkdtemp
from time import perf_counter
from typing import Any

import numpy as np

import pcgraph
from benchmarks import rivals
from benchmarks.sides.harness import Figures

ROOT = Path(__file__).resolve().parent.parent
Spec = Mapping[str, Any]
"""A job as its side reads it. `side` names a module of `benchmarks.sides`, `kind` a function."""
_VALIDATION_PARTS = 6  # the last of these parts is held out


class JobError(Exception):
    """A process failed."""


@dataclass
class Bench:
    scratch: Path
    source: str
    environment: Path
    rounds: int = 3
    quick: bool = False
    validate: bool = False
    jobs: Sequence[str] = ()
    device: str = "cpu"
    tf32: bool = False
    threads: Sequence[int] = ()
    failures: list[str] = field(default_factory=list)
    prepared: dict[str, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def data(self) -> str:
        """A folder with the data set as plain arrays, which every side loads in the same way."""
        train, test = pcgraph.data.load(self.source)
        if self.validate:
            cut = len(train) - len(train) // _VALIDATION_PARTS
            train, test = train.take(slice(cut)), train.take(slice(cut, None))
        for part, items in {"train": train, "test": test}.items():
            np.save(self.scratch / f"{part}-x", items.fields["input"].reshape(len(items), 784))
            np.save(self.scratch / f"{part}-y", items.labels)
        return str(self.scratch)

    def run(self, spec: Spec) -> Figures:
        """The job's own figures, and `process_s`: the time from its launch to its exit."""
        rival = spec["side"].startswith("rival")
        python = rivals.python(self.environment, self.device) if rival else sys.executable
        usual = {"data": self.data, "products": "float32", "device": self.device, "tf32": self.tf32}
        command = [python, "-m", f"benchmarks.sides.{spec['side']}", json.dumps({**usual, **spec})]
        environment = {
            "PCGRAPH_KERNELS": "auto",
            "JAX_PLATFORMS": self.device,
            **spec.get("environment", {}),
        }
        if self.device == "cuda":  # left alone, JAX would round its products and PyTorch would not
            precision = "tensorfloat32" if self.tf32 else "float32"
            environment["JAX_DEFAULT_MATMUL_PRECISION"] = precision
        if count := spec.get("threads"):  # JAX starts a thread for each core that it may use
            command = ["taskset", "--cpu-list", ",".join(map(str, cores()[:count])), *command]
            environment["OMP_NUM_THREADS"] = str(count)
        # Only a timed launch may find compiled code from the one before, as its rivals do.
        cache = str(self.scratch) if spec["kind"] == "launch" else mkdtemp(dir=self.scratch)
        seconds, output = execute(*command, PCGRAPH_CACHE=cache, **environment)
        return {"process_s": seconds, **json.loads(output.splitlines()[-1])}

    def in_turn(self, specs: Mapping[str, Spec], rounds: int | None = None) -> dict[str, Figures]:
        """Medians over rounds. A host's speed drifts, so every round runs every side."""
        runs: dict[str, list[Figures]] = {name: [] for name in specs}
        for number in range(rounds or self.rounds):
            for name in list(specs)[:: -1 if number % 2 else 1]:
                runs[name].append(self.run(specs[name]))
        return {
            name: {key: median(run[key] for run in each) for key in each[0]}
            for name, each in runs.items()
        }

    def expect(self, holds: bool, failure: str) -> None:
        if not holds:
            self.failures.append(failure)

    def expect_accuracy(self, job: str, sides: Mapping[str, Figures], least: float) -> None:
        for side, figures in sides.items():
            found = figures["accuracy"]
            self.expect(found >= least, f"{job}: {side} scores {found:.2f}%, under {least}%")


def cores() -> list[int]:
    """One logical processor of each physical core that this process may use."""
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    usable = sorted(os.sched_getaffinity(0), reverse=True)
    return sorted({Path(siblings.format(n)).read_text(): n for n in usable}.values())


def execute(*command: str | Path, **environment: str) -> tuple[float, str]:
    """The seconds that a command takes, and its output."""
    began = perf_counter()
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise JobError(f"{' '.join(map(str, command))}\nfailed:\n{done.stderr[-3000:]}")
    return perf_counter() - began, done.stdout
