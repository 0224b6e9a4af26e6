"""The jobs that several suites share."""

from dataclasses import dataclass
from typing import Any

from benchmarks.bench import Bench, Spec
from pcgraph.plan.runners.processor import this_processor

PRODUCTS = ("float32", "bfloat16") if this_processor().has_bfloat16 else ("float32",)
FABRICPC = {"side": "rival_fabricpc", "unrolled": False}
PCX = {"side": "rival_pcx", "unrolled": False}
UNROLLED = {"unrolled": True}

CHAIN = {
    "kind": "chain", "hidden": [128] * 3, "activation": "tanh", "init": "xavier", "down": 0,
    "rule": "il", "steps": 8, "step_size": 0.1, "lr": 1e-3, "batch": 128, "batches": 400,
    "tests": 2000,
}  # fmt: skip
ASSEMBLY = {
    "kind": "assembly", "pool": 1206, "rule": "il", "steps": 5, "step_size": 0.5, "lr": 1e-4,
    "batch": 250, "batches": 40, "tests": 100,
}  # fmt: skip
VGG = {
    "kind": "vgg", "channels": [128, 256, 512, 512], "rule": "il", "steps": 12, "step_size": 0.02,
    "lr": 1e-4, "batch": 128,
}  # fmt: skip
# The sizes and settings of FabricPC's examples/transformer_v2_demo.py.
TRANSFORMER = {
    "kind": "transformer", "depth": 2, "width": 64, "heads": 8, "hidden": 256, "context": 128,
    "vocabulary": 65, "rule": "il", "steps": 12, "step_size": 0.0175, "lr": 1.2e-4, "init": 0.015,
    "batch": 16, "batches": 10,
}  # fmt: skip


@dataclass(frozen=True)
class Query:
    preparation: Spec
    items: int
    steps: int
    repeats: int


QUERIES = {
    "w5 query": Query(ASSEMBLY | {"kind": "prepare_assembly", "batches": 80}, 500, 100, repeats=1),
    "w6 query": Query({"kind": "prepare_generator"}, 100, 200, repeats=3),
    "recall": Query({"kind": "prepare_memory"}, 100, 200, repeats=3),
}


def prepare(bench: Bench, name: str) -> dict[str, Any]:
    """The query's job, with the `energy` at its start. Its network is trained once a run."""
    if name not in bench.prepared:
        query = QUERIES[name]
        job = {
            "problem": str(bench.scratch / name),
            "items": query.items // (10 if bench.quick else 1),
            "repeats": query.repeats,
        }
        energy = bench.run({**query.preparation, **job, "side": "ours", "device": "cpu"})["energy"]
        bench.prepared[name] = job | {"kind": "query", "steps": query.steps, "energy": energy}
    return bench.prepared[name]


def ours(job: Spec) -> dict[str, Spec]:
    """Our side of a job, with each kind of product."""
    return {products: {**job, "side": "ours", "products": products} for products in PRODUCTS}
