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
    assert all(group.size <= 6 for group in topology.groups.values())


@given(topologies(features=[], min_hidden=2, min_size=3))
def test_without_features_edges_are_plain(topology):
    assert len(topology.groups) >= 4
    for edge in topology.edges:
        sizes = topology.groups[edge.source].size, topology.groups[edge.target].size
        assert topology.connection_count(edge) == sizes[0] * sizes[1] >= 9


@pytest.mark.parametrize(
    ("marked", "lines"),
    [
        (lambda edge: edge.error == "backward", "bidirectional x -> y"),
        (lambda edge: edge.residual, "x -> y\nresidual x -> y"),
        (lambda edge: edge.density < 1, "x -> y (density=0.5)"),
    ],
)
def test_examples_shrink_to_the_shortest_file(marked, lines):
    found = find(topologies(), lambda topology: any(map(marked, topology.edges)))
    assert found.to_pct() == f"sensory x[1], y[1]\n\n{lines}\n"


def test_features_must_agree():
    with pytest.raises(UsageError, match="cannot go with 'acyclic'"):
        topologies(features=["acyclic", "recurrent"])
