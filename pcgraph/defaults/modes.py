"""The options of each mode, and how a caller's keywords combine with them."""

import logging
from typing import Any

from pcgraph.defaults.paths import Paths
from pcgraph.defaults.resolution import Resolution
from pcgraph.modes import MODES, mode_names, mode_of, obstacle
from pcgraph.modes.query import TASK_KEYS
from pcgraph.topology import Topology
from pcgraph.topology.options import checked, is_own_mode
from pcgraph.topology.order import shortcuts

_log = logging.getLogger("pcgraph")
_SWEEP_TOLERANCE = 1e-3


def _sweeping(settle: int) -> dict[str, Any]:
    return {"solver": "sweep", "steps": 2 * settle, "tolerance": _SWEEP_TOLERANCE}


def decide_modes(r: Resolution, paths: Paths) -> None:
    topology, settle = r.topology, r.train["settle"]
    for name in mode_names(topology):
        mode, line = mode_of(topology, name), topology.modes.get(name, {})
        if obstacle(topology, name, None):
            continue
        # Sweeps follow the edges, so they answer only what a path leads to.
        own = is_own_mode(name, line)
        answered = not own or (settle > 1 and paths.leads(line["clamp"], line["read"]))
        if line.get("samples", 1) > 1:
            r.decide_mode(name, {"solver": "langevin"}, "samples differ only under noise")
        elif settle and answered and line.get("solver", "sweep") == "sweep":
            # Where a signal takes many hops, a small change may be its front, so that goes on.
            if r.train.get("hide") and paths.sweeps_from_inputs == 1:
                r.decide_mode(name, {"tolerance": 0.01}, "beyond it, the guesses only creep")
            r.decide_mode(name, _sweeping(settle), "as in training, with twice the sweeps")
        elif r.train["rule"] == "contrastive":
            if "try_classes" in mode.options and topology.label not in topology.predicted:
                tried = {"try_classes": True, "steps": 30}
                r.decide_mode(name, tried, "the class of least energy is what training taught")
        elif paths.two_way and name == "generate" and not shortcuts(topology):
            r.decide_mode(name, {"steps": 0}, "the way down gives a class's typical input")
        elif paths.two_way and name == "recall":
            steps = {"steps": MODES["complete"].defaults["steps"]}
            r.decide_mode(name, steps, "it learns classes, not items, so more steps do not help")
        r.decide_mode(name, {"solver": "cg", **mode.defaults}, "the default")


def infer_settings(topology: Topology, keywords: dict[str, Any]) -> dict[str, Any]:
    """A network with cycles that was trained by settling is relaxed in the same way."""
    settle, asked = topology.train["settle"], {k: v for k, v in keywords.items() if v is not None}
    if settle > 1 and "step_size" not in asked and asked.get("solver", "sweep") == "sweep":
        return _sweeping(settle) | asked
    return keywords


def stream_settings(topology: Topology) -> dict[str, Any]:
    """A stream relaxes each frame as a forecast does."""
    line = topology.modes.get("forecast", {})
    return {option: value for option, value in line.items() if option not in TASK_KEYS}


def mode_settings(
    topology: Topology, name: str, *, missing: bool = False, **keywords: Any
) -> dict[str, Any]:
    """The mode's line under the keywords. `missing` says that the input has missing values."""
    mode, given = mode_of(topology, name), checked("mode", keywords)
    line = topology.modes.get(name)
    if line is None:  # the model was saved before there was such a mode
        line = {"solver": "cg", **mode.defaults, **infer_settings(topology, {})}
    decided = {
        each.option for each in topology.decisions if each.kind == "mode" and name in each.owners
    }
    chosen = {option: value for option, value in line.items() if option not in decided} | given
    settings = mode.adjust({**line, **given}, chosen)
    if "step_size" in given and settings["solver"] == "sweep":
        _log.warning("step_size has no effect, as this network answers by solver=sweep")
    precision: dict[tuple[str, str], float] = {}
    if missing or mode.infers_input or settings.get("keep", 1) < 1:
        errors = topology.errors.items()
        precision = {key: e.query_precision for key, e in errors if e.query_precision}
    for layer in (line.get("precision", {}), given.get("precision", {})):
        for key in sorted(layer, key=lambda key: "." in key):  # the narrower one wins
            precision |= dict.fromkeys(topology.errors_named(key), layer[key])
    named = {f"{error}.{group}": value for (group, error), value in precision.items()}
    return {**settings, "precision": named} if named else settings
