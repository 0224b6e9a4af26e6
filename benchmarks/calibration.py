"""The expected calibration error of several topologies and losses, on a data set's test items.

usage: python -m benchmarks.calibration DATA [--items N] [--test-items N] [--epochs N]
A fifth of the test items is for `calibrate`, and the rest is scored.
The baseline is a classifier that is always sure, whose error is one less its accuracy.
"""

import argparse
import json

import numpy as np

import pcgraph

_LAYERS = "sensory image, label\nlayers hidden[128] * 2\nimage -> hidden -> label\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--items", type=int)
    parser.add_argument("--test-items", type=int)
    parser.add_argument("--epochs", type=int)
    options = vars(parser.parse_args())
    topologies = {
        loss: pcgraph.parse(f"{_LAYERS}error forward of label (loss={loss})")
        for loss in ("squared", "cross_entropy", "bernoulli")
    }
    for name in ("bpcn", "recurrent", "generative"):
        topologies[name] = pcgraph.load(name, params={"width": 64})
    for name, topology in topologies.items():
        run = pcgraph.run(topology, mode="classify", **options)
        test = run.items.need_test()
        spare = np.arange(len(test)) % 5 == 0
        run.items.test = test.take(np.flatnonzero(~spare))
        metrics = run.answer("classify").metrics
        run.net.calibrate(test.take(np.flatnonzero(spare)))
        found = {"ece": metrics["ece"], "calibrated": run.answer("classify").metrics["ece"]}
        found["if always sure"] = 1 - metrics["accuracy"]
        print(json.dumps({"net": name} | {k: round(x, 3) for k, x in found.items()}), flush=True)


if __name__ == "__main__":
    main()
