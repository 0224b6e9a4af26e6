"""The options of `train`: whether batches settle, how they relax, and how the weights move."""

from math import ceil, sqrt

from pcgraph.data.statistics import Statistics
from pcgraph.defaults.paths import Paths
from pcgraph.defaults.resolution import Resolution

DEEP = 6
"""From so many hops on, descent on the values lets an error fade below float32's resolution."""
_USUAL = "the default"
_RATES = {"lr": 1e-3, "weight_decay": 0.3}
_ENOUGH_UPDATES, _ENOUGH_SAMPLES = 750, 100_000


def decide_settling(r: Resolution, paths: Paths, fit: bool) -> None:
    r.decide("rule", "il", _USUAL)
    if "settle" not in r.train and (obstacle := _obstacle_to_settling(r, paths, fit)):
        r.decide(
            "settle",
            0,
            f"the energy alone is relaxed, as {obstacle}",
            follows=fit and bool(paths.closing),
        )
    if "settle" not in r.train and not paths.closing:
        r.decide("settle", 1, "there is no cycle, so one sweep settles the network")
    if "settle" not in r.train:
        hops = max(paths.sweeps_from_inputs, paths.sweeps_from_label if paths.two_way else 1)
        reason = f"twice the {hops + 1} sweeps in which a signal crosses the network and returns"
        if (least := r.train.get("least_settle", 0)) > 2 * hops + 2:
            r.decide("settle", least, "least_settle is enough for this network")
        r.decide("settle", 2 * hops + 2, reason)
    if not r.train["settle"]:
        return
    if paths.closing:
        r.decide("order", tuple(paths.order), "by distance from the input")
        r.decide("guess_weight", 0.5, "so that a loop through unknown sensory neurons contracts")
        r.decide("settle_tolerance", 0.001, _USUAL)
    if fit and any(source in paths.inputs for edge in paths.closing for source in edge.sources):
        if paths.sweeps_from_inputs > 1:
            r.decide("hide", 0.1, "a wiring that is this sparse has little to spare for the input")
        r.decide("hide", 0.6, "the input is predicted, so training asks for parts of it")


def _obstacle_to_settling(r: Resolution, paths: Paths, fit: bool) -> str | None:
    """Why the network is trained by descent on its energy alone, if it is."""
    topology, train = r.topology, r.train
    if not fit and not train.get("hide"):
        return "single steps settle only if asked to"
    textbook = {"rule": "il", "start": "sweep", "nudge": 1, "centred": False, "cue": None}
    for option in (option for option in textbook if option in train):
        if train[option] != textbook[option]:
            return f"{option} is not the usual one"
    if train.get("solver") == "langevin":
        return "solver=langevin samples the energy"
    if not (train.get("hide") or paths.leads(paths.inputs, [topology.label])):
        return "no path leads from an input to a label"
    for name, line in topology.modes.items() if paths.closing else ():
        descends = line.keys() & {"precision", "step_size", "start", "samples"}
        if line.get("solver", "cg" if descends else "sweep") != "sweep":
            return f"the mode {name} descends on the energy"
    for error in topology.errors.values():
        latent = error.group not in paths.sensory
        if error.learned or error.name == "prior":
            return f"'{error.group}' has a {'learned precision' if error.learned else 'prior'}"
        if latent and paths.error_counts[error.group] > 1 and error.precision:
            return f"the file weighs the errors of '{error.group}' itself"
    for name in (name for name in paths.order if name not in topology.predicted):
        return f"nothing predicts '{name}'"
    return None


