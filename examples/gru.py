"""Forecast a series with PyTorch's own GRU cell as an edge, and no backprop through time."""

import numpy as np
import torch

import pcgraph

pcgraph.register_module("gru", lambda sources, target: torch.nn.GRUCell(sources[0][0], target[0]))

NETWORK = """
    sensory series[1]
    neurons state[16] (activation=identity)
    [series, state] -> state (connect=gru, delay=1)
    state -> series
"""


def main(frames=600, **options):
    time = np.arange(frames)[:, None]
    series = pcgraph.data.Dataset({"series": np.sin(time / 3) + np.sin(time / 7.3)})
    scores = pcgraph.run(pcgraph.parse(NETWORK), data=series, **options).metrics["forecast"]
    print(f"rmse {scores['rmse']:.3f}; the baseline's {scores['baseline']['rmse']:.3f}")


if __name__ == "__main__":
    main()
