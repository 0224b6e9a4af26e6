"""A default query on many items."""

from functools import partial

import numpy as np

from benchmarks.sides import harness
from benchmarks.sides.everyday import _fitted, _images
from benchmarks.sides.harness import Figures, Job

_KNOWN = 0.2  # the share of the pixels, where most are unknown


def queries(job: Job) -> Figures:
    """Each query's time, and that of as many steps with no sample ever converging."""
    net, (x, classes) = _fitted(job, job.topology), _images(job, "test", job.asked)
    known = np.random.default_rng(0).random(x.shape) < _KNOWN
    asks = {
        "classify": partial(net.classify, x),
        "classify, 80% unknown": partial(net.classify, x, known=known),
        "complete": partial(net.complete, x, keep=0.5),
    }
    times = {
        name: [harness.timed(each, [()] * 2)["ms"] for each in (ask, partial(ask, tolerance=1e-30))]
        for name, ask in asks.items()
    }
    return {"ms": times, "accuracy": 100 * float(np.mean(net.classify(x).numpy() == classes))}


if __name__ == "__main__":
    harness.serve(queries)
