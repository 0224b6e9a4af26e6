"""The kinds of edge. Each is an operator behind `Link`."""

from pcgraph.engine.edges.conv import Conv
from pcgraph.engine.edges.dense import Dense
from pcgraph.engine.edges.identity import Identity
from pcgraph.engine.edges.link import Link
from pcgraph.engine.edges.sparse import Sparse
from pcgraph.engine.edges.tied import Tied
from pcgraph.engine.edges.torch_sparse import TorchSparse

# The ways to store a matrix.
KINDS: dict[str, type[Link]] = {
    "dense": Dense,
    "sparse": Sparse,
    "identity": Identity,
    "torch-sparse": TorchSparse,
}

__all__ = ["KINDS", "Conv", "Dense", "Link", "Tied"]
