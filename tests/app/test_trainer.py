import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import pcgraph
from pcgraph import pictures
from pcgraph.learning import checkpoints
from tests.app.samples import BIDIRECTIONAL, SETTLING, network, same_weights, stripes, trained

IMAGES, LABELS = stripes(50)


class Recorder(pcgraph.Trainer):
    def step(self, given, **keywords):
        self.batches.append(np.round(255 * given["image"]).reshape(-1, 36).tolist())
        return super().step(given, **keywords)


def batches_of(seed):
    trainer = Recorder(network(seed=seed), epochs=2)
    trainer.batches = []
    trainer.fit(IMAGES, LABELS)
    return trainer.batches


def test_an_epoch_holds_every_item_once_in_an_order_that_the_seed_decides():
    batches = batches_of(seed=0)
    assert [len(batch) for batch in batches] == [16, 16, 16, 2] * 2
    for epoch in (batches[:4], batches[4:]):
        assert sorted(np.concatenate(epoch).tolist()) == sorted(IMAGES.reshape(50, 36).tolist())
    assert batches[:4] != batches[4:]
    assert batches == batches_of(seed=0) != batches_of(seed=1)


def test_a_full_batch_fit_is_that_many_steps():
    settings = {"optimizer": "sgd", "lr": 0.1, "schedule": "constant", "batch": "full"}
    text = BIDIRECTIONAL + "error backward (precision=0.01)"  # `auto` depends on a fit's data
    fitted, stepped = network(text), network(text)
    history = pcgraph.Trainer(fitted, **settings).fit((IMAGES, LABELS), epochs=3)
    trainer = pcgraph.Trainer(stepped, **settings)
    given = {"image": torch.tensor(IMAGES / 255).float(), "label": torch.eye(3)[LABELS]}
    energies = [trainer.step(given).energy.mean().item() for _ in range(3)]
    assert [epoch.energy for epoch in history] == pytest.approx(energies, rel=1e-4)
    torch.testing.assert_close([*fitted.parameters()], [*stepped.parameters()])


def loader(**options):
    return DataLoader(TensorDataset(torch.tensor(IMAGES), torch.tensor(LABELS)), 8, **options)


@pytest.mark.parametrize(
    "data",
    [
        {"image": IMAGES, "label": LABELS},
        (IMAGES / 255, np.eye(3)[LABELS]),
        loader(),
        loader().dataset,
    ],
    ids=["mapping", "one-hot", "DataLoader", "torch Dataset"],
)
def test_each_kind_of_data_is_learned(data):
    net = network()
    history = pcgraph.Trainer(net).fit(data)
    assert [(epoch.number, epoch.items) for epoch in history] == [(n, 50) for n in range(1, 7)]
    assert history[0].accuracy < history[-1].accuracy == 1
    unseen, labels = stripes(30, seed=5)
    assert net.classify(unseen).tolist() == labels.tolist()


def test_a_small_data_set_is_learned_with_no_settings():
    net = network("sensory image, label\nneurons hidden[16]\nimage -> hidden -> label")
    history = pcgraph.Trainer(net).fit(IMAGES, LABELS)
    assert len(history) == net.topology.train["epochs"] > net.topology.train["least_epochs"]
    assert net.classify(IMAGES).tolist() == LABELS.tolist()
    assert len(pcgraph.Trainer(net, epochs=10).fit(IMAGES, LABELS)) == 10
    more = len(history) + 1
    assert len(pcgraph.Trainer(net, least_epochs=more).fit(IMAGES, LABELS)) == more


def test_callbacks_see_each_batch_and_can_stop_the_fit():
    events = []

    class Watcher(pcgraph.Callback):
        def on_start(self, trainer, epochs, batches):
            events.append((epochs, batches))

        def on_batch(self, trainer, epoch):
            events.append(epoch.items)

    def stop_at_two(trainer, epoch):
        if epoch.number == 2:
            trainer.stop()

    history = pcgraph.Trainer(network()).fit(IMAGES, LABELS, callbacks=[Watcher(), stop_at_two])
    assert len(history) == 2
    assert events == [(6, 4), 16, 32, 48, 50, 16, 32, 48, 50]


def test_a_traced_fit_records_energies_and_updates():
    net = network()
    before = net.get_weight("hidden", "label").clone()
    (epoch,) = pcgraph.Trainer(net, batch="full").fit(IMAGES, LABELS, epochs=1, trace=True)
    assert {len(curve) for curve in epoch.trace.values()} == {4 + 1}
    assert sum(curve[-1] for curve in epoch.trace.values()) == pytest.approx(epoch.energy, rel=1e-4)
    moved = (net.get_weight("hidden", "label") - before).norm().item()
    assert epoch.update_sizes["hidden -> label:forward"] == pytest.approx(moved, rel=1e-3)
    (axes,) = pictures.energy_trace(epoch.trace).axes
    assert [list(line.get_ydata()) for line in axes.lines] == list(epoch.trace.values())
    (axes,) = pictures.update_sizes([epoch]).axes
    assert [line.get_ydata()[0] for line in axes.lines] == list(epoch.update_sizes.values())


class Interrupt(pcgraph.Callback):
    def __init__(self, batches):
        self.left = batches

    def on_batch(self, trainer, epoch):
        self.left -= 1
        if not self.left:
            raise KeyboardInterrupt


@pytest.fixture
def every_epoch(monkeypatch):
    monkeypatch.setattr(checkpoints, "TIME_SHARE", float("inf"))


