"""Many small groups."""

from collections.abc import Iterator

from benchmarks import rivals
from benchmarks.bench import Bench
from benchmarks.jobs import CHAIN, FABRICPC, PCX
from benchmarks.table import Table

_JOB = CHAIN | {"steps": 64, "batch": 64, "batches": 30}
_CHAINS = {"64 layers of 128": [128] * 64, "300 groups of 16": [16] * 300}
# Little of an image gets through so many plain layers, so learning shows in the squared error of
# the labels alone. An output of zeros scores 0.1, and the mean label 0.09.
_LEARNED = 0.097


def deep(bench: Bench) -> Iterator[Table]:
    table = Table(f"Deep chains: il, {_JOB['steps']} steps, batch {_JOB['batch']}")
    for name, hidden in _CHAINS.items():
        job = _JOB | {"hidden": hidden[:: 32 if bench.quick else 1], "tests": _JOB["batch"]}
        specs = {"FabricPC": job | FABRICPC, "pcgraph": job | {"side": "ours"}, "pcx": job | PCX}
        sides = bench.in_turn(specs, rounds=1)  # the rivals take long to compile
        best = min(sides[rival]["ms"] for rival in rivals.NAMES.values())
        for side, figures in sides.items():
            table.rows.append({
                "job": name, "side": side, "ms": figures["ms"], "x": best / figures["ms"],
                "ready s": figures["ready_s"], "MB": figures["peak_mb"], "loss": figures["loss"],
            })  # fmt: skip
            bench.expect(figures["loss"] < _LEARNED, f"{name}: {side} does not learn")
    table.notes.append(
        "`ready` is from the description to the end of the first batch, after imports."
    )
    yield table
