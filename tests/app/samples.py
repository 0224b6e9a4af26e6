"""Tiny networks and data that are learned in a fraction of a second."""

import numpy as np

import pcgraph

BIDIRECTIONAL = """
param width = 16
sensory image, label
neurons hidden[width] (activation=tanh)
bidirectional image -> hidden -> label
train (steps=4, step_size=0.1, optimizer=adamw, lr=1e-2, schedule=cosine, batch=16, epochs=6)
mode classify (solver=gd, steps=3, step_size=0.1)
mode predict (solver=gd, steps=3, step_size=0.1)
mode generate (solver=gd, steps=3, step_size=0.1)
mode recall (solver=gd, steps=3, step_size=0.1)
mode complete (solver=gd, steps=3, step_size=0.1)
mode denoise (solver=gd, steps=3, step_size=0.1, rounds=2)
"""
FEED_FORWARD = """
sensory image, label
neurons hidden[16] (activation=tanh)
image -> hidden -> label
train (steps=4, step_size=0.1, optimizer=adamw, lr=1e-2, batch=16, epochs=15)
"""
SETTLING = """
sensory image, label
neurons hidden[8] (activation=tanh)
bidirectional image -> hidden -> label
train (batch=16, epochs=2)
"""
STEPS = {"solver": "gd", "steps": 3, "step_size": 0.1}
RESTORING = {**STEPS, "precision": {"backward": 1}}  # as the modes that infer the input do
SHAPES = {"image": (6, 6), "label": (3,)}
WORDS = np.array(["cat", "dog", "eel"])


def stripes(count, seed=0):
    """Noisy 6 x 6 images of bytes, whose class is the place of a bright vertical stripe."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(count) % 3)
    images = random.integers(0, 60, (count, 6, 6))
    images += 190 * (np.arange(6) // 2 == labels[:, None])[:, None, :]
    return images.astype(np.uint8), labels


def network(text=BIDIRECTIONAL, params=None, **options):
    return pcgraph.Network(pcgraph.parse(text, params=params, shapes=SHAPES), **options)


def trained(labels_of=lambda labels: labels, **options):
    net = network(**options)
    images, labels = stripes(60)
    pcgraph.Trainer(net).fit(images, labels_of(labels))
    return net


def same_weights(first, second):
    ours, theirs = first.tensors(), second.tensors()
    return ours.keys() == theirs.keys() and all(ours[name].equal(theirs[name]) for name in ours)
