"""The same steps on both sides."""

from collections.abc import Iterator
from math import isclose
from statistics import geometric_mean

from benchmarks import floor, rivals
from benchmarks.bench import Bench, Spec
from benchmarks.jobs import ASSEMBLY, CHAIN, FABRICPC, PCX, PRODUCTS, UNROLLED, ours, prepare
from benchmarks.sides.problem import Problem
from benchmarks.table import Table

# The job, the faster rival in its fastest form, and the accuracy that shows learning.
TRAINING = {
    "w1": (CHAIN, FABRICPC | UNROLLED, 80),
    "w2": (
        CHAIN | {"hidden": [512] * 2, "steps": 20, "batch": 250, "batches": 50},
        FABRICPC | UNROLLED,
        70,
    ),
    "w3": (CHAIN | {"rule": "cpc", "batches": 200}, FABRICPC, 70),
    "w4": (
        CHAIN | {"hidden": [256] * 2, "down": 0.01, "batch": 256, "batches": 80},
        PCX | UNROLLED,
        70,
    ),
    "w5": (ASSEMBLY, FABRICPC, 40),
}
_PRODUCT = {"side": "product", "kind": "gflops"}
# The step size, and the rivals that may be the faster.
_QUERIES = {"w5 query": (0.5, [PCX, FABRICPC]), "w6 query": (0.1, [PCX])}
_ENERGY_TOLERANCE = {"float32": 1e-3, "bfloat16": 2e-2}


def peers(bench: Bench) -> Iterator[Table]:
    speed = Table("The same steps: milliseconds a batch or a query")
    checks = Table("The same steps: peak memory, and what was learned")

    def compare(name: str, job: Spec, flops: int, *others: Spec) -> dict:
        specs = {rivals.NAMES[rival["side"]]: {**job, **rival} for rival in others}
        sides = bench.in_turn({**specs, **ours(job), "product": _PRODUCT})
        theirs = {rival: sides.pop(rival) for rival in specs}
        best = min(theirs, key=lambda rival: theirs[rival]["ms"])
        sides = {"rival": theirs[best], **sides}
        gflops = sides.pop("product")["gflops"]
        ms = {side: figures["ms"] for side, figures in sides.items()}
        row = {"job": name, "best rival": best}
        row |= {f"{side} ms": time for side, time in ms.items()}
        row |= {f"{side} x": ms["rival"] / ms[side] for side in PRODUCTS}
        row |= {"GFLOP/s": gflops, "floor ms": (least := flops / gflops / 1e6)}
        speed.rows.append(
            row | {f"{s} % of floor": 100 * least / ms[s] for s in ("rival", "float32")}
        )
        columns = {"MB": "peak_mb", "accuracy": "accuracy", "energy": "energy"}
        shown = {
            f"{s} {c}": f[key] for c, key in columns.items() for s, f in sides.items() if key in f
        }
        checks.rows.append({"job": name} | shown)
        return sides

    for name, (job, rival, least) in TRAINING.items():
        sides = compare(name, job, floor.training_flops(job), rival)
        bench.expect_accuracy(name, sides, least)
    for name, (step_size, others) in _QUERIES.items():
        job = prepare(bench, name) | {"step_size": step_size}
        flops = floor.query_flops(Problem.load(job["problem"]), job["items"], job["steps"])
        sides = compare(name, job, flops, *others)
        theirs = sides["rival"]["energy"]
        bench.expect(theirs < job["energy"], f"{name}: the energy does not fall")
        for side in PRODUCTS:
            same = isclose(sides[side]["energy"], theirs, rel_tol=_ENERGY_TOLERANCE[side])
            bench.expect(same, f"{name}: {side} does not end at the rival's energy")

    speed.add_mean(geometric_mean, "geometric mean", [f"{side} x" for side in PRODUCTS])
    yield from (speed, checks)