def decide_relaxation(r: Resolution, paths: Paths, fit: bool) -> None:
    if r.train["rule"] in ("zil", "backprop"):
        return
    settles, depth = r.train["settle"], paths.depth
    if not settles:
        sources = (name for name in r.topology.groups if name not in r.topology.predicted)
        cue = dict.fromkeys([*filter(None, [r.topology.input]), *sources])
        r.decide("start", "sweep", _USUAL)
        r.decide("cue", tuple(cue), "a start that saw the label would let the network cheat")
    looped = settles and paths.closing and len(paths.order) > 1
    if looped or (settles and depth >= DEEP):
        r.decide("solver", "epc", "on the values, the label's error would fade too much on its way")
    solver = r.decide("solver", "gd", _USUAL)

    detours = paths.detours if settles > 1 else 0
    if r.train.get("start", "sweep") != "sweep":
        steps, reason = 10 * max(depth, 2), "without a sweep, the values need time to settle"
    elif any(group.has_sparse_prior for group in r.topology.groups.values()):
        steps, reason = max(50, 2 * depth), "under a sparse prior, neurons take time to fall silent"
    elif solver == "epc":
        steps, reason = (1 if settles else 2) + detours, "each step of epc reaches every group"
    elif depth >= DEEP:
        steps, reason = 2 * depth + detours, f"twice the {depth} hops to the farthest group"
    else:
        steps, reason = max(depth, 2) + detours, "a step carries an error over one edge"
    if r.train["rule"] == "cpc":
        steps, reason = steps + 1, f"{reason}, and cpc learns before its last step"
    r.decide("steps", steps, reason, follows="rule solver start")

    chosen = "step_size" in r.train
    if solver == "gd" and depth >= DEEP:
        r.decide("step_size", 0.3, "a long step, as the network is deep", follows="solver")
    if solver == "epc" and depth >= DEEP:
        r.decide("step_size", 0.001, "short, as its effect grows with depth", follows="solver")
    if (looped or r.train.get("hide")) and (not detours or paths.sweeps_from_inputs == 1):
        reason = "short, so that little of the truth leaks into the groups that predict it"
        r.decide("step_size", 0.02, reason, follows="hide")
    step_size = r.decide("step_size", 0.1, _USUAL)
    if chosen and not fit:
        r.decide("least_step_size", step_size, "a single step does exactly what was asked")
    least = float(f"{step_size * (0.01 if chosen else 1e-6):.2g}")
    r.decide("least_step_size", least, "an unstable step_size is lowered, down to this")


def decide_optimizer(r: Resolution, paths: Paths, fit: bool, data: Statistics | None) -> None:
    optimizer = r.decide("optimizer", "adamw", _USUAL)
    if optimizer == "sgd":
        plain = {"lr": 0.01, "momentum": 0.0, "weight_decay": 0.0, "schedule": "constant"}
        for option, value in plain.items():
            r.decide(option, value, "optimizer=sgd is plain descent", follows="optimizer")
    else:
        r.decide("eps", 1e-14, "gradients far from the label are tiny")
    if optimizer == "adam":
        reason = "adam adds the decay to the gradient, where adamw's 0.3 would drown it"
        r.decide("weight_decay", 0.0, reason, follows="optimizer")
    # Without a cycle all rules get the same rate, so that they can be compared.
    feed_forward = not paths.closing and paths.leads(paths.inputs, [r.topology.label])
    if fit and (r.train["settle"] or feed_forward):
        fan_in = paths.typical_fan_in
        rate = 0.04 / sqrt(fan_in * max(paths.depth / 3, 1))
        reason = f"a typical neuron has {fan_in:,.0f} inputs, and the depth is {paths.depth}"
        r.decide("lr", float(f"{rate:.2g}"), reason)
        decay = float(f"{min(0.3, 5e-4 / rate):.2g}")
        r.decide("weight_decay", decay, "lower where the weights must be large, with few inputs")
    elif fit:
        for option, value in _RATES.items():
            r.decide(option, value, "the default without settling", follows="settle rule")
    usual = _RATES | {"momentum": 0.9, "schedule": "one_cycle"}
    for option, value in (usual | {"shortcut_lr_scale": 1.0, "batch": 128}).items():
        r.decide(option, value, _USUAL)
    if fit and "epochs" not in r.train:
        _decide_epochs(r, data)


def _decide_epochs(r: Resolution, data: Statistics | None) -> None:
    slow = r.train["settle"] > 1 or r.train["rule"] == "contrastive"
    why = "cycles and contrasts take longer to learn" if slow else _USUAL
    least = r.decide("least_epochs", 20 if slow else 10, why, follows="settle rule" * slow)
    if data is None:
        return
    enough, batch = 0, r.train["batch"]
    if data.items:
        updates = ceil(data.items / batch) if isinstance(batch, int) else 1
        updates *= max(r.train["steps"], 1) if r.train["rule"] == "cpc" else 1
        enough = (3 if slow else 1) * min(_ENOUGH_UPDATES // updates, _ENOUGH_SAMPLES // data.items)
    if enough > least:
        r.decide("epochs", enough, f"{data.items:,} items need more passes", follows="batch rule")
    r.decide("epochs", least, "least_epochs is enough for this data")
