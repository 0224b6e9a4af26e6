"""The .pct language: text in, a checked Topology out."""

from pcgraph.language.formatting import format_source
from pcgraph.language.loading import load, locate, parse, read_source, shipped

__all__ = ["format_source", "load", "locate", "parse", "read_source", "shipped"]
