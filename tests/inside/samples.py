"""One picture of each kind, from small made-up numbers."""

import networkx as nx
import numpy as np

from pcgraph import Epoch, Network, Topology, parse, pictures
from pcgraph.search import charts
from pcgraph.search.results import Row, Sweep
from pcgraph.search.trials import Trial
from pcgraph.topology.drawing import figure

# Text that matplotlib would take for bad mathematics, an SVG for markup, a spreadsheet for a sum.
ODD = r"=$\no^$ <&>"
RANDOM = np.random.default_rng(0)
IMAGES, TABLE = RANDOM.random((3, 8, 8)), RANDOM.random((5, 2))
CLASSES = np.array([0, 0, 1, 1, 1])


def sweep(over):
    """Three seeds a point. Their scores are `0.1 * point + 0.01 * seed`; the last point fails."""
    points = [{}]
    for key, values in over.items():
        points = [point | {key: value} for point in points for value in values]
    rows = []
    for number, point in enumerate(points):
        status = "done" if point is not points[-1] else "diverged"
        scores = [{"m.mse": 0.1 * number + 0.01 * seed} for seed in range(3)]
        trials = [Trial("", status, seed, {}, 99 - number, "", scores[seed]) for seed in range(3)]
        rows.append(Row(point, trials))
    return Sweep(over, ["m.mse"], rows)


def half(items):
    return np.where(np.arange(items.shape[1]) < items.shape[1] / 2, items, np.nan)


def named():
    """A network with a neuron of an odd name."""
    graph = nx.DiGraph([(ODD, "b")])
    return Network(Topology.from_networkx(graph, {"x": [ODD], "y": ["b"]}, sensory=["x"]))


NET = "sensory x[2, 3]\nneurons h[3]\nx -> h"
WITHOUT_FREE_TEXT = {"training", "fields", "wiring"}
SAMPLES = {
    "activity": lambda: pictures.activity({ODD: IMAGES}),
    "latents": lambda: pictures.latents(TABLE, np.array([ODD, "b"])[CLASSES]),
    "weights": lambda: pictures.weight_matrix(named(), "x", "y"),
    "fields": lambda: pictures.receptive_fields(Network(parse(NET)), "x", "h"),
    "wiring": lambda: figure(parse(NET)),
    "confusion": lambda: pictures.confusion_matrix("t", [ODD, "b"], CLASSES, CLASSES[::-1]),
    "fit": lambda: pictures.fit_to_targets("t", [ODD], TABLE[:, :1], TABLE[:, 1:]),
    "gallery": lambda: pictures.gallery("t", IMAGES, [ODD, 1, 2]),
    "images": lambda: pictures.comparison(ODD, IMAGES, IMAGES**2, half(IMAGES)),
    "table": lambda: pictures.comparison("t", TABLE, TABLE**2, half(TABLE), [ODD, "b"]),
    "training": lambda: pictures.training_curves([Epoch(1, energy=2.0, accuracy=0.5)]),
    "trace": lambda: pictures.energy_trace({ODD: [1.0, 1e-3], "_b": [2.0, 1.0]}),
    "sweep curve": lambda: charts.sweep_scores(sweep({"k": [ODD, "b", "c"]})),
    "sweep map": lambda: charts.sweep_scores(sweep({"k": [ODD, "b"], "j": [1, 2]})),
    "front": lambda: charts.sweep_front(sweep({"k": [ODD, "b", "c"]})),
}
