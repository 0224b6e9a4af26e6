"""Sparse assemblies, which the rivals can only hold as dense ones."""

from collections.abc import Iterator
from importlib.util import find_spec

from benchmarks.bench import Bench
from benchmarks.table import Table

_DENSITIES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5)
_TORCH_SPARSE_UP_TO = 0.1


def sparse(bench: Bench) -> Iterator[Table]:
    neurons = 1000 if bench.quick else 5000
    table = Table(f"An assembly of {neurons:,}: milliseconds for a batch of 250 with 5 steps")
    for density in _DENSITIES[:: 2 if bench.quick else 1]:
        backends = ["dense", "sparse", "auto"]
        if density <= _TORCH_SPARSE_UP_TO and find_spec("torch_sparse"):
            backends.append("torch-sparse")
        job = {"side": "sparse", "kind": "backends", "neurons": neurons, "density": density}
        found = bench.run(job | {"backends": backends, "batch": 250, "batches": bench.rounds + 2})
        ms = found["ms"]
        ratios = {
            "dense / auto": ms["dense"] / ms["auto"],
            "auto / the better": ms["auto"] / min(ms["dense"], ms["sparse"]),
        }
        table.rows.append({"density": density} | ms | ratios)
        for backend, ratio in found["energy_left"].items():
            agrees = abs(ratio - found["energy_left"]["dense"]) < 1e-3
            bench.expect(
                ratio < 1 and agrees, f"density {density}: {backend} does not learn as dense does"
            )
    yield table

    table = Table("100 inputs a neuron: a batch of 64 with 5 steps")
    for neurons in (2000, 8000) if bench.quick else (50_000, 200_000):
        job = {"side": "sparse", "kind": "large", "neurons": neurons, "density": 100 / neurons}
        found = bench.run(job | {"batch": 64, "batches": 4})
        table.rows.append({
            "neurons": neurons, "build s": found["build_s"], "first batch s": found["first_s"],
            "batch ms": found["ms"], "MB": found["peak_mb"],
        })  # fmt: skip
        bench.expect(found["energy_left"] < 1, f"{neurons:,} neurons do not learn")
    yield table
