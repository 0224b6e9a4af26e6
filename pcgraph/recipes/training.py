"""The settings of training, where neither the file nor the caller gives them."""

from dataclasses import dataclass
from typing import Any

from pcgraph.errors import UsageError
from pcgraph.recipes.order import shortcuts
from pcgraph.topology import Edge, Topology
from pcgraph.topology.options import checked


@dataclass(frozen=True)
class TrainSettings:
    rule: str = "il"
    steps: int = 4
    step_size: float | str = "auto"
    state_momentum: float = 0.0
    start: str = "sweep"
    cue: tuple[str, ...] | None = None
    optimizer: str = "adamw"
    lr: float = 1e-3
    shortcut_lr_scale: float = 0.01
    weight_decay: float = 0.1
    eps: float = 1e-14
    momentum: float = 0.9
    schedule: str = "one_cycle"
    batch: int | str = 128
    epochs: int = 10

    @property
    def first_step_size(self) -> float:
        return 0.1 if isinstance(self.step_size, str) else self.step_size


_PLAIN: dict[str, dict[str, Any]] = {
    "sgd": {
        "lr": 0.01,
        "momentum": 0.0,
        "weight_decay": 0.0,
        "schedule": "constant",
        "shortcut_lr_scale": 1.0,
    },
    "adam": {"weight_decay": 0.0, "shortcut_lr_scale": 1.0},
}


def train_settings(topology: Topology, **overrides: Any) -> TrainSettings:
    asked = {**topology.train, **checked("train", overrides)}
    if not isinstance(asked.get("start", ""), str):
        raise UsageError("in training, start must be sweep, zeros or random")
    for name in asked.get("cue", ()):
        topology.group(name)
    return TrainSettings(**{**_PLAIN.get(asked.get("optimizer", ""), {}), **asked})


def lr_scales(topology: Topology, settings: TrainSettings) -> dict[Edge, float]:
    """Each edge's share of `lr`: its own `lr_scale`, if it has one."""
    slowed = {edge for edge in shortcuts(topology) if edge.lr_scale == 1}
    return {e: settings.shortcut_lr_scale if e in slowed else e.lr_scale for e in topology.edges}
