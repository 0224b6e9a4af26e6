"""Edges that are modules, edges of several sources, and norm= and dropout=."""

import networkx
import pytest

import pcgraph
from pcgraph import Builder, Topology, TopologyError, parse
from pcgraph.topology import order, storage
from pcgraph.topology.options import PLUGINS

GROUPS = "sensory x[6], y[2]\nneurons a[4], b[3], c[5]\n"
TEXT = "sensory tokens[8, 11], next[11]\nneurons e[8, 6], f[8, 4], g[4]\n"
GATED = GROUPS + "x -> a -> b\n[a, b] -> c (connect=gate)\nc -> y\n"


def never_called(sources, target, **options):
    raise AssertionError("only a network builds a module")


def strict(sources, target, size, *, kernel=3):
    raise AssertionError("only a network builds a module")


@pytest.fixture(autouse=True)
def modules(monkeypatch):
    monkeypatch.setitem(PLUGINS, "module", {})
    pcgraph.register_module("gate", never_called)
    pcgraph.register_module("strict", strict)


def test_an_edge_of_several_sources_is_another_edge():
    topology = parse(GATED + "a -> c\n[b, a] -> c (connect=gate)")
    into = [edge for edge in topology.edges if edge.target == "c"]
    assert {edge.name for edge in into} == {
        "a -> c:forward",
        "[a, b] -> c:forward",
        "[b, a] -> c:forward",
    }
    assert len({edge.key for edge in into}) == 3
    edge = topology.edge(["a", "b"], "c")
    assert (edge.source, edge.others, edge.is_module, edge.where) == ("a", ("b",), True, "line 4")
    assert not topology.edge("a", "c").is_module
    assert parse(GATED).edge("b", "c") == edge


def test_the_builder_takes_a_list_of_sources():
    builder = Builder().sensory("x", 6).sensory("y", 2)
    builder.neurons("a", 4).neurons("b", 3).neurons("c", 5).connect("x", "a", "b")
    assert builder.connect(["a", "b"], "c", connect="gate").connect("c", "y").build() == parse(
        GATED
    )


def test_options_reach_the_module_with_their_types_by_every_route():
    written = 'kernel=2.0, radius=[1, 2.0, up], on=true, text="a b", n=size(a), transpose=up'
    topology = parse(GATED + f"tune [a, b] -> c ({written}, dropout=0.5, norm=layer)")
    expected = "(('kernel', 2.0), ('n', 4), ('on', True), ('radius', (1, 2.0, 'up')), "
    expected += "('text', 'a b'), ('transpose', 'up'))"
    graphml = networkx.parse_graphml(topology.to_graphml())
    for copy in (parse(topology.to_pct()), *map(Topology.from_networkx, (topology.graph, graphml))):
        edge = copy.edge("b", "c")
        assert copy.edges == topology.edges
        assert (repr(edge.options), edge.kernel, edge.dropout, edge.norm) == (
            expected,
            3,
            0.5,
            "layer",
        )


def test_graph_logic_sees_every_source():
    topology = parse(GROUPS + "x -> a\n[x, c] -> b (connect=gate)\nb -> c -> y\nprune x -> a")
    assert order.find_cycle(topology) == ["b", "c", "b"]
    closing = order.closing_edges(topology, order.settling_order(topology))
    assert [edge.ends for edge in closing] == ["[x, c] -> b"]
    spans = topology.spans
    assert topology.mask().toarray()[spans["c"]][:, spans["b"]].all()
    assert '"c" -> "b" [label="gate"' in topology.to_dot()
    assert not parse(GATED.replace("b[3], c[5]", "b[3] (activation=tanh), c[5]")).notes
    assert order.sweep_order(parse(GATED), ["b"]) == ["b", "c", "y"]
    assert len(parse(GATED + "prune [a, b] -> c").edges) == 3


