"""The kinds of edge. A new one is a subclass of `Predictor`, and a line in this table."""

from pcgraph.model.predictors.conv import Conv
from pcgraph.model.predictors.dense import Dense
from pcgraph.model.predictors.identity import Identity
from pcgraph.model.predictors.matrix import Matrix
from pcgraph.model.predictors.module import Module
from pcgraph.model.predictors.normalised import Normalised
from pcgraph.model.predictors.plugin import Plugin
from pcgraph.model.predictors.predictor import Predictor
from pcgraph.model.predictors.sequences import IN_THE_PLAN
from pcgraph.model.predictors.sparse import Sparse
from pcgraph.model.predictors.tied import Tied
from pcgraph.model.predictors.torch_sparse import TorchSparse

PREDICTORS: dict[str, type[Predictor]] = {
    "dense": Dense,
    "sparse": Sparse,
    "torch-sparse": TorchSparse,
    "identity": Identity,
    "tied": Tied,
    "conv": Conv,
    "own": Plugin,
}

__all__ = ["IN_THE_PLAN", "PREDICTORS", "Matrix", "Module", "Normalised", "Predictor"]
