"""How much sooner two local workers finish a sweep than one: `python benchmarks/workers.py`.

Each side is the whole `pcgraph sweep` command on the packaged sample, start-up included.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from time import perf_counter

SWEEP = "sweep bpcn --over width=256,192,128,96 --over train.lr=1e-3,2e-3 --epochs 10 --threads 1"
TARGET = 1.7


def timed(workers: int, seeds: int) -> tuple[float, list[dict]]:
    with tempfile.TemporaryDirectory() as out:
        options = f"{SWEEP} --seeds {seeds} --workers {workers} --json".split()
        began = perf_counter()
        command = [sys.executable, "-m", "pcgraph", *options, "--out", out]
        ending = subprocess.run(command, capture_output=True, text=True)
        if ending.returncode:
            sys.exit(ending.stderr)
        return perf_counter() - began, json.loads(ending.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2, help="more make the sweep longer")
    seeds = parser.parse_args().seeds
    (one, rows), (two, same_rows) = timed(1, seeds), timed(2, seeds)
    if rows != same_rows:
        sys.exit("the two sweeps gave different results")
    print(f"{len(rows) * seeds} trials: one worker {one:.1f} s, two workers {two:.1f} s")
    print(f"{one / two:.2f} times sooner; the target is {TARGET}")


if __name__ == "__main__":
    main()
