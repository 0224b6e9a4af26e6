"""A task that needs a cycle: how strong is a scent at each cell of a maze, as it spreads from one?

usage: python scent.py [SEED]
An edge joins only neighbouring cells, so without the pool's own edge an answer rests on the cells
within two steps. With it, the scent can travel a cell further in each sweep.
"""

import sys

import numpy as np
from scipy import ndimage

import pcgraph

SIDE, FADE = 9, 0.85
WITHOUT = f"""
sensory maze[{SIDE}, {SIDE}, 2], scent[{SIDE}, {SIDE}]
neurons pool[{SIDE}, {SIDE}, 16] (activation=leaky_relu)
maze -> pool -> scent (connect=conv, kernel=3)
train (batch=32, lr=3e-3, step_size=0.01)
"""
WITH = f"""{WITHOUT}
recurrent pool (connect=conv, kernel=3, self_loops=true)
train (settle=10, settle_tolerance=0.1)  # the scent takes many sweeps to come to rest
"""


def mazes(count, random):
    """The open cells and the source, and `FADE` to the power of each cell's distance from it."""
    source = np.zeros((count, SIDE, SIDE), bool)
    source[np.arange(count), *random.integers(SIDE, size=(2, count))] = True
    opened, scent = source | (random.random(source.shape) < 0.7), source.astype(np.float32)
    neighbours = ndimage.generate_binary_structure(2, 1)[None]
    for _ in range(4 * SIDE):
        scent = np.maximum(
            scent, opened * ndimage.maximum_filter(scent, footprint=neighbours) * FADE
        )
    return np.stack([opened, source], axis=-1).astype(np.float32), scent


def main(seed=0, epochs=20):
    random = np.random.default_rng(seed)
    train, (maze, truth) = mazes(4000, random), mazes(500, random)

    def report(name, answer):
        print(f"{name}: {1 - np.mean((answer - truth) ** 2) / truth.var():.1%} of the variance")

    report("the mean of the open cells", maze[..., 0] * train[1][train[0][..., 0] > 0].mean())
    for name, text in {"without the cycle": WITHOUT, "with the cycle": WITH}.items():
        net = pcgraph.Network(pcgraph.parse(text), seed=seed)
        pcgraph.Trainer(net, epochs=epochs).fit(*train, target="numbers")
        report(name, net.predict(maze).numpy().reshape(truth.shape))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
