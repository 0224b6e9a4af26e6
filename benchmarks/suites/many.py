"""What a query on many items gains by retiring the samples that have converged."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.table import Table


def many(bench: Bench) -> Iterator[Table]:
    asked, items = (1000, 2000) if bench.quick else (10_000, 10_000)
    job = {"side": "many", "kind": "queries", "items": items, "epochs": 4, "asked": asked}
    table = Table(f"A default query on {asked:,} items")
    table.notes.append("`all steps` is the same query with a tolerance of 1e-30.")
    for topology in ("bpcn", "san"):
        figures = bench.run(job | {"topology": topology})
        bench.expect_accuracy("many", {topology: figures}, 80)
        table.rows += [
            {"model": topology, "query": name, "ms": ms, "all steps, ms": whole}
            for name, (ms, whole) in figures["ms"].items()
        ]
    yield table
