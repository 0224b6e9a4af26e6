"""Whole trainings on MNIST."""

from collections.abc import Iterator
from statistics import mean

from benchmarks import rivals
from benchmarks.bench import Bench
from benchmarks.jobs import FABRICPC, PCX, PRODUCTS, UNROLLED, ours
from benchmarks.table import Table

# For each side, the cheapest recipe found that scores 98.15% when it trains on the first 50,000
# items and is scored on the other 10,000 (`--validate`). All use AdamW on a one-cycle schedule.
_RECIPE = {
    "kind": "launch", "hidden": [256, 128], "activation": "relu", "init": None, "down": 0,
    "rule": "il", "steps": 2, "step_size": 0.02, "batch": 256, "lr": 6e-3, "decay": 0.1,
    "epochs": 4,
}  # fmt: skip
_RIVALS = [
    _RECIPE | PCX | UNROLLED | {"late": True},
    _RECIPE | FABRICPC | UNROLLED | {"step_size": 0.01, "lr": 5e-3, "epochs": 5},
]
_GOAL, _QUICK_GOAL = 98.0, 80.0
_SEEDS = 2


def accuracy(bench: Bench) -> Iterator[Table]:
    size = {"items": 5000, "epochs": 2} if bench.quick else {"items": None, "epochs": None}
    job = {"side": "everyday", "kind": "accuracy"} | size
    table = Table("The shipped bpcn with its default settings")
    specs = {"float32": job, "bfloat16": job | {"products": "bfloat16"}}
    if "bfloat16" not in PRODUCTS:
        specs["bfloat16"]["environment"] = {"PCGRAPH_KERNELS": "torch"}
        table.notes.append("This processor has no bfloat16, so PyTorch imitates its rounding.")
    for seed in range(1 if bench.quick else _SEEDS):
        sides = bench.in_turn({p: spec | {"seed": seed} for p, spec in specs.items()}, rounds=1)
        bench.expect_accuracy("bpcn", sides, _QUICK_GOAL if bench.quick else _GOAL)
        columns = {"accuracy": "accuracy", "training s": "training_s", "MB": "peak_mb"}
        row = {f"{p} {column}": sides[p][key] for column, key in columns.items() for p in sides}
        table.rows.append({"seed": seed} | row)
    table.add_mean(mean, "mean", row)
    yield table


def launch(bench: Bench) -> Iterator[Table]:
    specs = {rivals.NAMES[job["side"]]: job for job in _RIVALS} | ours(_RECIPE)
    if bench.quick:
        specs = {name: {**job, "batches": 50} for name, job in specs.items()}
    # The first launch fills each side's compilation cache, and is reported apart.
    first, sides = bench.in_turn(specs, rounds=1), bench.in_turn(specs)
    bench.expect_accuracy("launch", sides, _QUICK_GOAL if bench.quick else _GOAL)
    best = min(figures["process_s"] for name, figures in sides.items() if name not in PRODUCTS)
    recipe = "{rule}, hidden {hidden}, batch {batch}, lr {lr}, {epochs} epochs"
    rows = [
        {
            "side": name, "recipe": recipe.format(**specs[name]), "s": figures["process_s"],
            "x": best / figures["process_s"], "first launch s": first[name]["process_s"],
            "accuracy": figures["accuracy"], "MB": figures["peak_mb"],
        }
        for name, figures in sides.items()
    ]  # fmt: skip
    yield Table("From launch to 98% test accuracy: the whole process", rows)
