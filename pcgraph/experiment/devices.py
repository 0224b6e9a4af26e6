"""What `--device auto` means: a CUDA card that has passed a check, or else the CPU."""

import logging
from functools import cache

import numpy as np
import torch
from torch import Tensor

from pcgraph.language import parse
from pcgraph.network import Network
from pcgraph.trainer import Trainer

_log = logging.getLogger("pcgraph")
# A dense, a sparse and a convolutional edge, and a cycle.
_TINY = """
    sensory image[4, 4, 1], label[3]
    neurons features[2, 2, 2], pool[16] (activation=tanh)
    image -> features (connect=conv, kernel=3, pool=max)
    features -> pool -> label
    pool -> pool (density=0.2)
    train (lr=0.1, eps=1, batch=4, epochs=2)
"""
# A card may have been told to round the operands of a product to three digits.
_TOLERANCE = 0.05


def pick_device(asked: str) -> str:
    if asked != "auto":
        return asked
    return "cuda" if torch.cuda.is_available() and _passes("cuda") else "cpu"


@cache
def _passes(device: str) -> bool:
    """Whether a tiny network learns and answers there as it does on the CPU, in float64."""
    try:
        found, expected = _outcome(device, torch.float32), _outcome("cpu", torch.float64)
        if not all(
            a.dist(b) <= _TOLERANCE * b.norm() for a, b in zip(found, expected, strict=True)
        ):
            raise ArithmeticError("a test problem came out wrong")
    except Exception as problem:  # whatever it is, the CPU gives the right answers
        _log.warning("using the CPU, as the GPU fails its check: %.200r", problem)
        return False
    return True


def _outcome(device: str, dtype: torch.dtype) -> list[Tensor]:
    images, labels = np.random.default_rng(0).random((8, 4, 4, 1)), np.arange(8) % 3
    net = Network(parse(_TINY), device=device, dtype=dtype)
    before = net.tensors()
    Trainer(net).fit(images, labels)
    after = net.tensors()
    found = [after[name] - before[name] for name in after if name.startswith("weight/")]
    found += net.infer({"image": images, "label": np.eye(3)[labels]}).values.values()
    return [tensor.cpu().double() for tensor in found]
