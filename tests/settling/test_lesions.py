"""A lesion answers and learns like the same weights with those connections set to zero."""

import numpy as np
import pytest
import torch

from pcgraph import Network, Trainer
from pcgraph.errors import TopologyError
from pcgraph.plan import ops
from tests.methods import oracle as textbook
from tests.methods.oracle import EXACT, data
from tests.plan.watching import ROUNDING_RUNNERS, RUNNERS, running_on
from tests.settling.by_sweeps import PLAIN, Settling, assert_values, network
from tests.settling.shapes import SHAPES, WIDE

ALL = slice(None)
STACK = """
sensory x[2, 3], y[3]
layers h[4] * 3 (activation=tanh)
neurons one[1] (activation=tanh)
bidirectional x -> h -> y
recurrent h.1, h.2
h.1 -> one -> y
h.2 -> h.1
residual h.1 -> h.3
"""
UP = [("x", "h.1"), ("h.1", "h.2"), ("h.2", "h.3"), ("h.3", "y")]
DOWN = [(target, source, "backward") for source, target in UP]


def touching(*groups, neurons=ALL):
    def cut(edge, weight):
        if edge.source in groups:
            weight[:, neurons] = 0
        if edge.target in groups:
            weight[neurons] = 0

    return cut


def between(*edges, sources=ALL, targets=ALL, residual=False):
    def cut(edge, weight):
        if edge.residual == residual and edge.key[:3] in [(*e, "forward")[:3] for e in edges]:
            weight[targets, sources] = 0

    return cut


FORMS = {
    "x -> h.1": between(UP[0]),
    "h.1 <- x": between(UP[0]),
    "x <-> h.1": between(UP[0], DOWN[0]),
    "x -> h -> y": between(*UP),
    "h.2 -> h.1": between(("h.2", "h.1")),
    "h.2 -> h.1 (error=backward)": between(DOWN[1]),
    "bidirectional h.3 -> y": between(UP[3], DOWN[3]),
    "bidirectional h": between(*UP[1:3], *DOWN[1:3]),
    "recurrent h.1, h.2": between(("h.1", "h.1"), ("h.2", "h.2")),
    "residual h.1 -> h.3": between(("h.1", "h.3"), residual=True),
    "assembly h.1, h.2": between(*((a, b) for a in ("h.1", "h.2") for b in ("h.1", "h.2"))),
    "x[:, 0] -> h.1[1:3]": between(UP[0], sources=[0, 3], targets=slice(1, 3)),
    " one ": touching("one"),
    "h.2": touching("h.2"),
    "h": touching("h.1", "h.2", "h.3"),
    "h.3, one": touching("h.3", "one"),
    "x[1]": touching("x", neurons=slice(3, 6)),
    "h.1[-1]": touching("h.1", neurons=[3]),
    "h[::2]": touching("h.1", "h.2", "h.3", neurons=[0, 2]),
    "h.2[0], h.2[2:]": touching("h.2", neurons=[0, 2, 3]),
}


class Cut(Settling):
    """The oracle, with zeros where the `cuts` put them in each edge's `[target, source]`."""

    def __init__(self, net, *cuts):
        super().__init__(net)
        self.cuts = cuts

    def message(self, edge, x):
        kept = torch.ones(self.groups[edge.target].size, x.shape[1]).double()
        for cut in self.cuts:
            cut(edge, kept)
        if kept.all():
            return super().message(edge, x)
        # Each target neuron sees only the sources that it keeps. All activations here keep a 0.
        whole = super().message
        return torch.stack([whole(edge, x * row)[:, n] for n, row in enumerate(kept)], dim=1)


def assert_answers_like(net, oracle, **tolerance):
    values = data(net, names=["x"])
    result = net.infer(values, solver="sweep", steps=2, tolerance=1e-30)
    assert_values(result, oracle.settle(3, values, {})[0], **tolerance)


@pytest.mark.parametrize("part", FORMS)
def test_each_way_to_name_a_part(part):
    net = network(STACK)
    with net.lesion(part):
        assert_answers_like(net, Cut(net, FORMS[part]))


def test_it_answers_like_a_pruned_network():
    part = "x[:, 0] -> h.1[1:3]"
    net, pruned = network(STACK), network(f"{STACK}\nprune {part}")
    for edge in (edge for edge in net.topology.edges if not edge.residual):
        weight = net.get_weight(edge.source, edge.target, edge.error)
        pruned.set_weight(edge.source, edge.target, weight, edge.error)
    with net.lesion(part):
        assert_answers_like(net, Settling(pruned))


@pytest.mark.parametrize("shape", ["sparse", "tied", "residual", "conv", "plug-in edge"])
def test_each_kind_of_edge_in_sweeps_descent_and_learning(shape):
    net = network(SHAPES[shape])
    oracle = Cut(net, touching("a", neurons=[0]), between(("a", "b"), sources=[1], targets=[2]))
    second = "a[0, 0, 1]" if shape == "conv" else "a[1]"
    with net.lesion(second.replace("1", "0"), f"{second} -> b[2]"):
        assert_answers_like(net, oracle)
        start = data(net)
        result = net.infer({"x": start["x"]}, start=start, solver="gd", steps=1, step_size=0.1)
        assert_values(result, oracle.moved(start, {"x": True}, 0.1))
        trainer, truth = Trainer(net, **PLAIN, solver="gd", steps=2), data(net, names=["x", "y"])
        oracle.settled_il(trainer, truth)
        trainer.step(truth)
    oracle.assert_parameters_of(net)


