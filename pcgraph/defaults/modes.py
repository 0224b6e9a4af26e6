"""A mode's settings: its defaults, fitted to the topology, under the file's and the caller's."""

from typing import Any

from pcgraph.defaults.order import shortcuts
from pcgraph.defaults.precision import automatic, precisions
from pcgraph.modes import MODES, mode_of
from pcgraph.topology import Topology
from pcgraph.topology.options import checked


def mode_settings(
    topology: Topology, name: str, *, gaps: bool = False, **overrides: Any
) -> dict[str, Any]:
    """`gaps` says that the input has missing values, even if the mode itself hides none."""
    mode = mode_of(topology, name)
    written, given = topology.modes.get(name, {}), checked("mode", overrides)
    settings = {**mode.defaults, **written, **given}
    layers = [written.get("precision", {}), given.get("precision", {})]
    if gaps or mode.infers_input or settings.get("keep", 1) < 1:
        # Training gives the errors that predict the input a small precision, or they would drown
        # the label's error. Inferring the input depends on those errors, so here they get 1.
        small, trained = automatic(topology), precisions(topology)
        raised = [key for key in small if trained[key] < 1 and not topology.errors[key].learned]
        layers.insert(0, {f"{error}.{group}": 1.0 for group, error in raised})
        if small:
            settings = {**settings, **_for_both_ways(topology, name), **written, **given}
    precision: dict[str, float] = {}
    for layer in layers:  # a later precision for an error replaces earlier ones for its groups
        earlier = {
            k: v for k, v in precision.items() if layer.keys().isdisjoint([k, k.partition(".")[0]])
        }
        precision = {**earlier, **layer}
    return mode.adjust({**settings, "precision": precision} if precision else settings)


def _for_both_ways(topology: Topology, name: str) -> dict[str, Any]:
    """The defaults that differ for a network that predicts both its input and a label."""
    if name == "recall":  # it has learned classes, not single items, so more steps do not help
        return {"steps": MODES["complete"].defaults["steps"]}
    if name == "generate" and not shortcuts(topology):  # one sweep gives the class's typical input
        return {"steps": 0}
    return {}
