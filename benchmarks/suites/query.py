"""The time to the energy at which the rival's gradient descent ends."""

from collections.abc import Iterator
from statistics import geometric_mean

from benchmarks.bench import Bench
from benchmarks.jobs import PCX, QUERIES, pose
from benchmarks.table import Table


def query(bench: Bench) -> Iterator[Table]:
    table = Table("A query to the final energy of pcx's gradient descent at its best step size")
    uncapped = Table("The same queries with no cap on the steps")
    for name in QUERIES:
        job = pose(bench, name)
        best = bench.run(job | PCX | {"kind": "best_step_size"})
        own = job | {"side": "ours", "step_size": None, "energy": best["energy"]}
        steps = bench.run(own | {"kind": "fewest_steps"})["steps"]
        rival = job | PCX | {"step_size": best["step_size"]}
        sides = bench.in_turn({"rival": rival, "pcgraph": own | {"steps": steps}})
        sides |= bench.in_turn({"uncapped": own | {"steps": None, "repeats": 1}}, rounds=1)
        bench.expect(best["energy"] < job["energy"], f"{name}: the rival's energy does not fall")
        for side in ("pcgraph", "uncapped"):
            reached = sides[side]["energy"] <= best["energy"]
            bench.expect(reached, f"{name}: {side} does not reach the rival's energy")

        theirs, capped, free = sides.values()
        table.rows.append({
            "job": name, "step size": best["step_size"], "rival steps": job["steps"],
            "steps": steps, "rival ms": theirs["ms"], "ms": capped["ms"],
            "x": theirs["ms"] / capped["ms"], "rival energy": theirs["energy"],
            "energy": capped["energy"], "rival first call s": theirs["first_s"],
            "first call s": capped["first_s"], "rival MB": theirs["peak_mb"],
            "MB": capped["peak_mb"],
        })  # fmt: skip
        row = {
            "job": name,
            "ms": free["ms"],
            "x": theirs["ms"] / free["ms"],
            "energy": free["energy"],
        }
        answer = "accuracy" if "accuracy" in free else "loss"
        uncapped.rows.append(
            row | {f"{s} {answer}": f[answer] for s, f in sides.items() if answer in f}
        )
    table.rows.append(
        {"job": "geometric mean", "x": geometric_mean(row["x"] for row in table.rows)}
    )
    yield from (table, uncapped)
