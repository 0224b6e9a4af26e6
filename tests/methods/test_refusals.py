"""What cannot be combined is refused by its cause."""

import re

import pytest
import torch

import pcgraph
from pcgraph.topology import register_activation, register_edge
from tests.methods.oracle import data, network

GROUPS = "sensory x[8, 8], y[3]\nneurons c[4, 4, 2]\n"


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("x -> c (connect=conv)", "into 8 x 8, but 'c' is 4 x 4; give it the shape [8, 8, 2]"),
        ("x <- c (connect=conv, stride=3)", "turns 'x', 8 x 8, into 3 x 3"),
        ("x -> c (connect=conv, kernel=9, padding=0)", "into nothing"),
        ("x -> c (connect=conv, padding=3)", "padding must be less than kernel"),
        ("c -> y (connect=conv)", "joins images"),
        ("x -> c (stride=2)", "'stride' has no effect here: it needs connect=conv"),
        ("x -> c (connect=conv, stride=2, pool_size=2)", "it needs pool="),
        ("x -> c (connect=conv, stride=2, density=0.5)", "cannot be sliced or thinned"),
        ("x -> c (connect=conv, stride=2)\nprune x[0] -> c", "cannot be sliced or thinned"),
        ("recurrent c (connect=conv)", "needs self_loops=true"),
        ("x -> c (tied=true)", "there is no edge c -> x"),
        ("recurrent c (tied=true)", "has no reverse edge"),
        ("x -> c (density=0.5)\nc -> x (tied=true)", "its density must mirror"),
        ("x <-> c (tied=true)\nprune x[0] -> c", "its prunes must mirror"),
        ("x <-> c (tied=true, connect=gated)", "connect=gated has no transpose"),
        ("x -> y\nerror forward (loss=bernoulli, activation=tanh)", "takes no activation="),
        ("x -> y\nerror forward (loss=cross_entropy, precision=learned)", "cannot be learned"),
        ("sensory z[2] (range=[-1, 1])\nx -> z\nerror forward (loss=bernoulli)", "must be [0, 1]"),
        ("sensory z[1]\nx -> z\nerror forward (loss=cross_entropy)", "use loss=bernoulli"),
        ("x -> y\nerror forward (loss=logcosh)", "did you mean 'log_cosh'"),
        ("x -> y\ntrain (nudge=0)", "from -1 to 1, other than 0"),
    ],
)
def test_mistakes_in_a_file(lines, cause):
    with pytest.raises(pcgraph.TopologyError, match=re.escape(cause)):
        pcgraph.parse(GROUPS + lines)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("x <-> c -> y\ntrain (rule=backprop)", "rule backprop needs a graph with no cycle"),
        (
            "x <-> c -> y\ntrain (nudge=0.1)",
            "with nudge needs a graph with no cycle.*leave nudge out",
        ),
        ("c -> y <- x\ntrain (nudge=0.1)", "nudge needs 'c' clamped"),
        ("x -> c -> y\ntrain (nudge=0.1, cue=[x, y])", "a clamped group outside the cue"),
        ("x -> c -> y\nerror forward (precision=learned)\ntrain (nudge=0.1)", "cannot be learned"),
    ],
)
def test_training_that_makes_no_sense(lines, cause):
    net = network(GROUPS + lines)
    with pytest.raises(pcgraph.UsageError, match=cause):
        pcgraph.Trainer(net).step(data(net, names="xy"))


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("mode classify (read=c)", "'read' has no effect in the mode classify"),
        ("mode predict (noise=0.1)", "'noise' has no effect in the mode predict"),
        ("mode generate (clamp=x)", "'clamp' has no effect in the mode generate"),
        ("mode recall (samples=2)", "'samples' has no effect in the mode recall"),
        ("train (temperature=2)", "'temperature' has no effect in train without solver=langevin"),
        ("train (rule=backprop, nudge=0.1)", "'nudge' has no effect with rule=backprop"),
    ],
)
def test_idle_options_are_noted(line, note):
    assert pcgraph.parse(f"{GROUPS}x -> c -> y\n{line}").notes == (note,)


def test_lines_about_one_error_add_up_and_a_setting_keeps_the_other_options():
    text = f"{GROUPS}x -> c -> y\nerror forward (activation=tanh, precision=learned)\n"
    topology = pcgraph.parse(
        text + "error forward of c (precision=3)", params={"error.forward.precision": 2}
    )
    found = [(e.activation, e.precision, e.learned) for e in topology.errors.values()]
    assert found == [("tanh", 2, False), ("tanh", 3, False)]


def test_faulty_plug_ins():
    with pytest.raises(pcgraph.UsageError, match="activation=relu is built in"):
        register_activation("ReLU", torch.relu)
    with pytest.raises(pcgraph.UsageError, match="needs a function, not 3"):
        register_activation("three", 3)
    register_edge("same", lambda weight, activity: activity, lambda source, target: (1,))
    net = network(GROUPS + "x -> y (connect=same)", torch.float32)
    with pytest.raises(pcgraph.UsageError, match=r"'same' must give a tensor of \[3, 3\]"):
        net.infer(data(net, names="x"))
