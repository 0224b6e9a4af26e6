"""Weights, relaxation and learning. Nothing here knows one topology from another."""

from pcgraph.engine.circuit import Circuit
from pcgraph.engine.inference import infer
from pcgraph.engine.learner import Learner
from pcgraph.engine.result import Result

__all__ = ["Circuit", "Learner", "Result", "infer"]
