"""Time pcgraph beside FabricPC and pcx, on Linux. Exits 1 if a side fails or does not learn."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import torch

from benchmarks.bench import ROOT, Bench, JobError, cores
from benchmarks.suites import SUITES
from benchmarks.suites.peers import JOBS
from pcgraph import PCGraphError


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}; by default all")
    add("--data", default="mnist", help="a folder with MNIST; by default it is downloaded")
    add("--rivals", type=Path, default=ROOT / ".venv-rivals", help="their environment, made if new")
    add("--rounds", type=int, default=3, help="turns of each side, of which the median counts")
    add("--quick", action="store_true", help="a smoke run: one round and small jobs")
    add("--validate", action="store_true", help="score on the last sixth of the training items")
    add("--jobs", nargs="+", default=(), choices=JOBS, help="run only these of peers' jobs")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="where peers runs")
    add("--tf32", action="store_true", help="on cuda, both sides multiply in TensorFloat-32")
    add("--threads", nargs="+", type=int, default=(), help="for scaling; by default 1, 2, 4...")
    add("--json", type=Path, help="save the figures here")
    options = parser.parse_args(arguments)
    for name in set(options.suites) - SUITES.keys():
        parser.error(f"unknown suite '{name}'; choose from {', '.join(SUITES)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.device == "cuda":
        options.suites = options.suites or ["peers"]
        if options.suites != ["peers"]:
            parser.error("only peers runs on cuda")
        if not torch.cuda.is_available():
            parser.error("PyTorch finds no CUDA card")
    elif options.tf32:
        parser.error("--tf32 needs --device cuda")
    if not all(1 <= count <= len(cores()) for count in options.threads):
        parser.error(f"--threads must be from 1 to {len(cores())}, the cores that are here")
    return options


def main(arguments: list[str] | None = None) -> int:
    options, saved = _options(arguments), {}
    with TemporaryDirectory() as scratch:
        rounds, environment = 1 if options.quick else options.rounds, options.rivals.absolute()
        own = ("quick", "validate", "jobs", "device", "tf32", "threads")
        choices = {name: getattr(options, name) for name in own}
        bench = Bench(Path(scratch), options.data, environment, rounds, **choices)
        for name in options.suites or SUITES:
            began, saved[name] = perf_counter(), []
            try:
                for table in SUITES[name](bench):
                    print(table, flush=True)
                    saved[name].append(asdict(table))
            except (JobError, PCGraphError) as error:
                bench.failures.append(f"{name}: {error}")
            print(f"{name} took {perf_counter() - began:.0f} s\n", file=sys.stderr)
            if options.json:
                options.json.write_text(json.dumps({**saved, "failures": bench.failures}, indent=1))
    for failure in bench.failures:
        print(f"FAILED {failure}", file=sys.stderr)
    return int(bool(bench.failures))


if __name__ == "__main__":
    sys.exit(main())
