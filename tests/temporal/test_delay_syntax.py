"""`delay=` in a file: which edges it makes, how they are found, and how they are printed."""

import pytest

from pcgraph import Topology, TopologyError, parse
from pcgraph.language.lesions import cuts_of
from pcgraph.topology.order import closing_edges, find_cycle, sweep_order

GROUPS = "sensory x[4, 4, 1] (before=first)\nneurons a[6], b[6], c[4, 4, 2]\n"
EVERY_KIND = """
    a -> x
    a -> b
    a -> b (delay=[1, 3])
    b -> a (delay=2, tied=true)
    a -> b (delay=2)
    residual a -> a (delay=1, scale=0.5)
    recurrent b (delay=1, density=0.5, error=memory)
    x -> c (delay=2, connect=conv)
    c -> c (delay=1, connect=conv)
    tune a -> b (delay=3, lr_scale=0.5)
"""


def test_each_delay_is_an_edge_of_its_own():
    topology = parse(GROUPS + EVERY_KIND)
    assert [topology.edge("a", "b", delay=n).lr_scale for n in (0, 1, 3)] == [None, None, 0.5]
    assert topology.edge("a", "b").delay == 0
    assert topology.edge("x", "c").delay == 2
    assert topology.lenders == {topology.edge("b", "a"): topology.edge("a", "b", delay=2)}
    assert topology.delays == {"a": [1, 2, 3], "b": [1, 2], "c": [1], "x": [2]}


def test_printing_and_graphs_keep_the_delays():
    sliced = parse(GROUPS + EVERY_KIND + "prune a[:2] -> b (delay=1)")
    assert parse(sliced.to_pct()) == sliced
    whole = parse(GROUPS + EVERY_KIND)
    assert Topology.from_networkx(whole.graph) == whole
    assert 'label="delay 3"' in whole.to_dot()


def test_a_delay_closes_no_cycle_and_joins_a_neuron_to_itself():
    topology = parse("sensory x[1]\nneurons z[1]\nx -> z (delay=1)\nz -> z (delay=1)\nz -> x")
    assert topology.connection_count(topology.edge("z", "z")) == 1
    assert find_cycle(topology) == closing_edges(topology, ["z"]) == []
    assert sweep_order(topology, []) == ["z", "x"]


def test_a_lesion_takes_one_delay():
    cuts = cuts_of(parse(GROUPS + EVERY_KIND), "a -> b (delay=3)")
    assert [edge.name for edge, _ in cuts] == ["a -> b (delay=3):forward"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a -> a (delay=-1)", "delay must be a whole number that is at least 0"),
        ("a -> b (delay=1.5)", "delay must be a whole number"),
        ("a -> b (delay=[])", "delay must be a whole number"),
        ("a -> b (delay=1000000)", "at most 100,000"),
        ("a -> b (delay=[1, 2])\na -> b (delay=2)", r"a -> b \(delay=2\) is declared twice"),
        ("a -> b (delay=[1, 2])\nprune a -> b", r"has delay=\[1, 2\]; choose one with delay="),
        ("a -> b (delay=1)\ntune a -> b (delay=2, scale=2)", "has delay=1, not delay=2"),
        ("a -> b\ntune a -> b (delay=2)", "needs an option to change"),
        ("a -> a (delay=1, self_loops=false)", "always joined to itself"),
        ("neurons d[2] (before=first)", "only a `sensory` group"),
    ],
)
def test_a_mistake_is_named_once(line, message):
    with pytest.raises(TopologyError, match=message) as caught:
        parse(GROUPS + line)
    assert str(caught.value).count("^\n") <= 1
