"""What it costs to look inside a network: `python -m benchmarks.inside [SCALE ...]`.

The usual size is a bidirectional net of 784-256-256-10 on 500 items. Ten times that is ten times
the items or, for the pictures of weights, the width.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import pcgraph
from benchmarks.bench import execute
from benchmarks.sides.harness import timed
from benchmarks.table import Table
from pcgraph import pictures

TEXT = "sensory image, label\nneurons a[{}], b[256]\nbidirectional image -> a -> b -> label"
RECORDS = {"nothing": False, "one group": "b", "everything": True}


def model(width: int, path: Path) -> pcgraph.Network:
    net = pcgraph.run(pcgraph.parse(TEXT.format(width)), items=100, test_items=10, epochs=1).net
    net.save(path)
    return net


def measure(scale: int, folder: Path) -> dict[str, float]:
    items = pcgraph.data.load()[0].take(slice(500 * scale))
    x, y = items.fields["input"], items.labels
    np.savez(data := folder / "items.npz", x=x[:, ::-1], y=y)  # flipped, so none was trained on
    net, wide = model(256, folder / "net.safetensors"), model(256 * scale, folder / "w.safetensors")
    relax = partial(net.infer, {"image": x / 255}, solver="gd", steps=20)
    result = relax(record=True)
    calls = {f"20 steps, recording {name}": partial(relax, record=r) for name, r in RECORDS.items()}
    calls |= {
        "20 steps, and `errors`": lambda: relax().errors,
        "`activity`": lambda: pictures.activity(result.recording).rendered(),
        "`latents`": lambda: pictures.latents(result.values["b"], y).rendered(),
        "`weight_matrix`": lambda: pictures.weight_matrix(wide, "image", "a").rendered(),
        "`receptive_fields`": lambda: pictures.receptive_fields(wide, "image", "a").rendered(),
    }
    figures = {f"{name}, ms": timed(call, [()] * 2)["ms"] for name, call in calls.items()}
    for name, paths in {"one group": relax(record="b"), "everything": result}.items():
        size = sum(path.untyped_storage().nbytes() for path in paths.recording.values())
        figures[f"the recording of {name}, MB"] = size / 1e6
    for what in ("activity", "latents", "weights", "fields"):
        of_items = what in ("activity", "latents")
        words = [folder / f"{'net' if of_items else 'w'}.safetensors", what, "-o", folder / "a.png"]
        words += ["--data", data] * of_items
        seconds, _ = execute(sys.executable, "-m", "pcgraph", "draw", *words)
        figures[f"`pcgraph draw MODEL {what}`, s"] = seconds
    return figures


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for scale in map(int, sys.argv[1:] or (1, 10)):
            rows = [{"job": job, "cost": x} for job, x in measure(scale, Path(folder)).items()]
            print(Table(f"Looking inside, at {scale} times the usual size", rows))


if __name__ == "__main__":
    main()
