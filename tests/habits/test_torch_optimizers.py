from functools import partial

import pytest
import torch
from torch import optim
from torch.optim import lr_scheduler

from pcgraph import DivergenceError, ModelFileError, Network, Trainer, UsageError
from tests.app import samples
from tests.habits.ways import CHAIN, WAYS, assert_same, setting, weight_of
from tests.methods.oracle import Oracle, data, network
from tests.plan.gpu import pretending

MOMENTUM = {"lr": 0.05, "momentum": 0.5}


def after_steps(net, trainer, batch):
    for sign in (1, -1, 1):
        trainer.step({name: sign * x for name, x in batch.items()})
    return net.tensors()


@pytest.mark.parametrize(
    ("way", "dtype"),
    [*((way, torch.float64) for way in WAYS), ("il", torch.float32), ("cpc", torch.float32)],
)
def test_torchs_sgd_does_what_the_built_in_one_does(way, dtype):
    found = after_steps(*setting(way, partial(optim.SGD, **MOMENTUM), dtype))
    torch.testing.assert_close(found, after_steps(*setting(way, dtype=dtype, **MOMENTUM)))


@pytest.mark.parametrize("way", ["il", "cpc"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_on_a_gpu(way, device, monkeypatch):
    adam = partial(optim.Adam, eps=1e-4)
    expected = after_steps(*setting(way, adam, torch.float32))
    with pretending("cuda-graphs") if device == "cpu" else monkeypatch.context():
        found = after_steps(*setting(way, partial(adam, foreach=False), torch.float32, device))
    torch.testing.assert_close(found, expected)


class ByHand(optim.Optimizer):
    """It replaces each parameter's memory, and pushes even those whose gradient is 0."""

    def __init__(self, parameters, push=0.01):
        super().__init__(parameters, {"lr": 0.05, "push": push})

    def step(self, closure=None):
        for p in (p for p in self.param_groups[0]["params"] if p.grad is not None):
            p.data = p.data - self.defaults["lr"] * p.grad + self.defaults["push"]


def test_an_optimizer_may_replace_the_memory_even_between_the_steps_of_cpc():
    found = after_steps(*setting("cpc", partial(ByHand, push=0)))
    torch.testing.assert_close(found, after_steps(*setting("cpc", lr=0.05)))


def test_pruned_lesioned_and_residual_weights_stay():
    net, trainer, batch = setting("il", ByHand)
    masked, top = weight_of(net, "x", "a"), net.get_weight("b", "y")
    pruned = masked == 0
    with net.lesion("b[:4]"):
        after_steps(net, trainer, batch)
    assert (masked == 0).equal(pruned)
    assert (net.get_weight("b", "y") == top).all(0).tolist() == [True] * 4 + [False] * 8
    assert all(p.weight.grad is None for edge, p in net.predictors.items() if edge.residual)


def test_groups_and_a_subset_against_autograd():
    net = network(CHAIN)
    oracle, batch, known = Oracle(net), data(net, names="xy"), {"x": True, "y": True}

    def rmsprop(top, biases):
        groups = [{"params": [top], "weight_decay": 0.1}, {"params": biases, "lr": 0.1}]
        return optim.RMSprop(groups, momentum=0.5)

    ours = rmsprop(weight_of(net, "b", "y"), net.biases)
    theirs = rmsprop(oracle.weights[net.topology.edge("b", "y")], oracle.biases.values())
    trainer = Trainer(net, optimizer=ours, start="zeros", steps=2, step_size=0.1)
    for _ in range(3):
        trainer.step(batch)
        x = {name: 0 * value for name, value in data(net).items()} | batch
        theirs.zero_grad()
        for _ in range(2):
            x = oracle.moved(x, known, 0.1)
        oracle.energy(x, known).mean().backward()
        theirs.step()
    oracle.assert_parameters_of(net)


def test_lbfgs_reaches_the_least_squares_solution_in_one_batch():
    net = network("sensory x[4], y[2]\nx -> y")
    batch = data(net, 20)
    lbfgs = optim.LBFGS(net.parameters(), line_search_fn="strong_wolfe", tolerance_change=1e-14)
    Trainer(net, optimizer=lbfgs).step(batch)
    inputs = torch.cat([batch["x"], torch.ones(20, 1)], 1)
    found = torch.cat([net.get_weight("x", "y").T, net.get_bias("y")[None]])
    expected = torch.linalg.lstsq(inputs, batch["y"]).solution
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("way", "lr", "error", "message"),
    [("cpc", 1, UsageError, "such as LBFGS"), ("il", 1e40, DivergenceError, "left as they were")],
)
def test_a_closure_that_fails_leaves_the_weights(way, lr, error, message):
    net, trainer, batch = setting(way, partial(optim.LBFGS, lr=lr))
    before = net.tensors()
    with pytest.raises(error, match=message):
        trainer.step(batch)
    assert_same(net.tensors(), before)


@pytest.mark.parametrize("way", ["il", "cpc"])
def test_a_rejected_batch_reaches_no_optimizer(way):
    unstable = {"steps": 12, "step_size": 3, "least_step_size": 0.01}
    net, trainer, batch = setting(way, partial(optim.SGD, lr=1e-3, momentum=0.5), **unstable)
    expected = after_steps(*setting(way, lr=1e-3, momentum=0.5, **unstable))
    torch.testing.assert_close(after_steps(net, trainer, batch), expected)
    assert trainer.step_size < 3


def test_weights_stay_finite_under_a_huge_rate():
    net, trainer, batch = setting("backprop", partial(optim.SGD, lr=1e38), torch.float32)
    with pytest.raises(DivergenceError, match=r"lr \(now 1e\+38\)"):
        [trainer.step({name: 1e-9 * x for name, x in batch.items()}) for _ in range(9)]
    assert all(tensor.isfinite().all() for tensor in net.tensors().values())


def fitting(optimizer, scheduler=None, **more):
    net = samples.network(samples.FEED_FORWARD)
    optimizer = optimizer(net.parameters())
    scheduler = scheduler and scheduler(optimizer)
    return Trainer(net, optimizer=optimizer, scheduler=scheduler, epochs=3, **more)


HALVING = partial(lr_scheduler.ExponentialLR, gamma=0.5)
ONE_CYCLE = partial(lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=6)
PLATEAU = partial(lr_scheduler.ReduceLROnPlateau, patience=0, threshold=0.99)


@pytest.mark.parametrize(
    ("scheduler", "every", "ticks"),
    [(HALVING, None, 3), (HALVING, "batch", 6), (ONE_CYCLE, None, 6), (PLATEAU, None, 3)],
)
def test_when_a_scheduler_is_stepped(scheduler, every, ticks):
    made = []
    trainer = fitting(
        optim.SGD, lambda o: made.append(scheduler(o)) or made[0], scheduler_every=every
    )
    history = trainer.fit(*samples.stripes(20))
    assert made[0].last_epoch == ticks
    assert trainer.lr == made[0].get_last_lr()[0]
    if scheduler is PLATEAU:
        assert made[0].best == history[0].energy
    if scheduler is not ONE_CYCLE:
        trainer.step({"image": torch.ones(2, 6, 6), "label": torch.ones(2, 3)})
        assert made[0].last_epoch == ticks + 1


def warm_then_drop(optimizer):
    parts = [
        lr_scheduler.LambdaLR(optimizer, lambda n: 0.5),
        lr_scheduler.MultiStepLR(optimizer, [1]),
    ]
    return lr_scheduler.SequentialLR(optimizer, parts, [1])


@pytest.mark.parametrize(
    ("optimizer", "scheduler"),
    [
        (optim.AdamW, ONE_CYCLE),
        (optim.RMSprop, PLATEAU),
        (optim.NAdam, warm_then_drop),
        (partial(optim.LBFGS, max_iter=3, line_search_fn="strong_wolfe"), None),
    ],
)
def test_a_resumed_fit_is_exact(optimizer, scheduler, tmp_path):
    items, saving = samples.stripes(20), {"checkpoint": tmp_path / "saved", "resume": True}
    (whole := fitting(optimizer, scheduler)).fit(*items)
    fitting(optimizer, scheduler).fit(*items, callbacks=[lambda t, _: t.stop()], **saving)
    (resumed := fitting(optimizer, scheduler)).fit(*items, **saving)
    assert_same(resumed.net.tensors(), whole.net.tensors())
    assert_same(Network.load(tmp_path / "saved").tensors(), whole.net.tensors())
    for other in (partial(optimizer, lr=0.123), lambda parameters: "adamw"):
        with pytest.raises(ModelFileError, match="it was made with optimizer="):
            fitting(other).fit(*items, **saving)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (lambda o: {"lr": 0.1}, "lr has no effect beside a torch optimizer"),
        (lambda o: {"schedule": "cosine"}, "schedule has no effect.*pass scheduler="),
        (lambda o: {"scheduler_every": "batch"}, "no effect without a scheduler"),
        (lambda o: {"scheduler": HALVING(o), "scheduler_every": "step"}, "batch.*epoch"),
        (lambda o: {"scheduler": HALVING(o), "optimizer": "sgd"}, "needs its torch optimizer"),
        (lambda o: {"scheduler": HALVING}, "made for this optimizer"),
        (lambda o: {"scheduler": PLATEAU(o, mode="max")}, "needs mode='min'"),
        (lambda o: {"optimizer": optim.SGD}, "a word or a torch optimizer.*not <class"),
        (lambda o: {"optimizer": optim.SGD(network(CHAIN).parameters())}, "not this network's"),
    ],
)
def test_refusals(keywords, message):
    net = network(CHAIN)
    optimizer = optim.SGD(net.parameters())
    with pytest.raises(UsageError, match=message):
        Trainer(net, **{"optimizer": optimizer} | keywords(optimizer))
