"""Hetero-associative recall: each of 30 images calls up the unrelated one it was stored with."""

import numpy as np

import pcgraph
from pcgraph import data

topology = pcgraph.parse("""
    sensory left[28, 28], right[28, 28]
    neurons pool[100] (activation=tanh)
    assembly left, right, pool
    error forward (precision=1)
""")
images = data.load()[0].fields["input"][:60] / 127.5 - 1
pairs = {"left": images[:30], "right": images[30:]}

net = pcgraph.Network(topology)
pcgraph.Trainer(net, rule="cpc", steps=400, optimizer="adam").step(pairs)

for shown, asked in (("left", "right"), ("right", "left")):
    answer = net.infer({shown: pairs[shown]}, steps=100).prediction(asked).numpy()
    errors = np.mean(((answer - pairs[asked]) / 2) ** 2, axis=(1, 2))
    print(f"{shown} -> {asked}: {np.sum(errors <= 0.005)} of 30 excellent, mse {errors.mean():.1e}")
