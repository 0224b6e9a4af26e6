"""How well networks with a delay predict: `python -m benchmarks.sequences tracking digits`.

usage: python -m benchmarks.sequences tracking noise digits recall
`noise` scores `temporal` on white noise, which nothing can predict.
`--series FILE` scores `temporal` on a table with one column of values.
"""

import argparse

import numpy as np
import pandas as pd

import pcgraph
from benchmarks.table import Table

Scores = dict[str, float]
TRACKER = """
    sensory x[3] (range=[-1, 1])
    neurons z[6] (activation=identity)
    z -> z (delay=1)
    x -> z (delay=[1, 2])
    z -> x
    train (weight_decay=0, epochs=500)
"""
VIDEO = """
    sensory image[28, 28, 1]
    neurons z[28, 28, 8] (activation=relu)
    image -> z (delay=[1, 2], connect=conv)
    z -> image (connect=conv)
    image -> image (delay=[1, 2], connect=conv)
    train (batch=16, epochs=3, lr=0.01, solver=gd, steps=2)
"""
MEMORY = """
    sensory image[28, 28]
    neurons z[512] (activation=relu)
    image -> z (delay=[1, 2])
    z -> z (delay=1)
    z -> image
    train (batch=full, epochs=120, lr=1e-3, weight_decay=0, steps=3)
"""
_EXCELLENT = 0.005  # a mean squared error, as in the mode recall


def rmse(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(a - b))))


def fitted(text: str, data: np.ndarray, seed: int) -> pcgraph.Network:
    net = pcgraph.Network(pcgraph.parse(text), seed=seed)
    pcgraph.Trainer(net).fit(data)
    return net


def one_ahead(net: pcgraph.Network, frames: np.ndarray) -> np.ndarray:
    """For `[sequence, frame, ...]`: each frame but the first, from those before it."""
    stream, guesses = net.stream(), []
    for frame in np.swapaxes(frames, 0, 1)[:-1]:
        stream.observe(frame)
        guesses.append(stream.forecast(1).numpy())
    return np.concatenate(guesses, axis=1).reshape(frames[:, 1:].shape)


def tracking(seed: int) -> Scores:
    """Position, velocity and acceleration, seen through a random matrix. All noise is N(0, 1)."""
    random, step = np.random.default_rng(seed), 1e-3
    motion = np.array([[1, step, step**2 / 2], [0, 1, step], [0, 0, 1]])
    view = random.standard_normal((3, 3))
    state, mean, covariance, seen, kalman = np.zeros(3), np.zeros(3), np.zeros((3, 3)), [], []
    for _ in range(1000):
        state = motion @ state + random.standard_normal(3)
        seen.append(view @ state + random.standard_normal(3))
        mean, covariance = motion @ mean, motion @ covariance @ motion.T + np.eye(3)
        kalman.append(view @ mean)
        gain = covariance @ view.T @ np.linalg.inv(view @ covariance @ view.T + np.eye(3))
        mean, covariance = (
            mean + gain @ (seen[-1] - view @ mean),
            covariance - gain @ view @ covariance,
        )
    x = np.array(seen)
    errors = {
        "pcgraph": one_ahead(fitted(TRACKER, x[:800], seed), x[None])[0],
        "Kalman filter": np.array(kalman),
        "repeating": x[:-1],
    }
    return {name: rmse(guess[-200:], x[-200:]) for name, guess in errors.items()}


def noise(seed: int) -> Scores:
    x = np.random.default_rng(seed).standard_normal(3650)
    scores = pcgraph.run("temporal", data=pcgraph.data.as_series(x), seed=seed).metrics["forecast"]
    return {"pcgraph": scores["rmse"], "deviation": float(x[-scores["frames"] :].std())}


def moving(images: np.ndarray, seed: int, length: int = 10) -> np.ndarray:
    """Each digit drifts by a pixel a frame in one of eight directions, and wraps around."""
    ways = np.array([(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1) if a or b])
    chosen = np.random.default_rng(seed).choice(ways, len(images))
    frames = [
        [np.roll(image, way * time, (0, 1)) for time in range(length)]
        for image, way in zip(images, chosen, strict=True)
    ]
    return np.array(frames, np.float32) / 255


def digits(seed: int) -> Scores:
    """The mean squared error on unseen digits, from the third frame on: two show the direction."""
    train, test = (part.fields["input"] for part in pcgraph.data.load())
    net = fitted(VIDEO, moving(train[:300], seed), seed)
    unseen = moving(test[:100], seed + 1000)
    guesses = {"pcgraph": one_ahead(net, unseen)[:, 1:], "repeating": unseen[:, 1:-1]}
    return {name: rmse(guess, unseen[:, 2:]) ** 2 for name, guess in guesses.items()}


def recall(seed: int) -> Scores:
    """The share of excellent frames, when 20 stored sequences run on from their first frames."""
    stored = moving(pcgraph.data.load()[0].fields["input"][:20], seed)
    net = fitted(MEMORY, stored, seed)
    guesses = {"pcgraph": net.forecast(stored[:, :1], 9).numpy(), "repeating": stored[:, :1]}
    errors = {name: np.square(x - stored[:, 1:]).mean(axis=(2, 3)) for name, x in guesses.items()}
    return {name: float(np.mean(error < _EXCELLENT)) for name, error in errors.items()}


def series(path: str, seed: int) -> Scores:
    """The RMSE one frame ahead, on the last fifth. Ridge regression sees the last 30 frames."""
    scores = pcgraph.run("temporal", data=path, seed=seed).metrics["forecast"]
    row = {"pcgraph": scores["rmse"], "repeating": scores["baseline"]["rmse"]}
    x = pcgraph.data.as_series(path).values[:, 0]
    missing = np.isnan(x)
    x = pd.Series(x).ffill().bfill().to_numpy()
    cut = len(x) - scores["frames"] - 30
    if cut > 30:
        windows = np.lib.stride_tricks.sliding_window_view(x - x[:cut].mean(), 31)
        past, following = windows[:cut, :-1], windows[:cut, -1]
        weights = np.linalg.solve(past.T @ past + np.eye(30), past.T @ following)
        scored = windows[cut:][~missing[cut + 30 :]]
        row["ridge"] = rmse(scored[:, :-1] @ weights, scored[:, -1])
    return row


def main() -> None:
    tasks = {task.__name__: task for task in (tracking, noise, digits, recall)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(tasks))
    parser.add_argument("--series", nargs="+", default=(), metavar="FILE")
    parser.add_argument("--seeds", nargs="+", type=int, default=(0, 1, 2))
    options = parser.parse_args()
    for name in set(options.tasks) - tasks.keys():
        parser.error(f"unknown task '{name}'; choose from {', '.join(tasks)}")
    for name in (*options.tasks, *options.series):
        table = Table(name)
        for seed in options.seeds:
            row = tasks[name](seed) if name in tasks else series(name, seed)
            table.rows.append({"seed": seed} | {key: f"{x:.4g}" for key, x in row.items()})
        print(table, flush=True)


if __name__ == "__main__":
    main()