@pytest.mark.parametrize(
    ("edge", "weights", "fans"),
    [
        ("tokens -> e (connect=embedding)", 11 * 6 + 8 * 6, (11, 6)),
        ("e -> f (connect=pointwise)", 6 * 4, (6, 4)),
        ("e -> f (connect=attention, heads=2, causal=true)", 3 * 6 * 4 + 4 * 4, (6, 4)),
        ("f -> g (connect=average)", 0, (8, 1)),
    ],
)
def test_a_built_in_module_is_counted_without_being_built(edge, weights, fans):
    topology = parse(TEXT + edge)
    ((only, choice),) = storage.storage(topology).items()
    assert (choice.kind, choice.parameters, topology.fans(only)) == ("module", weights, fans)
    assert parse(topology.to_pct()) == topology


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT + "e -> g (connect=pointwise)", "but 'e' is [8, 6] and 'g' is [4]"),
        (TEXT + "next -> e (connect=embedding)", "[positions, vocabulary] to [positions, width]"),
        (TEXT + "e -> g (connect=average)", "maps [..., n] to [n], but 'e' is [8, 6]"),
        (TEXT + "e -> f (connect=attention, heads=3)", "heads=3 must divide the target's width, 4"),
        (TEXT + "e -> f (connect=attention, head=2)", "did you mean 'heads'?"),
        (TEXT + "e -> f (connect=attention, causal=1)", "causal must be true or false"),
        (TEXT + "e -> f (heads=2)", "it needs connect=attention"),
        (TEXT + "[e, f] -> g (connect=attention)", "connect=attention takes one source"),
        (GROUPS + "[a, b] -> c", "connect=dense takes one source"),
        (GROUPS + "residual [a, b] -> c", "a residual edge takes one source"),
        (GROUPS + "[a, b] <-> c (connect=gate)", "an edge has one target"),
        (GROUPS + "[a[:2], b] -> c (connect=gate)", "a list takes no slice"),
        (GROUPS + "[a, c] -> c (connect=gate)", "it needs self_loops=true"),
        (GROUPS + "[a, b] -> c (connect=own, size=2)", 'pcgraph.register_module("own", '),
        (GROUPS + "a -> c (connect=strict, size=1, kernal=2)", "did you mean 'kernel'?"),
        (GROUPS + "a -> c (connect=strict)", "connect=strict needs size="),
        (GROUPS + "a -> c (connect=gate, density=0.5)", "cannot be sliced or thinned"),
        (GROUPS + "a <-> c (connect=gate)\ntune a -> c (tied=true)", "has no transpose"),
        (GROUPS + "residual a -> c[:4] (norm=batch)", "a residual edge has no weights"),
        (GROUPS + "a -> c (dropout=1)", "at least 0 and below 1"),
        (GATED + "prune b -> c", "did you mean [a, b] -> c?"),
    ],
)
def test_a_mistake_is_reported_once_with_its_line(text, cause):
    with pytest.raises(TopologyError) as raised:
        parse(text)
    first, *rest = str(raised.value).splitlines()
    assert first.startswith(f"<text>:{len(text.splitlines())}:")
    assert cause in first
    assert len(rest) == 2


def test_a_tied_edge_has_its_own_norm_and_dropout():
    topology = parse(GROUPS + "a -> b (norm=batch)\nb -> a (tied=true, dropout=0.1)")
    assert topology.lenders == {topology.edge("b", "a"): topology.edge("a", "b")}
    assert parse(topology.to_pct()) == topology


@pytest.mark.parametrize(
    ("name", "factory", "cause"),
    [("attention", strict, "is built in"), ("own", lambda: 0, "takes .sources, target.")],
)
def test_a_bad_module_is_refused_as_it_is_registered(name, factory, cause):
    with pytest.raises(pcgraph.UsageError, match=cause):
        pcgraph.register_module(name, factory)


def test_a_near_miss_is_noted_where_the_module_takes_any_option():
    (note,) = parse(GATED + "tune [a, b] -> c (dropuot=0.1, rank=2)").notes
    assert note == "'dropuot' goes to the module gate as it is; did you mean 'dropout'?"


def test_a_param_can_switch_a_norm_off():
    text = f"param kind = batch\n{GROUPS}a -> b (norm=kind)"
    assert parse(text, params={"kind": "none"}) == parse(GROUPS + "a -> b") != parse(text)
    assert parse(text + "\ntune a -> b (norm=none)") == parse(GROUPS + "a -> b")


def test_a_plug_in_edge_may_have_the_name_of_a_built_in_module(monkeypatch):
    monkeypatch.setitem(PLUGINS, "connect", {})
    pcgraph.register_edge("average", lambda w, x: x.mean(1, True) * w, lambda a, b: b)
    net = pcgraph.Network(parse("sensory x[2], y[3]\nx -> y (connect=average)"))
    net.set_weight("x", "y", [1, 2, 3])
    assert net.infer({"x": [[1, 3]]}).values["y"].tolist() == [[2, 4, 6]]
    assert net.topology.connection_count(net.topology.edges[0]) == 2 * 3
