"""Temporal predictive coding, `z -> z (delay=1)` and `z -> x`, in frames a second."""

from collections.abc import Iterator
from itertools import product
from math import isclose

from benchmarks.bench import Bench
from benchmarks.table import Table

_JOB = {"steps": 20, "step_size": 0.1, "lr": 1e-4}
_NETS = {
    "8 sensors, 32 latents": {"size": 8, "width": 32, "frames": 1000},
    "784 pixels, 256 latents": {"size": 784, "width": 256, "frames": 40},
}
_SIDES = {"pcx": "rival_pcx_in_time", "pcgraph": "ours_in_time"}


def frames(bench: Bench) -> Iterator[Table]:
    table = Table(f"Frames a second: {_JOB['steps']} steps of gradient descent, and Adam")
    for name, kind, batch in product(_NETS, ("streaming", "training", "fitting"), (1, 128)):
        job = _JOB | _NETS[name] | {"kind": kind, "batch": batch}
        job |= {"frames": 5} if bench.quick else {}
        sides = bench.in_turn({side: job | {"side": own} for side, own in _SIDES.items()})
        rates = {side: 1e3 * batch / figures["ms"] for side, figures in sides.items()}
        row = {"net": name, "job": kind, "batch": batch}
        table.rows.append(row | rates | {"x": rates["pcgraph"] / rates["pcx"]})
        losses = [figures.get("loss", 0) for figures in sides.values()]
        bench.expect(isclose(*losses, rel_tol=0.01), f"{row}: the last errors differ: {losses}")
    table.notes.append(
        "`streaming` and `training` answer each frame before they get the next. "
        "`fitting` has all frames at hand, so that pcx compiles an epoch into one loop."
    )
    yield table
