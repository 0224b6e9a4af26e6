"""Jobs with no rival: one sample's latency, and everything around the engine."""

import sys
from collections.abc import Iterator

from benchmarks.bench import Bench, execute
from benchmarks.table import Table

_LATENCIES: dict[str, tuple[str, dict]] = {"pcn": ("pcn", {}), "bpcn": ("bpcn", {})}
# A width whose bpcn has about ten times the weights of the one before.
_WIDTHS = {1: 256, 10: 1280}


def latency(bench: Bench) -> Iterator[Table]:
    job = {"side": "everyday", "kind": "latency", "items": 5000, "epochs": 2}
    specs = {name: job | {"topology": t, "settings": s} for name, (t, s) in _LATENCIES.items()}
    sides = bench.in_turn(specs, rounds=1)
    bench.expect_accuracy("latency", sides, 80)
    rows = [
        {"model": n, "ms": f["ms"], "first call ms": 1e3 * f["first_s"]} for n, f in sides.items()
    ]
    yield Table("One sample classified by a loaded model", rows)


def _python(bench: Bench, scale: int, items: int) -> dict[str, float]:
    job = {"side": "everyday", "kind": "calls", "items": items, "groups": 30 * scale}
    return bench.run(job | {"width": _WIDTHS[scale]})["ms"]


def _command_line(bench: Bench, scale: int, items: int) -> dict[str, float]:
    """Reads the items that `_python` wrote."""
    out, deeper = bench.scratch / f"run-{scale}", ["residual", "--set", f"depth={2 * scale}"]
    data = ["--data", bench.scratch / "items.npz", "--test-items", str(items // 10)]
    commands = {
        "--help": ["--help"],
        "check": ["check", *deeper, "--plan"],
        "draw": ["draw", *deeper, "--out", f"{out}.png"],
        "run, an epoch": ["run", "bpcn", *data, "--epochs", "1", "--out", out],
    }
    for mode in ("classify", "generate", "complete", "recall", "denoise"):
        saved = ["run", out / "model.safetensors", *data, "--items", str(items // 10)]
        commands[f"run, saved: {mode}"] = [*saved, "--mode", mode, "--out", f"{out}-{mode}"]
    program = sys.executable, "-m", "pcgraph"
    return {name: 1e3 * execute(*program, *words)[0] for name, words in commands.items()}


def rest(bench: Bench) -> Iterator[Table]:
    items = 500 if bench.quick else 5000
    times: dict[str, list[float]] = {}
    for scale in _WIDTHS:
        for way, measure in {"Python": _python, "pcgraph": _command_line}.items():
            for name, ms in measure(bench, scale, items * scale).items():
                times.setdefault(f"{way}: {name}", []).append(ms)
    for statement in ("import pcgraph", "from pcgraph import Network"):
        times[f"start-up: {statement}"] = [1e3 * execute(sys.executable, "-c", statement)[0]]
    columns = "usual ms", "ten times ms"
    rows = [{"job": name, **dict(zip(columns, ms, strict=False))} for name, ms in times.items()]
    usual = (
        f"The usual size is bpcn on {items:,} items, queried on a tenth of them (`generate`: a "
        "hundredth). `parse` reads 30 groups. "
        "Ten times that is ten times the items, the groups or layers (`parse`, `check`, "
        "`draw`), or the weights (`save`, `load`)."
    )
    yield Table("Everything else", rows, [usual])
