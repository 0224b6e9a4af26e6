"""The frames and first weights that both sides of the suite `frames` start from."""

import numpy as np

from benchmarks.sides.harness import Job


def frames(job: Job) -> np.ndarray:
    """`[frame, sequence, size]` in -1 to 1: a wave that travels along the neurons."""
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (job.batch, 1))
    angles = np.arange(job.frames)[:, None, None] * 0.3 + phases + np.arange(job.size) * 0.5
    return np.sin(angles, dtype=np.float32)


def weights(job: Job) -> tuple[np.ndarray, np.ndarray]:
    """Of `z -> z (delay=1)` and of `z -> x`, as `[target, source]`."""
    random = np.random.default_rng(1)
    transition, readout = (
        random.standard_normal((size, job.width), np.float32) * 0.5 / max(size, job.width) ** 0.5
        for size in (job.width, job.size)
    )
    return transition, readout
