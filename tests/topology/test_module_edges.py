"""What a topology says of a module, held to the module that a network builds."""

import pytest
import torch
from hypothesis import find

import pcgraph
from pcgraph.strategies import topologies
from pcgraph.topology.options import PLUGINS
from pcgraph.topology.storage import weights_and_biases


class Sum(torch.nn.Module):
    def __init__(self, sources, target):
        super().__init__()

    def forward(self, a, b, unused=None):
        return a + 10 * b


@pytest.fixture(autouse=True)
def modules(monkeypatch):
    monkeypatch.setitem(PLUGINS, "module", {})
    pcgraph.register_module("sum", Sum)


@pytest.mark.parametrize(
    ("source", "target", "options"),
    [
        ([3, 5], [3, 4], "embedding"),
        ([2, 3, 5], [2, 3, 4], "pointwise, norm=batch"),
        ([5], [4], "pointwise"),
        ([3, 5], [3, 4], "attention, heads=2"),
        ([3, 5], [3, 4], "attention, causal=true"),
        ([2, 3, 4], [4], "average"),
    ],
)
def test_the_mask_and_the_size_of_a_built_in_module(source, target, options):
    topology = pcgraph.parse(f"sensory a{source}, b{target}\na -> b (connect={options})")
    net = pcgraph.Network(topology)
    item = torch.rand(1, *source, generator=torch.Generator().manual_seed(0))
    jacobian = torch.autograd.functional.jacobian(net.get_module("a", "b"), item)
    joined = jacobian.reshape(-1, item.numel()).T != 0
    mask = topology.mask().toarray()[: item.numel(), item.numel() :]
    assert mask.tolist() == joined.tolist()
    assert topology.connection_count(topology.edges[0]) == joined.sum()
    assert sum(weights_and_biases(topology)) == sum(p.numel() for p in net.parameters())


@pytest.mark.parametrize(
    ("part", "answer"),
    [
        ("b", [1, 2]),
        ("a[0]", [30, 42]),
        ("b[1]", [31, 2]),
        ("c[0]", [0, 42]),
        ("[a, b] -> c", [0, 0]),
    ],
)
def test_a_lesion_silences_one_source_of_a_module(part, answer):
    net = pcgraph.Network(pcgraph.parse("sensory a[2], c[2], b[2]\n[a, b] -> c (connect=sum)"))
    given = {"a": torch.tensor([[1.0, 2]]), "b": torch.tensor([[3.0, 4]])}
    with net.lesion(part):
        assert net.infer(given).values["c"].tolist() == [answer]


def test_a_strategy_gives_a_module_its_sources():
    found = find(topologies(modules=["sum"]), lambda t: any(e.others for e in t.edges))
    assert str(found) == "sensory x[1], y[1]\n\n[x, x] -> y (connect=sum)\n"
