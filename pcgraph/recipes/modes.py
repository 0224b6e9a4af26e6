"""The settings of each mode, where neither the file nor the caller gives them."""

from typing import Any

from pcgraph.topology import Topology
from pcgraph.topology.options import checked

_DEFAULTS: dict[str, dict[str, Any]] = {
    "classify": {"steps": 100, "tolerance": 1e-3},
    "predict": {"steps": 100, "tolerance": 1e-3},
    "generate": {},
    "recall": {"keep": 0.5, "part": "top"},
    "complete": {"keep": 0.5, "part": "top", "steps": 100, "tolerance": 1e-3},
    "denoise": {"noise": 0.2, "rounds": 1, "steps": 50},
}


def mode_settings(topology: Topology, mode: str, **overrides: Any) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for layer in (
        _DEFAULTS.get(mode, {}),
        topology.modes.get(mode, {}),
        checked("mode", overrides),
    ):
        precision = {**settings.get("precision", {}), **layer.get("precision", {})}
        settings.update(layer)
        if precision:
            settings["precision"] = precision
    return settings
