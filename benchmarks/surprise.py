"""Train on one data set, and tell its test images from another's by their surprise.

usage: python -m benchmarks.surprise TOPOLOGY DATA OTHER [--seeds N] [--items N]
"""

import argparse
import json

import numpy as np
from sklearn.metrics import roc_auc_score

import pcgraph
from pcgraph import data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topology")
    parser.add_argument("data", nargs=2, help="each is trained on in turn")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--items", type=int, default=10_000)
    asked = parser.parse_args()
    sets = {name: data.load(name) for name in asked.data}
    for name, other in (asked.data, asked.data[::-1]):
        train, known = sets[name][0].take(slice(asked.items)), sets[name][1].fields["input"]
        x = np.concatenate([known, sets[other][1].fields["input"]])
        strange = np.arange(len(x)) >= len(known)
        distances = np.square(x - train.fields["input"].mean(axis=0)).sum(axis=(1, 2))
        scores = {"distance from the mean": distances, "brightness": x.sum(axis=(1, 2))}
        for seed in range(asked.seeds):
            groups = pcgraph.load(asked.topology).groups.values()
            topology = pcgraph.load(asked.topology, shapes=data.Encoding.fit(train, groups).shapes)
            net = pcgraph.Network(topology, seed=seed)
            pcgraph.Trainer(net).fit(train)
            scores[f"surprise, seed {seed}"] = net.surprise(x).numpy()
        areas = {key: round(roc_auc_score(strange, own), 4) for key, own in scores.items()}
        print(json.dumps({"trained on": name} | areas), flush=True)


if __name__ == "__main__":
    main()
