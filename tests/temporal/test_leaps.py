"""A fit that takes many frames in one call ends just as one that takes each by itself."""

import numpy as np
import pandas as pd
import pytest
import torch

from pcgraph import Callback, DivergenceError, Network, Trainer, parse
from pcgraph.data import as_series
from pcgraph.learning.learner import Learner
from tests.plan.watching import needs_native, threads

pytestmark = needs_native
TEXT = """
    sensory x[3] (before=first)
    neurons z[5] (activation=tanh)
    x -> z (delay=[1, 7])
    z -> z (delay=[1, 3])
    z -> x
"""
WAVES = np.sin(np.arange(900).reshape(-1, 3) * 0.4)
HOLED = np.where(np.arange(900).reshape(-1, 3) % 97 == 50, np.nan, WAVES)


class Each(Callback):
    calls = 0

    def on_batch(self, trainer, epoch):
        self.calls += 1
        assert trainer.updates == self.calls


@pytest.fixture
def leaps(monkeypatch):
    """The frames offered to each leap, and those that it took."""
    taken, learn = [], Learner._learn_many

    def counted(learner, clamps, inputs, *others):
        taken.append((len(inputs["value", "x"]), learn(learner, clamps, inputs, *others)))
        return taken[-1][1]

    monkeypatch.setattr(Learner, "_learn_many", counted)
    return taken


def fit(data, *callbacks, text=TEXT, trace=False, **settings):
    trainer = Trainer(net := Network(parse(text)), epochs=2, **settings)
    history = trainer.fit(data, callbacks=callbacks, trace=trace)
    figures = [(e.energy, e.accuracy, e.items, e.trace) for e in history]
    return net.tensors() | trainer.state(), figures


def assert_same(data, **settings):
    (found, figures), (expected, plain) = fit(data, **settings), fit(data, Each(), **settings)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert figures == plain


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (WAVES, {"batch": 1, "solver": "gd", "trace": True}),
        ([HOLED[:170], HOLED[170:]], {"batch": 2, "rule": "backprop"}),
        (WAVES[:30] * np.linspace(0.5, 1, 40)[:, None, None], {"batch": "full", "solver": "gd"}),
    ],
)
def test_the_same_weights_and_figures(data, settings, leaps):
    with threads(2):
        assert_same(data, **settings)
    assert sum(done for _, done in leaps) > 50


def test_the_accuracy_of_a_label(leaps):
    table = pd.DataFrame({"time": range(300), "x": WAVES[:, 0], "label": WAVES[:, 1] > 0})
    text = "sensory x[1], label[2]\nx -> label (delay=[1, 2])"
    assert_same(as_series(table.astype({"label": str}), label="label"), text=text, batch=1)
    assert leaps[0] == (299, 299)


def test_a_rejected_frame_is_taken_again_with_shorter_steps(leaps, caplog):
    assert_same(WAVES, batch=1, solver="gd", step_size=0.9, lr=0.05)
    assert any(0 < done < offered for offered, done in leaps)
    assert caplog.messages[: len(caplog.messages) // 2] * 2 == caplog.messages


def test_a_divergence_is_named_as_it_is_without_leaps(leaps):
    problems = []
    for callbacks in ((), [Each()]):
        with pytest.raises(DivergenceError) as caught:
            fit(WAVES, *callbacks, batch=1, rule="backprop", optimizer="sgd", lr=30)
        problems.append(str(caught.value))
    assert problems[0] == problems[1]
    assert 0 < leaps[0][1] < leaps[0][0]


def test_what_needs_python_for_each_frame_gets_it(leaps):
    assert_same(WAVES[:20], batch=1, solver="langevin", steps=2)
    assert leaps == [(19, 0), (19, 0)]