def zeroed(text, cut, make=network, **options):
    net = make(text, **options)
    for edge in net.topology.edges:
        weight = net.get_weight(edge.source, edge.target, edge.error)
        cut(edge, weight)
        net.set_weight(edge.source, edge.target, weight, edge.error)
    return net


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "cg", "steps": 8},
        {"solver": "gd", "steps": 40},
        {"solver": "epc", "steps": 3, "step_size": 0.1},
        {"solver": "langevin", "steps": 3},
    ],
    ids=lambda settings: settings["solver"],
)
def test_each_solver(settings):
    net, expected = network(WIDE), zeroed(WIDE, touching("a", neurons=slice(9)))
    values, known = data(net, 8, names=["x"]), {"x": torch.arange(80) < 50}
    whole = net.infer(values, known=known, **settings).values["y"]
    with net.lesion("a[:9]"):
        result = net.infer(values, known=known, **settings)
    assert_values(result, expected.infer(values, known=known, **settings).values)
    assert result.values["y"].dist(whole) > 0.01


@pytest.mark.parametrize("kernels", RUNNERS)
def test_the_fast_paths_agree(kernels):
    net = network(WIDE, dtype=torch.float32, backend="sparse")
    with running_on(kernels) as ran, net.lesion("a[:9]"):
        assert_answers_like(net, Cut(net, touching("a", neurons=slice(9))), rtol=1e-4, atol=1e-4)
    assert any(node.op is ops.SPARSE_PRODUCT for node in ran)


@pytest.mark.parametrize("kernels", ROUNDING_RUNNERS)
def test_bfloat16_agrees(kernels):
    with running_on(kernels, rounded=True):
        net = network(WIDE, dtype=torch.float32, products="bfloat16")
        with net.lesion("a[:9]"):
            assert_answers_like(
                net, Cut(net, touching("a", neurons=slice(9))), rtol=0.03, atol=0.03
            )


def test_lesions_nest_and_end_even_by_an_exception():
    net, (outer, inner) = network(STACK), ("x[:, 0] -> h.1[1:3]", "h[::2]")
    with net.lesion(outer):
        with net.lesion(inner):
            assert_answers_like(net, Cut(net, FORMS[outer], FORMS[inner]))
        with pytest.raises(ZeroDivisionError), net.lesion("h"):
            _ = 1 / 0
        with pytest.raises(TopologyError), net.lesion("h", "nothing"):
            pass
        assert_answers_like(net, Cut(net, FORMS[outer]))
    assert_answers_like(net, Settling(net))


def test_the_only_edge_can_be_cut():
    net = textbook.network("sensory x[3], y[2]\nx -> y")
    with net.lesion("x -> y"):
        found = net.infer(data(net, names=["x"])).values["y"]
    torch.testing.assert_close(found, net.get_bias("y").expand(3, -1), **EXACT)


def test_a_model_saved_inside_a_lesion_is_whole(tmp_path):
    net = network(STACK)
    with net.lesion("h"):
        net.save(tmp_path / "model.safetensors")
    assert_answers_like(Network.load(tmp_path / "model.safetensors"), Settling(net))


@pytest.mark.parametrize("backend", ["dense", "sparse"])
@pytest.mark.parametrize("rule", ["il", "cpc", "backprop"])
def test_neither_decay_nor_momentum_moves_a_weight_while_it_is_cut(rule, backend):
    text = "sensory x[6], y[3]\nneurons a[5] (activation=tanh)\nx -> a -> y\nx -> y"
    net = textbook.network(text, backend=backend)
    trainer = Trainer(net, rule=rule, optimizer="adamw", lr=0.01, weight_decay=0.3, momentum=0.9)
    truth = data(net, names=["x", "y"])
    trainer.step(truth)
    before, skip = net.get_weight("x", "a"), net.get_weight("x", "y")
    with net.lesion("x[:2] -> a[1:]", "x -> y"):
        trainer.step(truth)
    cut = np.outer(np.arange(5) >= 1, np.arange(6) < 2)
    assert (net.get_weight("x", "a") == before).tolist() == cut.tolist()
    assert net.get_weight("x", "y").equal(skip)
    trainer.step(truth)
    assert (net.get_weight("x", "y") != skip).all()


def test_a_fit_inside_a_lesion_leaves_the_cut_edge_alone():
    net = network(SHAPES["recurrent"])
    before = {ends: net.get_weight(*ends) for ends in ["aa", "ab"]}
    with net.lesion("a -> a"):
        Trainer(net).fit(np.random.default_rng(0).random((12, 6)), np.arange(12) % 3, epochs=2)
    assert [net.get_weight(*ends).equal(before[ends]) for ends in before] == [True, False]


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ("onne", "cannot lesion 'onne': unknown group 'onne'; did you mean 'one'"),
        ("x -> onne", "cannot lesion 'x -> onne': unknown group 'onne'; did you mean 'one'"),
        ("x -> y", "cannot lesion 'x -> y': .*no edge"),
        ("h.1[7]", r"h.1\[7\] is out of range"),
        ("h.1 -> h.2 (error=backwards)", "backward"),
        ("x ->", "cannot lesion 'x ->'"),
        ("h.1 h.2", "cannot lesion 'h.1 h.2'"),
        ("x -> h.1\nx -> y", "one line of text"),
        ("", "one line of text"),
        (["x"], "one line of text"),
    ],
)
def test_a_mistake_is_named(part, cause):
    with pytest.raises(TopologyError, match=cause), network(STACK).lesion(part):
        pass
