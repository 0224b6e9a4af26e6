"""Defaults for a network with a delay, which is trained on a series."""

from math import ceil, sqrt

from pcgraph.data.statistics import Statistics
from pcgraph.defaults.paths import Paths
from pcgraph.defaults.resolution import Resolution

_RELAXING = ("solver", "steps", "step_size")
_UPDATES, _MOST_LANES = 2000, 128


def decide_temporal(r: Resolution, paths: Paths, data: Statistics | None) -> None:
    topology = r.topology
    if not topology.delays:
        return
    r.decide("settle", 0, "each frame relaxes its energy, so that the latents take in what is seen")
    rule = r.decide("rule", "il", "the default")
    if rule == "il" and r.given.isdisjoint(("step_size", "state_momentum", "nudge", "centred")):
        r.decide("solver", "cg", "a frame must settle, as the next ones build on it")
    if r.train.get("solver") == "cg":
        r.decide("steps", 8 * max(paths.depth, 1), "enough for cg to settle a frame")
    elif rule not in ("zil", "backprop"):
        r.decide("steps", 20 * max(paths.depth, 1), "a frame must settle", follows="rule solver")
    for error in topology.errors.values():
        r.decide_error(error, "precision", 1.0, "the default")
    if r.train.get("optimizer", "adamw") != "sgd":
        fan_in = paths.typical_fan_in
        rate = float(f"{0.02 / sqrt(fan_in):.2g}")
        r.decide("lr", rate, f"a typical neuron has {fan_in:,.0f} inputs")
    if data is None or not data.items:
        r.decide("weight_decay", 0.0, "a stream has no end, so decay would never stop")
        return
    frames = data.items
    lanes = min(round(sqrt(frames)), _MOST_LANES)
    lanes = r.decide("batch", lanes, f"so many stretches of the {frames:,} frames run side by side")
    if r.train.get("optimizer", "adamw") in ("adamw", "muon"):
        decay = float(f"{1 / sqrt(frames):.2g}")
        r.decide("weight_decay", decay, "stronger for a shorter series")
    if "epochs" not in r.train and isinstance(lanes, int):
        epochs = max(_UPDATES // ceil(frames / lanes), r.train.get("least_epochs", 10))
        r.decide("epochs", epochs, f"enough for {_UPDATES:,} updates")


def decide_forecast(r: Resolution) -> None:
    """A past that training left partly settled must be left so by a query too."""
    train = r.train
    if not r.topology.delays or r.modes.get("forecast", {}).keys() & {*_RELAXING}:
        return
    if train["rule"] in ("zil", "backprop"):
        r.decide_mode("forecast", {"steps": 0}, "as in training, a frame is only swept")
    elif train["solver"] != "langevin" and (train["solver"] != "cg" or "steps" in r.given):
        r.decide_mode("forecast", {key: train[key] for key in _RELAXING}, "as in training")