SPARSE = BIDIRECTIONAL + "recurrent hidden (density=0.3)"


@pytest.mark.usefixtures("every_epoch")
@pytest.mark.parametrize("batches", [2, 15])
@pytest.mark.parametrize(
    ("text", "backend", "settings", "data"),
    [
        (BIDIRECTIONAL, "auto", {}, lambda: (IMAGES, LABELS)),
        (SPARSE, "sparse", {"rule": "cpc", "start": "random"}, lambda: (IMAGES, LABELS)),
        (SPARSE, "dense", {"step_size": "auto"}, lambda: (IMAGES, LABELS)),
        (BIDIRECTIONAL, "auto", {}, lambda: loader(shuffle=True)),
        (SETTLING, "auto", {"epochs": 6}, lambda: (IMAGES, LABELS)),
    ],
    ids=["il", "sparse cpc", "auto step", "shuffling DataLoader", "hiding"],
)
def test_a_resumed_fit_ends_with_the_same_weights(tmp_path, batches, text, backend, settings, data):
    def fit(**keywords):
        torch.manual_seed(0)
        trainer = pcgraph.Trainer(network(text, backend=backend), **settings)
        return trainer.net, [epoch.energy for epoch in trainer.fit(data(), **keywords)]

    path = tmp_path / "checkpoint"
    unbroken, energies = fit()
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=path, callbacks=[Interrupt(batches)])
    seen = []
    resumed, history = fit(checkpoint=path, resume=True, callbacks=[lambda _, e: seen.append(e)])
    assert same_weights(resumed, unbroken)
    assert history == energies
    assert (len(seen) < 6) == (batches > 2)


@pytest.mark.parametrize(
    ("net", "settings", "count", "cause"),
    [
        ({"params": {"width": 8}}, {}, 50, "another topology"),
        ({"seed": 1}, {}, 50, "another seed"),
        ({}, {"lr": 0.5}, 50, "lr=0.01, not 0.5"),
        ({}, {}, 49, "other items"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_changes_nothing(
    tmp_path, net, settings, count, cause
):
    path = tmp_path / "checkpoint"
    pcgraph.Trainer(network(), epochs=1).fit(IMAGES, LABELS, checkpoint=path)
    trainer = pcgraph.Trainer(network(**net), epochs=1, **settings)
    with pytest.raises(pcgraph.ModelFileError, match=cause):
        trainer.fit(IMAGES[:count], LABELS[:count], checkpoint=path, resume=True)
    assert same_weights(trainer.net, network(**net))
    assert trainer.net.encoding is None


def test_a_fit_does_not_overwrite_a_checkpoint(tmp_path):
    (path := tmp_path / "checkpoint").write_text("precious")
    with pytest.raises(pcgraph.UsageError, match="exists; pass resume=True"):
        pcgraph.Trainer(network()).fit(IMAGES, LABELS, checkpoint=path)
    assert path.read_text() == "precious"


@pytest.mark.usefixtures("every_epoch")
def test_a_divergence_leaves_the_last_good_checkpoint_and_a_working_process(tmp_path):
    expected, good = trained(), []

    def remember(trainer, epoch):
        good.append(trainer.net.get_weight("image", "hidden").clone())

    class Ruin(pcgraph.Callback):
        def on_batch(self, trainer, epoch):
            if epoch.number == 3:
                trainer.net.set_weight("image", "hidden", torch.full((16, 36), 3e38))

    path = tmp_path / "checkpoint"
    with pytest.raises(pcgraph.DivergenceError):
        pcgraph.Trainer(network()).fit(
            IMAGES, LABELS, checkpoint=path, callbacks=[remember, Ruin()]
        )
    assert len(good) == 2
    assert pcgraph.Network.load(path).get_weight("image", "hidden").equal(good[-1])
    assert same_weights(trained(), expected)


def test_a_second_fit_goes_on_as_that_of_the_saved_model_does(tmp_path):
    net = trained(text=SETTLING)
    first = net.topology
    net.save(tmp_path / "model")
    loaded = pcgraph.Network.load(tmp_path / "model")
    for each in (net, loaded):
        pcgraph.Trainer(each).fit(*stripes(60))
    assert net.topology == loaded.topology == first
    assert first.train["hide"] > 0
    assert same_weights(net, loaded)
    assert not same_weights(net, trained(text=SETTLING))


def test_a_trainers_keywords_do_not_bind_the_next_trainer():
    net = network(SETTLING)
    pcgraph.Trainer(net, rule="cpc", batch=7, epochs=1).fit(IMAGES, LABELS)
    assert (net.topology.train["settle"], net.topology.train["batch"]) == (0, 7)
    pcgraph.Trainer(net).fit(IMAGES, LABELS)
    fresh = network(SETTLING)
    pcgraph.Trainer(fresh).fit(IMAGES, LABELS)
    assert net.topology == fresh.topology


def test_a_step_hides_and_settles_nothing_unless_asked():
    given = {"image": IMAGES / 255, "label": np.eye(3)[LABELS]}

    def stepped(**asked):
        net = network(SETTLING)
        trainer = pcgraph.Trainer(net, steps=3, step_size=0.1, optimizer="sgd", lr=0.1, **asked)
        trainer.step(given)
        return net

    plain = stepped()
    assert same_weights(plain, stepped(settle=0, hide=0))
    assert not same_weights(plain, stepped(settle=4))
    assert not same_weights(stepped(settle=4), stepped(settle=4, hide=0.5))
    assert stepped(hide=0.5).topology.modes["classify"]["solver"] == "sweep"
