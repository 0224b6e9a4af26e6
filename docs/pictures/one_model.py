"""Draws the README's picture from a saved model: python one_model.py MODEL.safetensors"""

import sys
from pathlib import Path

import numpy as np

import pcgraph
from pcgraph.pictures import canvas
from pcgraph.pictures.images import show_images

net, test = pcgraph.Network.load(sys.argv[1]), pcgraph.data.load()[1]
images, labels = test.fields["input"][:10], test.labels[:10]
bottom = np.broadcast_to(np.arange(28)[:, None] >= 14, (28, 28)).copy()
answers = np.asarray(net.classify(images))
rows = {
    "classify: clamp the image": images / 255,
    "generate: clamp its label": net.generate(labels),
    "clamp a half and the label": np.where(bottom, images / 255, np.nan),
    "complete": net.complete(images, known=bottom, labels=labels),
}

with canvas("", 9, 3.7, rows | {"answers": answers}) as picture:
    axes = picture.subplots()
    show_images(axes, rows)
    axes.set_yticks(range(4), [row.replace(": ", "\n").replace(" and", "\nand") for row in rows])
    axes.set_xlabel("test item")
    for item, answer in enumerate(answers):
        axes.text(item + 0.42, -0.22, answer, color="#ffd54a", weight="bold", ha="right")
picture.save(Path(__file__).with_suffix(".png"))
