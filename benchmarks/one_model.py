"""One saved model answers every query. Prints a JSON object for each thing that is measured.

usage: python -m benchmarks.one_model TOPOLOGY DATA [--seed N] [--model FILE] [--controls]
"""

import argparse
import json
from pathlib import Path
from time import perf_counter

import numpy as np

import pcgraph
from benchmarks.likeness import cosines_with_backprop
from pcgraph import data
from pcgraph.topology.order import closing_edges

_LESIONED_ITEMS = 2000


def masks(shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """What is known. Training draws cuts like the first, and nothing like the second."""
    rows, columns = (np.indices(shape)[axis] / shape[axis] for axis in (0, 1))
    inner = (rows >= 0.25) & (rows < 0.75) & (columns >= 0.25) & (columns < 0.75)
    return {"bottom half": rows >= 0.5, "border": ~inner}


def scores(net: pcgraph.Network, train: data.Dataset, test: data.Dataset, **settings) -> dict:
    x, y, classes = test.fields["input"], test.labels, np.unique(train.labels)
    found = {}
    for name, part in {"accuracy": {}, "80% unknown": {"keep": 0.2, "part": "random"}}.items():
        found[name] = np.mean(np.asarray(net.classify(x, **part, **settings)) == y)
    for name, known in masks(x.shape[1:]).items():
        found[name] = np.mean((net.complete(x, known, y, **settings).numpy() - x / 255) ** 2)
    means = [train.fields["input"][train.labels == each].mean(axis=0) / 255 for each in classes]
    found["generate"] = np.mean((net.generate(classes, **settings).numpy() - means) ** 2) ** 0.5
    return found


def baselines(train: data.Dataset, test: data.Dataset) -> dict:
    """The class mean, and ridge regression on the known pixels and the label, for each mask."""
    classes, found = np.unique(train.labels), {}
    for name, known in masks(train.fields["input"].shape[1:]).items():
        (x, y), (test_x, test_y) = (
            (
                np.hstack([part.fields["input"][:, known] / 255, part.labels[:, None] == classes]),
                part.fields["input"][:, ~known] / 255,
            )
            for part in (train, test)
        )
        cut, labels, share = len(x) * 5 // 6, slice(-len(classes), None), 1 - known.mean()
        best = min(
            (0.1, 1, 10, 30, 100), key=lambda p: _ridge(x[:cut], y[:cut], p, x[cut:], y[cut:])
        )
        found[f"{name}, ridge"] = share * _ridge(x, y, best, test_x, test_y)
        found[f"{name}, class mean"] = share * _ridge(x[:, labels], y, 0, test_x[:, labels], test_y)
    return found


def _ridge(x, y, penalty, test_x, test_y) -> float:
    weights = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y)
    return np.mean(((test_x @ weights).clip(0, 1) - test_y) ** 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topology")
    parser.add_argument("data", help="a name or a folder of images")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--items", type=int, help="train on only the first so many")
    parser.add_argument("--model", type=Path, help="opened if it exists, else trained and saved")
    parser.add_argument("--controls", action="store_true", help="lesions, cosines and baselines")
    asked = parser.parse_args()
    train, test = data.load(asked.data)
    train = train.take(slice(asked.items))

    def report(what: str, found: dict) -> None:
        print(json.dumps({"what": what} | {k: round(float(v), 5) for k, v in found.items()}))

    if asked.model and asked.model.exists():
        net = pcgraph.Network.load(asked.model)
    else:
        shapes = {"image": train.fields["input"].shape[1:], "label": (len({*train.labels}),)}
        net = pcgraph.Network(pcgraph.load(asked.topology, shapes=shapes), seed=asked.seed)
        began = perf_counter()
        pcgraph.Trainer(net).fit(train)
        report("training", {"seconds": perf_counter() - began})
        if asked.model:
            net.save(asked.model)
    report("defaults", scores(net, train, test))
    steps = 10 * net.topology.modes["complete"]["steps"]
    report("ten times the steps", scores(net, train, test, steps=steps))
    if not asked.controls:
        return

    report("baselines", baselines(train, test))
    test = test.take(slice(_LESIONED_ITEMS))
    report("whole", scores(net, train, test))
    report("no relaxation", scores(net, train, test, steps=0))
    topology = net.topology
    closing = closing_edges(topology, topology.train["order"])
    names = [  # all but those of the pass from the image to the label
        f"{edge.source} -> {edge.target}"
        for edge in topology.edges
        if edge.target == topology.input or (edge in closing and edge.source != topology.input)
    ]
    for cut in (names, *([name] for name in names)):
        with net.lesion(*cut):
            report(f"without {', '.join(cut)}", scores(net, train, test))
    for hide in (0, net.topology.train["hide"]):
        report(f"cosine with backprop, hide={hide}", cosines_with_backprop(net, train, hide))


if __name__ == "__main__":
    main()
