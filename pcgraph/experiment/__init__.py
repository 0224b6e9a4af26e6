"""A whole run, from a topology or a saved model to metrics, with or without files."""

from pcgraph.experiment.folder import RunFolder
from pcgraph.experiment.options import RunOptions
from pcgraph.experiment.runner import Run, run

__all__ = ["Run", "RunFolder", "RunOptions", "run"]
