"""pcgraph's side of the suite `frames`."""

import numpy as np
import torch

from benchmarks.sides import harness, waves
from benchmarks.sides.harness import Figures, Job
from benchmarks.sides.ours import network
from pcgraph import FrameStream, Network, Trainer


def _network(job: Job) -> Network:
    text = f"""
        sensory x[{job.size}] (range=[-1, 1])
        neurons z[{job.width}] (activation=tanh)
        z -> z (delay=1)
        z -> x
        train (solver=gd, steps={job.steps}, step_size={job.step_size})
        train (optimizer=adam, lr={job.lr}, eps=1e-8, schedule=constant)
    """
    net, (transition, readout) = network(job, text), waves.weights(job)
    net.set_weight("z", "z", transition, delay=1)
    net.set_weight("z", "x", readout)
    return net


def _frame_by_frame(job: Job, stream: FrameStream) -> Figures:
    frames = torch.from_numpy(waves.frames(job))
    answer = {}

    def step(frame: torch.Tensor) -> None:
        answer["x"] = stream.step({"x": frame}).prediction("x")

    figures = harness.timed(step, zip(frames))
    return figures | {"loss": float((answer["x"] - frames[-1]).square().mean())}


def streaming(job: Job) -> Figures:
    return _frame_by_frame(job, _network(job).stream())


def training(job: Job) -> Figures:
    return _frame_by_frame(job, Trainer(_network(job)).stream())


def fitting(job: Job) -> Figures:
    frames = np.swapaxes(waves.frames(job), 0, 1)
    epochs = Trainer(_network(job), batch="full").fit(frames, epochs=2)
    return {"ms": 1e3 * epochs[-1].seconds / job.frames}


if __name__ == "__main__":
    harness.serve(streaming, training, fitting)
