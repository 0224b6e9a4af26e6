"""Models of format 1 left their defaults open. This writes in the values that they had then.

Nothing here may change: it keeps those models' energies and answers as they were.
"""

from dataclasses import replace
from typing import Any

from pcgraph.defaults.paths import Paths
from pcgraph.defaults.resolve import resolve
from pcgraph.topology import Decision, Error, Topology
from pcgraph.topology.order import shortcuts

_MODES: dict[str, dict[str, Any]] = {
    "classify": {"steps": 100, "tolerance": 1e-3},
    "predict": {"steps": 100, "tolerance": 1e-3},
    "generate": {"steps": 200, "tolerance": 1e-4},
    "recall": {"keep": 0.5, "part": "top", "steps": 500, "tolerance": 1e-4},
    "complete": {"keep": 0.5, "part": "top", "steps": 50, "tolerance": 1e-4},
    "denoise": {"noise": 0.2, "rounds": 1, "steps": 10},
}


def migrated(topology: Topology) -> Topology:
    paths = Paths(topology, topology.pattern)
    train: dict[str, Any] = {"settle": 0}
    if topology.train.get("optimizer", "adamw") == "adamw":
        train["shortcut_lr_scale"] = 0.003
    # A caller's `samples` may replace these, as it did then.
    unwritten = [
        key for key in ("solver", "steps") if key not in topology.modes.get("generate", ())
    ]
    pinned = replace(
        topology,
        errors={key: _error(error, paths) for key, error in topology.errors.items()},
        train=train | dict(topology.train),
        modes={name: _mode(name, paths) for name in (*topology.modes, *_MODES)},
        decisions=tuple(Decision("mode", ("generate",), each, "the default") for each in unwritten),
    )
    return resolve(pinned, pattern_of=topology.pattern)  # the rest concerns only further training


def _error(error: Error, paths: Paths) -> Error:
    topology = paths.topology
    if error.loss == "cross_entropy" and len(topology.groups[error.group].known_shape) > 1:
        error = replace(error, loss="flat_cross_entropy")
    small = paths.two_way and (error.group == topology.input or error.name == "backward")
    automatic = 1.0
    if small:
        depth = max((hops for g, hops in paths.hops.items() if g not in paths.sensory), default=0)
        further = min(max(min(paths.hops.get(error.group, 0), depth) - 2, 0), 3)
        base = 2e-4 if error.group == topology.input else 5e-5
        automatic = float(f"{base * 0.05**further:.2g}")
    precision = error.precision or automatic
    # Other predicted inputs get one too, or `resolve` would raise their precision.
    in_queries = (
        max(precision, 1.0) if small else precision if error.group in paths.inputs else None
    )
    return replace(
        error, precision=precision, query_precision=None if error.learned else in_queries
    )


def _mode(name: str, paths: Paths) -> dict[str, Any]:
    written, line = paths.topology.modes.get(name, {}), {"solver": "cg", **_MODES.get(name, {})}
    if paths.two_way and name == "recall":
        line["steps"] = 50
    if paths.two_way and name == "generate" and not shortcuts(paths.topology):
        line["steps"] = 0
    if name == "generate" and written.get("samples", 1) > 1:
        line["solver"] = "langevin"
    return line | dict(written)
