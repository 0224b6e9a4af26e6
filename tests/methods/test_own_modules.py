"""Modules as people write them: each works, or is refused with its line and the cause."""

import copy
import re
import runpy
from pathlib import Path

import pytest
import torch
from torch import nn

from pcgraph import Network, TopologyError, Trainer, parse, register_module
from pcgraph.topology.options import PLUGINS

X = torch.rand(5, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
Y = X.flip(0)


class Own(nn.Module):
    """A linear layer, and then a function of the module and of that layer's result."""

    def __init__(self, then, saved=True, **parts):
        super().__init__()
        self.layer, self.then = nn.Linear(4, 4), then
        for name, part in parts.items():
            if isinstance(part, nn.Module | nn.Parameter):
                setattr(self, name, part)
            else:
                self.register_buffer(name, part, persistent=saved)

    def forward(self, x):
        return self.then(self, self.layer(x))


@pytest.fixture(autouse=True)
def modules(monkeypatch):
    monkeypatch.setitem(PLUGINS, "module", {})


def network(make, edges="x -> y (connect=own)"):
    register_module("own", lambda sources, target: make())
    return Network(parse(f"sensory x[4], y[4] (bias=false)\n{edges}"), dtype=torch.float64)


def rotated(own, x):
    return torch.view_as_real(torch.view_as_complex(x.view(-1, 2, 2)) * own.turn).flatten(1)


WORKING = {
    "transposed": lambda: Own(lambda m, x: x @ m.w, w=nn.Parameter(torch.rand(4, 4).T)),
    "expanded": lambda: Own(lambda m, x: x * m.b, b=torch.rand(1).expand(4)),
    "indices": lambda: Own(lambda m, x: x[:, m.order], order=torch.randperm(4)),
    "complex": lambda: Own(rotated, turn=torch.polar(torch.ones(2), torch.rand(2))),
    "sparse": lambda: Own(lambda m, x: x @ m.a, False, a=torch.rand(4, 4).to_sparse()),
    "sparse gradient": lambda: Own(
        lambda m, x: x + m.table(x.argmax(1)), table=nn.Embedding(4, 4, sparse=True)
    ),
    "squeezed": lambda: Own(lambda m, x: x.squeeze()),
    "batch norm": lambda: Own(lambda m, x: m.norm(x), norm=nn.BatchNorm1d(4)),
}


@pytest.mark.parametrize("make", WORKING.values(), ids=WORKING)
def test_a_module_learns_and_is_saved_as_in_plain_torch(make, tmp_path):
    net = network(make)
    plain = copy.deepcopy(net.get_module("x", "y")).requires_grad_()
    trainer, sgd = Trainer(net, optimizer="sgd", lr=0.1), torch.optim.SGD(plain.parameters(), 0.1)
    for rows in (slice(4), slice(4, None)):  # a single item has no variance
        trainer.step({"x": X[rows], "y": Y[rows]})
        sgd.zero_grad()
        error = Y[rows] - plain.train(len(X[rows]) > 1)(X[rows])
        (error.square().sum(1).mean() / 2).backward()
        sgd.step()
    net.save(tmp_path / "model")
    answer = Network.load(tmp_path / "model").infer({"x": X}).values["y"]
    torch.testing.assert_close(answer, plain.eval()(X).detach())


def test_no_conversion_loses_a_part_of_a_tensor():
    turn = torch.polar(*X[:2, :2])
    net = network(lambda: Own(rotated, turn=turn.clone()))
    assert net.get_module("x", "y").turn.equal(turn)
    assert net.to(torch.float32).get_module("x", "y").turn.equal(turn.to(torch.complex64))


def test_edges_that_are_given_one_module_share_its_weights():
    shared = nn.Linear(4, 4).double()
    plain, net = copy.deepcopy(shared), network(lambda: shared, "x <-> y (connect=own)")
    Trainer(net, optimizer="sgd", lr=0.1, settle=0).step({"x": X, "y": Y})
    precision = {name: net.get_precision(name) for name in "xy"}
    energy = precision["y"] * (Y - plain(X)).square() + precision["x"] * (X - plain(Y)).square()
    (slope,) = torch.autograd.grad(energy.sum(1).mean() / 2, plain.weight)
    torch.testing.assert_close(shared.weight.data, plain.weight.data - 0.1 * slope)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Own(lambda m, x: x.long()), "gives torch.int64"),
        (lambda: Own(lambda m, x: x.sum(0)), r"gives \[4\] for 2 items, but 'y' needs \[batch, 4"),
        (lambda: Own(lambda m, x: x.sigmoid().mul_(2)), "modified by an inplace operation"),
        (lambda: nn.TransformerEncoderLayer(4, 1, 4), "mixes the items .* batch_first=True"),
        (lambda: Own(rotated, turn=nn.Parameter(torch.ones(2) * 1j)), "parameter 'turn'"),
        (lambda: Own(lambda m, x: x, a=torch.eye(4).to_sparse()), "'a', .* persistent=False"),
        (lambda: {}["width"], "cannot be made: KeyError: 'width'"),
    ],
)
def test_a_module_that_cannot_work_is_refused_as_it_is_built(make, cause):
    with pytest.raises(TopologyError, match=f"line 2: the module of x -> y.*{cause}"):
        network(make)


def test_a_later_exception_names_the_edge_and_changes_nothing():
    net = network(lambda: Own(lambda m, x: x * (1, 1, 1)[len(x)]))
    before, trainer = net.tensors(), Trainer(net)
    with pytest.raises(IndexError, match="line 2: the module of x -> y:forward raised this"):
        trainer.step({"x": X, "y": Y})
    torch.testing.assert_close(net.tensors(), before, rtol=0, atol=0)
    assert trainer.step({"x": X[:2], "y": Y[:2]}).energy.isfinite().all()


def test_the_gru_of_the_examples_forecasts(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/gru.py"))["main"](300, epochs=50)
    own, baseline = map(float, re.findall(r"\d\.\d+", capsys.readouterr().out))
    assert own < 0.6 * baseline
