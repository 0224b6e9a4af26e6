"""What priors and constraints cost: `python -m benchmarks.constraints [JOB ...]`."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import Lasso

import pcgraph
from benchmarks.bench import execute
from benchmarks.sides.harness import clock, timed
from benchmarks.table import Table

CLASSIFIER = """
sensory image[28, 28], label[10]
layers hidden[{width}] * 2 ({group})
image -> hidden -> label ({edge})
"""
CODER = """
sensory patch[144] (bias=false)
neurons code[256] (activation=identity, prior=laplace)
code -> patch (constraint=unit_norm)
error prior (precision=1)
"""
PLAIN = {"group": "bias=true", "edge": "scale=1"}
OPTIONS = {
    "none": {},
    "nonnegative=true": {"group": "nonnegative=true"},
    "excitatory=0.8": {"group": "excitatory=0.8"},
    "constraint=nonnegative": {"edge": "constraint=nonnegative"},
    "constraint=unit_norm": {"edge": "constraint=unit_norm"},
    "prior=laplace": {"group": "prior=laplace"},
    "prior=cauchy": {"group": "prior=cauchy"},
}
Rows = Iterator[dict[str, Any]]


def classifier(option: str, width: int = 256) -> str:
    return CLASSIFIER.format(width=width, **PLAIN | OPTIONS[option])


def batches() -> Rows:
    """A training step of 64 items, with the same relaxation for all. 1,280 is 10 x the weights."""
    random = np.random.default_rng(0)
    batch = {"image": random.random((64, 28, 28), "f"), "label": np.eye(10, dtype="f")[[0] * 64]}
    for option in OPTIONS:
        row: dict[str, Any] = {"option": option}
        for width in (256, 1280):
            net = pcgraph.Network(pcgraph.parse(classifier(option, width)))
            trainer = pcgraph.Trainer(net, solver="gd", steps=5, settle=0)
            step = partial(trainer.step, batch, read=())
            row[f"width {width}, ms"] = timed(step, [()] * (25_600 // width))["ms"]
        yield row


def lasso() -> Rows:
    """Random patches under random atoms, at each side's default tolerance."""
    net = pcgraph.Network(pcgraph.parse(CODER))
    atoms = net.get_weight("code", "patch").numpy()
    for count in (500, 5000):
        x = np.random.default_rng(0).standard_normal((count, 144), "f")
        ours = partial(net.infer, {"patch": x})
        ms, theirs = clock(Lasso(1 / 144, fit_intercept=False, precompute=True).fit, atoms, x.T)
        yield {
            "patches": count,
            "pcgraph, ms": timed(ours, [()] * 3)["ms"],
            "scikit-learn, ms": ms,
            "largest difference": float(abs(ours().values["code"].numpy() - theirs.coef_).max()),
        }


def runs(data: str) -> Rows:
    """One epoch by `pcgraph run`, with the default settings."""
    with tempfile.TemporaryDirectory() as folder:
        for option in (option for option in OPTIONS if "prior" not in option):
            (path := Path(folder) / "net.pct").write_text(classifier(option))
            row: dict[str, Any] = {"option": option}
            for items in (6000, 60000):
                words = [path, "--data", data, "--out", Path(folder) / f"{option}{items}"]
                words += f"--items {items} --epochs 1 --json".split()
                seconds, printed = execute(sys.executable, "-m", "pcgraph", "run", *words)
                row[f"{items} items, s"] = seconds
            yield row | {"accuracy": 100 * json.loads(printed)["classify"]["accuracy"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", choices=("batches", "lasso", "runs"))
    parser.add_argument("--data", default="fashion-mnist", help="or a folder with its files")
    options = parser.parse_args()
    for job, rows in {batches: batches(), lasso: lasso(), runs: runs(options.data)}.items():
        if job.__name__ in options.jobs or not options.jobs:
            print(Table(job.__doc__ or "", list(rows)))


if __name__ == "__main__":
    main()
