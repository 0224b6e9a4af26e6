"""Many small groups."""

from collections.abc import Iterator

from benchmarks import rivals
from benchmarks.bench import Bench
from benchmarks.jobs import CHAIN, FABRICPC
from benchmarks.table import Table

_JOB = CHAIN | {"steps": 64, "batch": 64, "batches": 30, "lr": 3e-3}
_CHAINS = {"64 layers of 128": ([128] * 64, FABRICPC), "300 groups of 16": ([16] * 300, FABRICPC)}
# Little of an image gets through so many plain layers, so learning shows in the squared error of
# the labels alone. An output of zeros scores 0.1, and the mean label 0.09.
_LEARNED = 0.097


def deep(bench: Bench) -> Iterator[Table]:
    table = Table(f"Deep chains: il, {_JOB['steps']} steps, batch {_JOB['batch']}")
    for name, (hidden, rival) in _CHAINS.items():
        job = _JOB | {"hidden": hidden[:: 16 if bench.quick else 1], "tests": _JOB["batch"]}
        # One round, because the rival compiles for far longer than it runs.
        sides = bench.in_turn({"rival": job | rival, "pcgraph": job | {"side": "ours"}}, rounds=1)
        row = {"job": name, "best rival": rivals.NAMES[rival["side"]]}
        row["x"] = sides["rival"]["ms"] / sides["pcgraph"]["ms"]
        for column, key in {
            "ms": "ms",
            "ready s": "ready_s",
            "MB": "peak_mb",
            "loss": "loss",
        }.items():
            row |= {f"{side} {column}": figures[key] for side, figures in sides.items()}
        table.rows.append(row)
        for side, figures in sides.items():
            bench.expect(figures["loss"] < _LEARNED, f"{name}: {side} does not learn")
    table.notes.append(
        "`ready` is from the description to the end of the first batch, after imports."
    )
    yield table
