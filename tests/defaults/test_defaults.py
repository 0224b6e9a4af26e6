import re

import networkx as nx
import pytest
import torch

from pcgraph import Network, Topology, Trainer, UsageError, defaults, parse
from pcgraph.topology.order import shortcuts

HEAD = "sensory image[784], label[10]\n"


def resolved(text):
    return defaults.resolve(parse(HEAD + text))


def precisions(topology):
    return {key: error.precision for key, error in topology.errors.items()}


def chain(depth, arrows="", more=""):
    return resolved(f"layers h[8] * {depth}\n{arrows} image -> h -> label\n{more}")


def assembly(more=""):
    return resolved(f"neurons pool[8]\nassembly image, label, pool\n{more}")


def mended(build, line):
    """The advice on a topology with `line`, and on the same with the advised line in its place."""
    [advice] = defaults.advice(build(line))
    return advice, defaults.advice(build(re.search("`(.*)`", advice)[1]))


@pytest.mark.parametrize("rule", ["il", "cpc"])
@pytest.mark.parametrize("arrows", ["", "bidirectional"])
@pytest.mark.parametrize("depth", [1, 2, 3, 5, 12])
def test_a_bare_file_needs_no_advice(depth, arrows, rule):
    assert defaults.advice(chain(depth, arrows, f"train (rule={rule})")) == []


def test_too_few_steps_are_named_with_the_line_to_write():
    advice, after = mended(lambda line: chain(5, more=line), "train (steps=3)")
    assert "image -> h.1 cannot learn" in advice
    assert "`train (steps=5)`" in advice
    assert after == []


def test_a_skip_shortens_the_way():
    assert defaults.advice(chain(3, more="h.1 -> label\ntrain (steps=2)")) == []


@pytest.mark.parametrize(
    ("build", "line"),
    [
        (lambda line: chain(2, "bidirectional", line), "error backward (precision=1)"),
        (assembly, "error forward of image (precision=1)"),
    ],
)
def test_a_drowned_label_is_named_with_the_line_to_write(build, line):
    advice, after = mended(build, line)
    assert "the 784 errors of 'image' drown the 10 of 'label'" in advice
    assert after == []


def test_auto_is_small_only_where_both_ends_are_predicted():
    assert set(precisions(chain(2)).values()) == {1}
    small = {key for key, value in precisions(chain(2, "bidirectional")).items() if value < 1}
    assert small == {("image", "backward"), ("h.1", "backward"), ("h.2", "backward")}


def test_modes_that_infer_the_input_raise_the_small_precisions_unless_told_otherwise():
    topology = chain(2, "bidirectional", "mode recall (precision.backward=0.5)")

    def backward(mode, **keywords):
        asked = defaults.mode_settings(topology, mode, **keywords).get("precision", {})
        trained = precisions(topology)
        return [asked.get(f"backward.{g}", trained[g, "backward"]) for g in ("image", "h.1")]

    assert max(backward("classify")) < 1
    assert backward("classify", keep=0.2) == backward("classify", missing=True) == [1, 1]
    assert backward("complete", precision={"backward.h": 3}) == [1, 3]
    assert backward("recall") == [0.5, 0.5]
    with pytest.raises(UsageError, match="unknown error of 'label'"):
        backward("recall", precision={"backward.label": 1})


def test_shortcuts_are_the_edges_that_the_sweep_leaves_out():
    def pairs(topology):
        return {(edge.source, edge.target) for edge in shortcuts(topology)}

    assert pairs(assembly()) == {("label", "pool"), ("pool", "pool"), ("label", "label")}
    assert pairs(chain(2, more="recurrent h.2")) == {("h.2", "h.2")}
    assert pairs(chain(2, "bidirectional")) == set()


def test_sgd_is_plain_where_the_file_says_nothing():
    written = defaults.unresolved(assembly("train (weight_decay=0.5)"))
    train = defaults.resolve(written, {"optimizer": "sgd"}).train
    assert (train["momentum"], train["weight_decay"], train["schedule"]) == (0, 0.5, "constant")


@pytest.mark.parametrize("option", ["steps=12", "step_size=0.07", "lr=0.5", "weight_decay=0"])
def test_one_option_leaves_the_others_as_they_were(option):
    usual, train = assembly().train, assembly(f"train ({option})").train
    changed = {key for key in usual if usual[key] != train[key]} - {"least_step_size"}
    assert changed == {option.partition("=")[0]}


def test_only_shortcut_lr_scale_slows_a_shortcut_and_its_own_lr_scale_wins():
    random = torch.Generator().manual_seed(0)
    given = {"x": torch.rand(4, 3, generator=random), "y": torch.rand(4, 2, generator=random)}

    def update(options="", **settings):
        text = "sensory x[3], y[2]\nneurons h[4] (activation=tanh)\nx -> h -> y\nrecurrent h"
        net = Network(parse(text + options), dtype=torch.float64)
        before = net.get_weight("h", "h")
        Trainer(net, optimizer="sgd", **settings).step(given)
        return net.get_weight("h", "h") - before

    assert update().any()
    torch.testing.assert_close(update(shortcut_lr_scale=0.25), update() / 4)
    torch.testing.assert_close(update(" (lr_scale=1)", shortcut_lr_scale=0.25), update())


def test_an_item_with_gaps_is_classified_with_raised_precisions_whatever_its_batch():
    net = Network(parse("sensory x[6], y[3]\nneurons h[5]\nbidirectional x -> h -> y"))
    x = torch.rand(4, 6, generator=torch.Generator().manual_seed(0))
    known = torch.arange(6) < torch.tensor([[6], [3], [6], [2]])

    def inferred(**settings):
        return net.infer(
            {"x": x}, known={"x": known}, steps=100, tolerance=1e-3, **settings
        ).prediction("y")

    expected = inferred().where(known.all(1, keepdim=True), inferred(precision={"backward": 1}))
    for batch in (1, 4):
        torch.testing.assert_close(net.predict(x, known=known, batch=batch), expected)


def test_the_sweeps_follow_the_hops_within_a_group_and_least_settle_only_raises_them():
    def settle(neurons, more=""):
        wiring = nx.path_graph(neurons, nx.DiGraph)
        wiring.add_edge(neurons - 2, 1)
        groups = {"x": [0], "y": [neurons - 1]}
        text = Topology.from_networkx(wiring, groups, sensory=["x", "y"]).to_pct()
        return defaults.resolve(parse(f"{text}\n{more}"), fit=True).train["settle"]

    # The label is one sweep away for each latent neuron on the path.
    assert [settle(5), settle(8)] == [2 * 3 + 2, 2 * 6 + 2]
    assert [settle(5, f"train (least_settle={least})") for least in (3, 11)] == [8, 11]
