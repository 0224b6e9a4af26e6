"""The speed of one large float32 product. Which library is the fastest depends on the processor."""

import numpy as np
import torch

from benchmarks.sides import harness
from benchmarks.sides.harness import Figures, Job

_SIZE = 1536


def gflops(_: Job) -> Figures:
    a, b = torch.ones(2, _SIZE, _SIZE)
    libraries = {
        torch.nn.functional.linear: (a.to_mkldnn(), b.to_mkldnn()),
        torch.mm: (a, b),
        np.matmul: (a.numpy(), b.numpy()),
    }
    ms = min(harness.timed(call, [pair] * 4)["ms"] for call, pair in libraries.items())
    return {"gflops": 2 * _SIZE**3 / ms / 1e6}


if __name__ == "__main__":
    harness.serve(gflops)
