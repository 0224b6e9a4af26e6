"""The one step that gives every open option a value and a reason."""

from collections.abc import Mapping
from typing import Any

from pcgraph.data.statistics import Statistics
from pcgraph.defaults.contrastive import decide_contrastive
from pcgraph.defaults.modes import decide_modes
from pcgraph.defaults.paths import Paths, PatternOf
from pcgraph.defaults.resolution import Resolution
from pcgraph.defaults.temporal import decide_forecast, decide_temporal
from pcgraph.defaults.training import decide_optimizer, decide_relaxation, decide_settling
from pcgraph.defaults.weights import decide_initial_weights, decide_precisions
from pcgraph.topology import Topology


def resolve(
    topology: Topology,
    keywords: Mapping[str, Any] | None = None,
    *,
    fit: bool = False,
    data: Statistics | None = None,
    pattern_of: PatternOf | None = None,
) -> Topology:
    """`topology` with nothing left open. What it already says stays, unless `keywords` replace it.

    `keywords` are options of `train`. The defaults are those for a whole `fit` to `data`, or else
    those for single steps of the textbook rule. A network that has its weights already
    passes `pattern_of`, which gives an edge's connections without opening a mask file.
    """
    resolution = Resolution(topology, keywords or {})
    paths = Paths(topology, pattern_of or topology.pattern)
    decide_temporal(resolution, paths, data)
    decide_contrastive(resolution, paths, fit, data)
    decide_settling(resolution, paths, fit)
    decide_relaxation(resolution, paths, fit)
    decide_optimizer(resolution, paths, fit, data)
    if pattern_of is None:
        decide_initial_weights(resolution, paths)
    decide_precisions(resolution, paths, data)
    decide_forecast(resolution)
    decide_modes(resolution, paths)
    return resolution.result()
