from functools import partial

import pytest
import torch

from pcgraph import Trainer
from pcgraph.plan import ops
from tests.app import samples
from tests.habits.ways import CHAIN, WAYS, assert_same, setting, weight_of
from tests.methods.oracle import Oracle, data, network
from tests.plan.watching import RUNNERS, running_on

OPTIMIZERS = {
    "adamw": {"weight_decay": 0.1},
    "torch": {"optimizer": partial(torch.optim.AdamW, weight_decay=0.1)},
}


@pytest.mark.parametrize(
    ("way", "optimizer"),
    [*((way, "adamw") for way in WAYS), ("il", "torch"), ("settled", "torch"), ("cpc", "torch")],
)
def test_a_frozen_parameter_stays_put_until_it_is_thawed(way, optimizer):
    more = {"optimizer": lambda parameters: "adamw"} | OPTIMIZERS[optimizer]
    net, trainer, batch = setting(way, **more)
    learning = [p for p in net.parameters() if p.requires_grad]
    trainer.step(batch)
    for frozen in (learning[::2], learning[1::2]):
        for p in learning:
            p.requires_grad_(all(p is not each for each in frozen))
        before = [p.detach().clone() for p in learning]
        trainer.step(batch)
        moved = [not p.equal(old) for p, old in zip(learning, before, strict=True)]
        assert moved == [p.requires_grad for p in learning]


@pytest.mark.parametrize("how", ["neither", "frozen", "left out"])
def test_a_cycle_is_not_weakened_where_it_is_frozen(how):
    net = network(CHAIN + "b -> a (init=3)")
    loop, before = (
        weight_of(net, "b", "a").requires_grad_(how != "frozen"),
        net.get_weight("b", "a"),
    )
    still = torch.optim.SGD(net.biases if how == "left out" else net.parameters(), lr=0)
    Trainer(net, optimizer=still, settle=2).step(data(net, names="xy"))
    assert loop.equal(before) == (how != "neither")


def test_adam_counts_only_the_steps_that_a_weight_took_also_after_loading():
    net = network("sensory x[4], y[3]\nx -> y")
    oracle, batch, adam = Oracle(net), data(net), {"lr": 0.05, "eps": 1e-6}
    theirs = torch.optim.Adam(oracle.parameters, **adam)
    trainer = Trainer(net, optimizer="adam", **adam)
    for number, learns in enumerate([1, 0, 0, 1, 0, 1, 1]):
        if number == 5:
            state, trainer = trainer.state(), Trainer(net, optimizer="adam", **adam)
            trainer.load_state(state)
        for weight in (net.edges[0].weight, oracle.parameters[0]):
            weight.requires_grad_(bool(learns))
        trainer.step(batch)
        theirs.zero_grad()
        oracle.energy(batch, {}).mean().backward()
        theirs.step()
    oracle.assert_parameters_of(net)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("runner", RUNNERS)
def test_each_parameter_of_a_module_or_a_norm_freezes_alone(optimizer, runner):
    net = network(
        "sensory x[3, 4], y[3]\nneurons a[3, 4]\n"
        "x -> a (connect=attention, heads=2, norm=layer)\na -> y (norm=batch)",
        torch.float32,
    )
    settings = {"optimizer": lambda parameters: "adamw"} | OPTIMIZERS[optimizer]
    trainer = Trainer(net, **settings | {"optimizer": settings["optimizer"](net.parameters())})
    weights = [p for p in net.parameters() if p.numel()]
    for parity in (0, 1):
        before = [p.requires_grad_(n % 2 == parity).detach().clone() for n, p in enumerate(weights)]
        with running_on(runner):
            trainer.step(data(net, 5, names="xy"))
        moved = [not p.equal(old) for p, old in zip(weights, before, strict=True)]
        assert moved == [p.requires_grad for p in weights]


def test_a_resumed_fit_keeps_what_a_callback_froze_or_thawed(tmp_path):
    def swap(trainer, epoch):
        for edge in trainer.net.edges if epoch.number == 1 else ():
            edge.weight.requires_grad_(not edge.weight.requires_grad)

    def fitted(*more, **saving):
        net = samples.network(samples.FEED_FORWARD)
        net.edges[0].requires_grad_(False)
        Trainer(net, epochs=3).fit(*samples.stripes(20), callbacks=[swap, *more], **saving)
        return net.tensors()

    for _ in range(3):
        found = fitted(lambda t, _: t.stop(), checkpoint=tmp_path / "saved", resume=True)
    assert_same(found, fitted())


def test_a_frozen_weight_costs_no_gradient():
    net, trainer, batch = setting("backprop", dtype=torch.float32)
    net.requires_grad_(False)
    weight_of(net, "b", "y").requires_grad_()
    with running_on("torch") as ran:
        trainer.gradients(batch)
    assert [node.op for node in ran if node.op in (ops.OUTER, ops.SPARSE_OUTER)] == [ops.OUTER]
    assert sum(p.grad is not None for p in net.parameters()) == 1


def test_answers_and_copies_of_weights_are_outside_autograd():
    net, trainer, batch = setting("il")
    found = [net.get_weight("b", "y"), net.get_bias("y"), net.get_precision("y"), net(batch["x"])]
    found += [*net.tensors().values(), *trainer.step(batch).values.values()]
    assert not any(each.requires_grad for each in found)
    before = net.requires_grad_(False).tensors()
    trainer.step(batch)
    assert_same(net.tensors(), before)
