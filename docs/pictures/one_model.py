"""Draws the README's picture from a saved model: python one_model.py MODEL.safetensors"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

import pcgraph
from pcgraph import data

net, test = pcgraph.Network.load(sys.argv[1]), data.load()[1]
images, labels = test.fields["input"][:10], test.fields["label"][:10]
bottom = np.broadcast_to(np.arange(28)[:, None] >= 14, (28, 28)).copy()
rows = {
    "classify\nclamp the image": (images / 255, np.asarray(net.classify(images))),
    "generate\nclamp the label": (net.generate(np.arange(10)), None),
    "clamp a half\nand the label": (np.where(bottom, images / 255, np.nan), None),
    "complete": (net.complete(images, known=bottom, labels=labels), None),
}

figure = Figure(figsize=(9, 3.5), layout="constrained")
shades = colormaps["gray"].with_extremes(bad="#8db3e8")
for axes, (title, (pictures, answers)) in zip(figure.subplots(4, 10), rows.items(), strict=True):
    axes[0].set_ylabel(title, rotation=0, ha="right", va="center")
    for index, each in enumerate(axes):
        each.imshow(pictures[index], cmap=shades, vmin=0, vmax=1)
        each.set(xticks=[], yticks=[])
        if answers is not None:
            each.text(26, 6, answers[index], color="#ffd54a", weight="bold", ha="right")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
