"""The kinds of edge. Each is an operator behind `Link`."""

from pcgraph.model.predictors.conv import Conv
from pcgraph.model.predictors.dense import Dense
from pcgraph.model.predictors.identity import Identity
from pcgraph.model.predictors.link import Link
from pcgraph.model.predictors.sparse import Sparse
from pcgraph.model.predictors.tied import Tied
from pcgraph.model.predictors.torch_sparse import TorchSparse

# The ways to store a matrix.
KINDS: dict[str, type[Link]] = {
    "dense": Dense,
    "sparse": Sparse,
    "identity": Identity,
    "torch-sparse": TorchSparse,
}

__all__ = ["KINDS", "Conv", "Dense", "Link", "Tied"]
