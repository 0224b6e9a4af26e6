import pytest
import torch

from pcgraph import Trainer, UsageError
from tests.habits.ways import CHAIN, WAYS, assert_same, setting, weight_of
from tests.methods.oracle import EXACT, Oracle, data, network


def assert_gradients_of(loss, net, oracle):
    """Compares the weights that one unit of descent on each side's gradients gives."""
    oracle.descend(loss, 1.0)
    torch.optim.SGD(net.parameters(), lr=1.0).step()
    oracle.assert_parameters_of(net)


def test_il_gives_autograd_of_the_relaxed_energy():
    net = network(WAYS["il"][0].replace("lr_scale", "scale"))
    batch, oracle, known = data(net, names="xy"), Oracle(net), {"x": True, "y": True}
    x = {name: 0 * value for name, value in data(net).items()} | batch
    for _ in range(3):
        x = oracle.moved(x, known, 0.1)
    result = Trainer(net, start="zeros", steps=3, step_size=0.1).gradients(batch)
    torch.testing.assert_close(result.energy, oracle.energy(x, known).detach(), **EXACT)
    normalisers = sum(log.sum() for log in oracle.logs.values()) / 2
    assert_gradients_of(oracle.energy(x, known).mean() - normalisers, net, oracle)


@pytest.mark.parametrize("rule", ["zil", "backprop"])
def test_backprop_gives_autograd_of_the_loss(rule):
    net = network(CHAIN)
    batch, oracle = data(net, names="xy"), Oracle(net)
    Trainer(net, rule=rule).gradients(batch)
    x = dict(batch)
    for name in "ab":
        x[name] = oracle.mu(x, name)
    assert_gradients_of(oracle.energy(x, {}).mean(), net, oracle)


@pytest.mark.parametrize("way", sorted(WAYS.keys() - {"cpc"}))
def test_they_are_what_the_next_step_follows_and_nothing_else_changes(way):
    net, trainer, batch = setting(way, lr=1.0)
    trainer.step(batch)
    before, state = net.tensors(), trainer.state()
    trainer.gradients({name: -x for name, x in batch.items()})
    earlier = [(p.grad, p.grad.clone()) for p in net.parameters() if p.grad is not None]
    trainer.gradients(batch)
    assert_same(net.tensors(), before)
    assert_same(trainer.state(), state)
    assert_same(*zip(*earlier, strict=True))

    moves = {p: p.detach().clone() for p in net.parameters() if p.grad is not None}
    trainer.step(batch)
    slowed = [p.weight for edge, p in net.predictors.items() if edge.lr_scale]
    for p, old in moves.items():
        share = 0.5 if any(p is each for each in slowed) else 1
        torch.testing.assert_close(old - p.detach(), share * p.grad, **EXACT)
    assert len(moves) >= 6


def test_what_does_not_learn_has_none_and_a_lesion_has_zeros():
    net = network(CHAIN + "residual a -> b\ntune x -> a (lr_scale=0)")
    with net.lesion("b[:4] -> y"):
        Trainer(net).gradients(data(net, names="xy"))
    assert weight_of(net, "x", "a").grad is net.edges[2].weight.grad is None
    assert weight_of(net, "b", "y").grad.all(0).tolist() == [False] * 4 + [True] * 8


def test_a_lowered_step_size_is_not_kept():
    unstable = {"steps": 12, "step_size": 3, "least_step_size": 0.01}
    _, trainer, batch = setting("il", **unstable)
    energy = trainer.gradients(batch).energy
    assert trainer.step_size == 3
    assert_same(trainer.step(batch).energy, energy)
    assert trainer.step_size < 3


def test_cpc_has_no_single_gradient():
    _, trainer, batch = setting("cpc")
    with pytest.raises(UsageError, match=r"cpc moves the weights at each step.*use rule=il"):
        trainer.gradients(batch)
