"""All policy: what pcgraph decides where a file is silent, and what it warns of. Needs no torch."""

from pcgraph.defaults.advice import advice
from pcgraph.defaults.modes import infer_settings, mode_settings, stream_settings
from pcgraph.defaults.resolution import inherited, unresolved
from pcgraph.defaults.resolve import resolve

__all__ = [
    "advice",
    "infer_settings",
    "inherited",
    "mode_settings",
    "resolve",
    "stream_settings",
    "unresolved",
]
