"""The same steps on both sides."""

from collections.abc import Iterator, Mapping
from math import isclose
from statistics import geometric_mean

from benchmarks import floor, rivals
from benchmarks.bench import Bench, Spec, cores
from benchmarks.jobs import (
    ASSEMBLY,
    CHAIN,
    FABRICPC,
    PCX,
    TRANSFORMER,
    UNROLLED,
    VGG,
    ours,
    prepare,
)
from benchmarks.sides.harness import Figures
from benchmarks.sides.problem import Problem
from benchmarks.table import Table

_BOTH = [FABRICPC | UNROLLED, PCX | UNROLLED]
# The job, the rivals that can run it with the faster on a CPU first, and the accuracy that shows
# learning. w7 and w9 are too slow for that, so they repeat one batch, whose loss must fall.
TRAINING = {
    "w1": (CHAIN, _BOTH, 80),
    "w2": (CHAIN | {"hidden": [512] * 2, "steps": 20, "batch": 250, "batches": 50}, _BOTH, 70),
    "w3": (CHAIN | {"rule": "cpc", "batches": 200}, [FABRICPC], 70),
    "w4": (
        CHAIN | {"hidden": [256] * 2, "down": 0.01, "batch": 256, "batches": 80},
        [PCX | UNROLLED],
        70,
    ),
    "w5": (ASSEMBLY, [FABRICPC], 40),
    "w7": (VGG, [PCX | UNROLLED], None),
    "w8": (CHAIN | {"hidden": [4096] * 3, "steps": 20, "batch": 1000, "lr": 1e-4}, _BOTH, 25),
    "w9": (TRANSFORMER, [FABRICPC], None),
}
_LEAST_FALL = 1e-3  # of the cross-entropy
# The step size, and the rivals that may be the faster.
_QUERIES = {"w5 query": (0.5, [PCX, FABRICPC]), "w6 query": (0.1, [PCX])}
JOBS = sorted({name.split()[0] for name in (*TRAINING, *_QUERIES)})
# On a CPU a batch of these takes seconds. They get one round, and no part in the mean.
_LARGE = ("w7", "w8")
_PRODUCT = {"side": "product", "kind": "gflops"}


def _our_sides(bench: Bench, job: Spec) -> dict[str, Spec]:
    """On a GPU, every side multiplies at the rival's precision."""
    on_cpu = bench.device == "cpu"
    kernels = ["torch"] if on_cpu else ["torch", "cuda-graphs", "inductor"]
    sides = {k: {**job, "side": "ours", "environment": {"PCGRAPH_KERNELS": k}} for k in kernels}
    return ours(job) | sides if on_cpu else sides


def _jobs(bench: Bench) -> Iterator[tuple[str, Spec, list[Spec], int]]:
    """Each job's name, its settings, its rivals, and the operations of its products."""
    on_cpu = bench.device == "cpu"
    asked = bench.jobs or [name for name in JOBS if name != "w8" or not on_cpu]
    for name in sorted(name for name in (*TRAINING, *_QUERIES) if name.split()[0] in asked):
        if name in TRAINING:
            job, others, _ = TRAINING[name]
            if name in _LARGE:
                batch = job["batch"] // (8 if bench.quick else 1)
                job = job | {"batches": 3 if on_cpu else 20, "batch": batch, "tests": 200}
            yield name, job, others[:1] if on_cpu else others, floor.training_flops(job)
        else:
            step_size, others = _QUERIES[name]
            job = prepare(bench, name) | {"step_size": step_size}
            flops = floor.query_flops(Problem.load(job["problem"]), job["items"], job["steps"])
            # On a GPU, the first three runs compile and capture.
            yield name, job if on_cpu else job | {"repeats": 10}, others, flops


def _expect_learning(bench: Bench, name: str, job: Spec, sides: Mapping[str, Figures]) -> None:
    if name in _QUERIES:
        theirs = sides["rival"]["energy"]
        bench.expect(theirs < job["energy"], f"{name}: the energy does not fall")
        for side, figures in sides.items():
            tolerance = 2e-2 if side == "bfloat16" or bench.tf32 else 1e-3
            same = isclose(figures["energy"], theirs, rel_tol=tolerance)
            bench.expect(same, f"{name}: {side} does not end at the rival's energy")
    elif least := TRAINING[name][2]:
        bench.expect_accuracy(name, sides, least)
    else:
        for side, figures in sides.items():
            bench.expect(figures["loss_fall"] > _LEAST_FALL, f"{name}: {side} does not learn")


def peers(bench: Bench) -> Iterator[Table]:
    speed = Table("The same steps: milliseconds a batch or a query")
    checks = Table("The same steps: peak memory, and what was learned")
    counted = []
    for name, job, others, flops in _jobs(bench):
        slow = name in _LARGE and bench.device == "cpu"
        specs = {rivals.NAMES[rival["side"]]: {**job, **rival} for rival in others}
        own = _our_sides(bench, job)
        sides = bench.in_turn({**specs, **own, "product": _PRODUCT}, 1 if slow else None)
        theirs = {rival: sides.pop(rival) for rival in specs}
        best = min(theirs, key=lambda rival: theirs[rival]["ms"])
        sides = {"rival": theirs[best], **sides}
        gflops = sides.pop("product")["gflops"]
        _expect_learning(bench, name, job, sides)

        ms = {side: figures["ms"] for side, figures in sides.items()}
        gains = {f"{side} x": ms["rival"] / ms[side] for side in own}
        row = {"job": name, "best rival": best, **{f"{s} ms": ms[s] for s in ms}, **gains}
        row |= {"GFLOP/s": gflops, "floor ms": (least := flops / gflops / 1e6)}
        speed.rows.append(row | {f"{s} % of floor": 100 * least / ms[s] for s in list(ms)[:2]})
        if not slow and job["kind"] != "transformer":
            counted.append(gains)
        columns = {"MB": "peak_mb", "accuracy": "accuracy", "energy": "energy"}
        columns["fall of loss"] = "loss_fall"
        shown = {
            f"{s} {c}": f[key] for c, key in columns.items() for s, f in sides.items() if key in f
        }
        checks.rows.append({"job": name} | shown)

    if counted:
        means = {column: geometric_mean(row[column] for row in counted) for column in counted[0]}
        title = "geometric mean" + ", w1 to w6" * (len(counted) < len(speed.rows))
        speed.rows.append({"job": title} | means)
    yield from (speed, checks)


def scaling(bench: Bench) -> Iterator[Table]:
    table = Table("The same steps on more cores: milliseconds a batch")
    table.notes.append("Efficiency is the speed on n cores, over n times the speed on one.")
    most = len(cores())
    counts = sorted({1, *(bench.threads or [most, *(2**n for n in range(most.bit_length()))])})
    for name in ("w2", "w5"):
        job, (rival, *_), least = TRAINING[name]
        sides = {"rival": rival, "pcgraph": {"side": "ours"}}
        specs = {f"{s} on {n}": job | sides[s] | {"threads": n} for n in counts for s in sides}
        found = bench.in_turn(specs)
        bench.expect_accuracy(name, found, least)
        for count in counts:
            ms = {side: found[f"{side} on {count}"]["ms"] for side in sides}
            row = {"job": name, "cores": count, **{f"{side} ms": ms[side] for side in sides}}
            row["x"] = ms["rival"] / ms["pcgraph"]
            for side in sides:
                row[f"{side} efficiency %"] = 100 * found[f"{side} on 1"]["ms"] / ms[side] / count
            table.rows.append(row)
    yield table
