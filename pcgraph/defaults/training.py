"""The settings of training, where neither the file nor the caller gives them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pcgraph.defaults.order import hops_to_errors, shortcuts
from pcgraph.errors import UsageError
from pcgraph.topology import Edge, Topology
from pcgraph.topology.options import checked

# Few short steps learn best. From this depth on, errors would fade below float32's resolution.
_DEEP, _STEP, _LONG_STEP = 6, 0.1, 0.3
# About what the default epochs come to on the packaged sample.
_ENOUGH_UPDATES, _ENOUGH_SAMPLES = 750, 100_000


@dataclass(frozen=True)
class TrainSettings:
    rule: str = "il"
    steps: int = 4
    step_size: float | str = "auto"
    state_momentum: float = 0.0
    solver: str = "gd"
    temperature: float = 1.0
    nudge: float = 1.0
    centred: bool = False
    start: str = "sweep"
    cue: tuple[str, ...] | None = None
    optimizer: str = "adamw"
    lr: float = 1e-3
    shortcut_lr_scale: float = 0.003
    weight_decay: float = 0.3
    eps: float = 1e-14
    momentum: float = 0.9
    schedule: str = "one_cycle"
    batch: int | str = 128
    epochs: int | None = None
    least_epochs: int = 10

    def epochs_for(self, items: int | None, batches: int) -> int:
        """Unless they were chosen, enough epochs that a small data set is learned too."""
        if self.epochs is not None:
            return self.epochs
        if items is None:
            return self.least_epochs
        updates = batches * (self.steps if self.rule == "cpc" else 1)
        enough = min(_ENOUGH_UPDATES // max(updates, 1), _ENOUGH_SAMPLES // items)
        return max(self.least_epochs, enough)

    @property
    def relaxes(self) -> bool:
        return self.rule not in ("zil", "backprop")

    @property
    def nudges(self) -> bool:
        return self.nudge != 1 or self.centred

    @property
    def first_step_size(self) -> float:
        if not isinstance(self.step_size, str):
            return self.step_size
        return _LONG_STEP if self.steps >= 2 * _DEEP else _STEP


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
    written, given = dict(topology.train), checked("train", overrides)
    if given.get("optimizer") == "sgd" != written.get("optimizer"):
        # The file chose these for another optimizer.
        written = {key: value for key, value in written.items() if key not in _PLAIN["sgd"]}
    asked = {**written, **given}
    if not isinstance(asked.get("start", ""), str):
        raise UsageError("in training, start must be sweep, zeros or random")
    for name in asked.get("cue", ()):
        topology.group(name)
    chosen = {"steps": _steps(topology, asked), **_PLAIN.get(asked.get("optimizer", ""), {})}
    return TrainSettings(**{**chosen, **asked})


def _steps(topology: Topology, asked: Mapping[str, Any]) -> int:
    """Enough for the errors that teach to reach every edge."""
    hops = hops_to_errors(topology)
    free = (edge.target for edge in topology.edges if not topology.groups[edge.target].sensory)
    depth = max((hops.get(name, 0) for name in free), default=0)
    if asked.get("solver") == "epc":
        depth = 1  # each of its steps reaches every group
    if asked.get("start", "sweep") != "sweep":
        return 10 * max(depth, 2)  # nothing is known at first, so the states need time to settle
    return max(2 * depth if depth >= _DEEP else depth, 2) + (asked.get("rule") == "cpc")


def lr_scales(topology: Topology, settings: TrainSettings) -> dict[Edge, float]:
    """Each edge's share of `lr`: its own `lr_scale`, if it has one."""
    slowed = {edge for edge in shortcuts(topology) if edge.lr_scale == 1}
    return {e: settings.shortcut_lr_scale if e in slowed else e.lr_scale for e in topology.edges}
