"""The expected calibration error of several topologies and losses, on a data set's test items.

usage: python -m benchmarks.calibration DATA [--label NAME] [--items N] [--epochs N]
The baseline is a classifier that is always sure, whose error is one less its accuracy.
"""

import argparse
import json

import pcgraph

_LAYERS = "sensory image, label\nlayers hidden[128] * 2\nimage -> hidden -> label\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--label")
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
        metrics = pcgraph.run(topology, mode="classify", **options).metrics["classify"]
        found = {"ece": metrics["ece"], "if always sure": 1 - metrics["accuracy"]}
        print(json.dumps({"net": name} | {k: round(x, 3) for k, x in found.items()}), flush=True)


if __name__ == "__main__":
    main()
