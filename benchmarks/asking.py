"""What codes, surprise, imputing and probabilities cost: `python -m benchmarks.asking [SCALE ...]`.

The usual size is 1,000 images, or a table of 1,000 rows and 10 columns with a tenth missing.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pcgraph
from benchmarks.bench import execute
from benchmarks.sides.harness import timed
from benchmarks.table import Table
from pcgraph.sklearn import PCClassifier, PCRegressor


def measure(scale: int, folder: Path) -> dict[str, float]:
    images, others = pcgraph.data.load()
    images, random = images.take(slice(1000 * scale)), np.random.default_rng(0)
    np.savez(folder / "images.npz", x=images.fields["input"], y=images.labels)
    numbers = random.normal(size=(1000 * scale, 3)) @ random.normal(size=(3, 10))
    y = numbers[:, 0] > 0
    frame = pd.DataFrame(numbers.round(3), columns=[*"abcdefghij"]).assign(
        a=np.where(y, "up", "down")
    )
    frame = frame.mask(random.random(frame.shape) < 0.1)
    frame.to_csv(folder / "table.csv", index=False)

    def command(model: Path | str, mode: str, *more: object) -> float:
        words = [model, "--mode", mode, *more, "--out", folder / mode]
        return execute(sys.executable, "-m", "pcgraph", "run", *words)[0]

    figures = {}
    for name, params, tasks in [
        ("bpcn", {"width": 256}, {"encode": "encode", "probabilities": "classify"}),
        ("factors", {}, {"surprise": "surprise"}),
    ]:
        np.savez(own := folder / "others.npz", x=others.fields["input"], y=others.labels)
        net = pcgraph.run(name, data=own, params=params, epochs=3, test_items=10).net
        net.save(model := folder / f"{name}.safetensors")
        for task, mode in tasks.items():
            figures[f"net.{task}, ms"] = timed(getattr(net, task), [(images,)] * 2)["ms"]
            figures[f"--mode {mode}, s"] = command(
                model, mode, "--test-data", folder / "images.npz"
            )
    figures["--mode impute, with training, s"] = command(
        "table", "impute", "--data", folder / "table.csv"
    )
    net = pcgraph.Network.load(folder / "impute/model.safetensors")
    figures["net.impute, ms"] = timed(net.impute, [(frame,)] * 2)["ms"]
    for kind, target in {PCClassifier: y, PCRegressor: numbers[:, 0]}.items():
        estimator = kind("pcn", {"width": 32})
        fit = partial(estimator.fit, numbers[:, 1:], target)
        figures[f"{kind.__name__}.fit, ms"] = timed(fit, [()] * 2)["ms"]
        figures[f"{kind.__name__}.predict, ms"] = timed(estimator.predict, [(numbers[:, 1:],)] * 2)[
            "ms"
        ]
    return figures


def main() -> None:
    for scale in map(int, sys.argv[1:] or (1, 10)):
        with tempfile.TemporaryDirectory() as folder:
            rows = [{"job": job, "cost": x} for job, x in measure(scale, Path(folder)).items()]
        print(Table(f"Asking, at {scale} times the usual size", rows))


if __name__ == "__main__":
    main()
