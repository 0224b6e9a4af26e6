"""A task that needs a cycle: which cells of a maze can be reached from a marked one?

Each neuron sees only its 3 x 3 neighbours, so the answer has to spread through the pool's own edge,
a cell a sweep. The same network is also trained without that edge.
"""

import sys

import numpy as np
from scipy import ndimage

import pcgraph

SIDE = 9
WITHOUT = f"""
sensory maze[{SIDE}, {SIDE}, 2], reached[{SIDE}, {SIDE}]
neurons pool[{SIDE}, {SIDE}, 16] (activation=tanh)
maze -> pool -> reached (connect=conv, kernel=3)
train (lr=0.02, weight_decay=0, batch=32)
"""
WITH = f"""{WITHOUT}
recurrent pool (connect=conv, kernel=3, self_loops=true)
train (settle=12, settle_tolerance=0.05)
"""


def mazes(count, random):
    """The open cells and the mark, and the cells that are joined to the mark."""
    opened, marks = random.random((count, SIDE, SIDE)) < 0.6, np.zeros((count, SIDE, SIDE), bool)
    marks[np.arange(count), *random.integers(SIDE, size=(2, count))] = True
    opened |= marks
    parts = np.array([ndimage.label(maze)[0] for maze in opened])
    reached = parts == parts[marks][:, None, None]
    return np.stack([opened, marks], axis=-1).astype(np.float32), reached.astype(np.float32)


def main(count=8000, epochs=4, seed=0):
    random = np.random.default_rng(seed)
    train, (maze, truth) = mazes(count, random), mazes(500, random)

    def report(name, answer):
        right = (np.asarray(answer) > 0.5) == truth
        cells, whole = right[maze[..., 0] > 0].mean(), right.all(axis=(1, 2)).mean()
        print(f"{name}: {cells:.1%} of the open cells right, {whole:.1%} of the mazes")

    report("every open cell", maze[..., 0])
    for name, text in {"without the cycle": WITHOUT, "with the cycle": WITH}.items():
        net = pcgraph.Network(pcgraph.parse(text), seed=seed)
        pcgraph.Trainer(net, epochs=epochs).fit(*train, target="numbers")
        report(name, net.predict(maze).reshape(truth.shape))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
