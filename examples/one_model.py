"""One network classifies, generates and completes digits, just by changing what is clamped."""

import numpy as np

import pcgraph
from pcgraph import data

train, test = data.load()  # the packaged MNIST sample
shapes = {"image": (28, 28), "label": (10,)}
net = pcgraph.Network(pcgraph.load("bpcn", params={"width": 256}, shapes=shapes))
pcgraph.Trainer(net).fit(train, epochs=10)

images, labels = test.fields["input"][:200], test.fields["label"][:200]
print(f"classify: {np.mean(np.asarray(net.classify(images)) == labels):.1%} right")

three = np.asarray(net.generate([3]))[0]
print(
    "generate:", *("".join(" .#"[min(int(5 * x), 2)] for x in row) for row in three[4:24]), sep="\n"
)

top_half = np.zeros((28, 28), bool)
top_half[:14] = True
filled = np.asarray(net.complete(images, known=top_half, labels=labels))
print(f"complete: mse {np.mean((filled - images / 255) ** 2):.4f}")
