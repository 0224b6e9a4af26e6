"""The speed of one large float32 product. Which library is the fastest depends on the processor."""

import numpy as np
import torch

from benchmarks.sides import harness
from benchmarks.sides.harness import Figures, Job

_SIZE, _SIZE_ON_GPU = 1536, 8192


def set_precision(job: Job) -> None:
    precision = "tf32" if job.tf32 else "ieee"
    torch.backends.cuda.matmul.fp32_precision = precision
    torch.backends.cudnn.conv.fp32_precision = precision


def gflops(job: Job) -> Figures:
    set_precision(job)
    size = _SIZE if job.device == "cpu" else _SIZE_ON_GPU
    a, b = torch.ones(2, size, size, device=job.device)
    libraries = {lambda a, b: (a @ b)[0, 0].item(): (a, b)}  # reading a number waits for a GPU
    if job.device == "cpu":
        libraries[torch.nn.functional.linear] = a.to_mkldnn(), b.to_mkldnn()
        libraries[np.matmul] = a.numpy(), b.numpy()
    ms = min(harness.timed(call, [pair] * 4)["ms"] for call, pair in libraries.items())
    return {"gflops": 2 * size**3 / ms / 1e6}


if __name__ == "__main__":
    harness.serve(gflops)
