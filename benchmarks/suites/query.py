"""The time to the energy at which the rival's gradient descent ends."""

from collections.abc import Iterator
from statistics import geometric_mean

from benchmarks.bench import Bench
from benchmarks.jobs import PCX, QUERIES, prepare
from benchmarks.table import Table

_NOTE = (
    "`rival` takes the job's steps. `rival, stopping` and `pcgraph` take the fewest that reach the "
    "same energy, within 0.01%. `uncapped` is pcgraph until it stalls."
)
_COLUMNS = {
    "ms": "ms", "energy": "energy", "first call s": "first_s", "MB": "peak_mb",
    "accuracy": "accuracy", "squared error": "loss",
}  # fmt: skip


def query(bench: Bench) -> Iterator[Table]:
    table = Table("A query to the final energy of pcx's gradient descent at its best step size")
    table.notes.append(_NOTE)
    ratios = Table("How many times faster pcgraph gets there")
    for name in QUERIES:
        job = prepare(bench, name)
        tuned = bench.run(job | PCX | {"kind": "tune"})
        own = job | {"side": "ours", "step_size": None, "goal": tuned["goal"]}
        specs = {
            "rival": job | PCX | {"step_size": tuned["step_size"]},
            "rival, stopping": job | PCX | tuned["stopping"],
            "pcgraph": own | {"steps": bench.run(own | {"kind": "fewest_steps"})["steps"]},
        }
        uncapped = {"uncapped": own | {"steps": None, "repeats": 1}}
        sides = bench.in_turn(specs) | bench.in_turn(uncapped, rounds=1)
        bench.expect(tuned["goal"] < job["energy"], f"{name}: the rival's energy does not fall")
        for side, figures in sides.items():
            spec = (specs | uncapped)[side]
            row = {
                "job": name,
                "side": side,
                "steps": spec["steps"] or "",
                "step size": spec["step_size"] or "",
            }
            table.rows.append(
                row | {c: figures[key] for c, key in _COLUMNS.items() if key in figures}
            )
            bench.expect(
                figures["energy"] <= tuned["goal"], f"{name}: {side} ends at a higher energy"
            )
        row = {
            f"than {side}": sides[side]["ms"] / sides["pcgraph"]["ms"] for side in list(specs)[:2]
        }
        ratios.rows.append({"job": name} | row)
    ratios.add_mean(geometric_mean, "geometric mean", row)
    yield from (table, ratios)
