import networkx as nx
import pytest
from hypothesis import find, given

from pcgraph.errors import UsageError
from pcgraph.strategies import topologies


@given(topologies(features=["acyclic", "residual", "sparse", "sliced"], x=(2, 3), max_hidden=3))
def test_bounds_hold(topology):
    assert nx.is_directed_acyclic_graph(topology.graph)
    assert nx.has_path(topology.graph, "x", "y")
    assert topology.groups["x"].shape == (2, 3)
    assert len(topology.groups) <= 5


def test_examples_shrink_to_a_short_file():
    found = find(topologies(), lambda t: any(edge.error == "backward" for edge in t.edges))
    assert len(found.edges) <= 3
    assert {group.size for group in found.groups.values()} == {1}


def test_features_must_agree():
    with pytest.raises(UsageError, match="cannot go with 'acyclic'"):
        topologies(features=["acyclic", "recurrent"])
