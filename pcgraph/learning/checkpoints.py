"""The state of a fit after an epoch: a saved model, and all that it takes to go on from it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import torch

from pcgraph.errors import ModelFileError
from pcgraph.learning.history import Epoch
from pcgraph.model import container

TIME_SHARE = 0.1
"""Checkpoints take at most this part of a fit's time, so quick epochs do not each get one."""

_CAUSES = {
    "topology": "another topology, or other settings in it",
    "seed": "another seed",
    "dtype": "another dtype",
    "trained_on": "other items",
    "encoding": "other items, scaling or classes",
}


@dataclass
class Checkpoint:
    weights: dict[str, torch.Tensor]
    state: dict[str, torch.Tensor]
    history: list[Epoch]


class Checkpoints:
    """The one checkpoint file of the fit that `description` describes."""

    def __init__(self, path: Path, description: Mapping[str, Any]) -> None:
        self.path = path
        self._description = description
        self._next_at = 0.0

    def due(self) -> bool:
        return perf_counter() >= self._next_at

    def write(self, checkpoint: Checkpoint) -> None:
        began = perf_counter()
        state = {container.TRAINING + name: tensor for name, tensor in checkpoint.state.items()}
        history = [asdict(epoch) for epoch in checkpoint.history]
        description = {**self._description, "history": history}
        container.write(self.path, checkpoint.weights | state, description)
        self._next_at = began + (perf_counter() - began) / TIME_SHARE

    def read(self) -> Checkpoint:
        tensors, saved = container.read(self.path)
        if "history" not in saved:
            raise ModelFileError(f"{self.path} is a finished model, not a checkpoint")
        require_same_run(self.path, saved, self._description)
        weights, state = container.weights(tensors), container.training_state(tensors)
        with container.interpreting(self.path):
            return Checkpoint(weights, state, [Epoch(**epoch) for epoch in saved["history"]])


def require_same_run(path: Path, saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """Refuse to resume from a file whose description differs from that of the run at hand."""
    if saved["format_version"] < container.FORMAT_VERSION:
        raise ModelFileError(
            f"cannot resume from {path}: an older pcgraph began this run, with other defaults. "
            "The file still opens as a model"
        )
    for key, value in wanted.items():
        found = saved.get(key)
        if key == "trained_on" and isinstance(found, dict) and value:
            found, value = found.get("fingerprint"), value["fingerprint"]  # the data may have moved
        if found != value and key != "decisions":
            cause = _CAUSES.get(key, f"{key}={found}, not {value}")
            raise ModelFileError(
                f"cannot resume from {path}: it was made with {cause}; "
                "repeat the run as it was begun"
            )
