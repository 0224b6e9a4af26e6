"""The settings of each mode, where neither the file nor the caller gives them."""

from typing import Any

from pcgraph.defaults.order import shortcuts
from pcgraph.defaults.precision import automatic, precisions
from pcgraph.topology import Topology
from pcgraph.topology.options import checked

_DEFAULTS: dict[str, dict[str, Any]] = {
    "classify": {"steps": 100, "tolerance": 1e-3},
    "predict": {"steps": 100, "tolerance": 1e-3},
    "generate": {"steps": 200, "tolerance": 1e-4},
    "recall": {"keep": 0.5, "part": "top", "steps": 500, "tolerance": 1e-4},
    "complete": {"keep": 0.5, "part": "top", "steps": 50, "tolerance": 1e-4},
    "denoise": {"noise": 0.2, "rounds": 1, "steps": 10},
}
_INFER_THE_INPUT = ("generate", "recall", "complete", "denoise")


def mode_settings(
    topology: Topology, mode: str, *, gaps: bool = False, **overrides: Any
) -> dict[str, Any]:
    """`gaps` says that some of the input is unknown, even if the mode itself hides none."""
    written, given = topology.modes.get(mode, {}), checked("mode", overrides)
    settings = {**_DEFAULTS.get(mode, {}), **written, **given}
    asked = [written.get("precision", {}), given.get("precision", {})]
    if gaps or mode in _INFER_THE_INPUT or settings.get("keep", 1) < 1:
        # The errors that training kept small are the very ones that know what an input is like.
        small, trained = automatic(topology), precisions(topology)
        raised = [key for key in small if trained[key] < 1 and not topology.errors[key].learned]
        asked.insert(0, {f"{e}.{group}": 1.0 for group, e in raised})
        if small:
            settings = {**settings, **_for_both_ways(topology, mode), **written, **given}
    precision: dict[str, float] = {}
    for layer in asked:
        earlier = {
            k: v for k, v in precision.items() if layer.keys().isdisjoint([k, k.partition(".")[0]])
        }
        precision = {**earlier, **layer}
    return {**settings, "precision": precision} if precision else settings


def _for_both_ways(topology: Topology, mode: str) -> dict[str, Any]:
    """For a network that predicts both its input and a label."""
    if mode == "recall":  # it knows classes, not single items, so more steps find no more
        return {"steps": _DEFAULTS["complete"]["steps"]}
    if mode == "generate" and not shortcuts(topology):  # the sweep down is the typical input
        return {"steps": 0}
    return {}
