"""A saved model answers as it did when it was written, whatever has become of the defaults."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

import pcgraph
from pcgraph.defaults import resolution
from pcgraph.model import container
from pcgraph.strategies import topologies
from tests.app.samples import SETTLING, network, same_weights, stripes, trained
from tests.app.saved_models import FOLDER, write

CASES = [(version, case) for version, cases in write.CASES.items() for case in cases]
IMAGES, LABELS = stripes(6, seed=1)


def path_of(version, case):
    return FOLDER / f"format-{version}" / f"{case}.safetensors"


@pytest.fixture
def other_defaults(monkeypatch):
    """Whatever is decided from now on comes out otherwise."""

    def other(value):
        return value / 2 if isinstance(value, float) else 1 if isinstance(value, int) else value

    def decide(self, option, value, reason, **keywords):
        return train(self, option, 3 if option == "settle" else other(value), reason, **keywords)

    def decide_mode(self, name, options, reason):
        changed = {key: "gd" if key == "solver" else other(own) for key, own in options.items()}
        mode(self, name, changed, reason)

    def decide_error(self, owner, option, value, reason):
        error(self, owner, option, other(value), reason)

    kind = resolution.Resolution
    train, mode, error = kind.decide, kind.decide_mode, kind.decide_error
    before = network(SETTLING).topology
    for replacement in (decide, decide_mode, decide_error):
        monkeypatch.setattr(kind, replacement.__name__, replacement)
    after = network(SETTLING).topology
    assert (before.errors != after.errors, before.modes != after.modes) == (True, True)


def assert_pinned(path, case):
    pinned = json.loads(path.with_suffix(".json").read_text())
    found = write.answers(path, case)
    assert found.keys() == pinned.keys()
    assert found.pop("classify") == pinned.pop("classify")
    assert found["energy"] == pytest.approx(pinned["energy"], rel=1e-5)
    if case == "table":  # format 1 gave a column of words as a score for each word
        for task in [k for k in pinned if k.startswith(("generate", "complete", "denoise"))]:
            rows, words = np.reshape(pinned.pop(task), (-1, 5)), found[task][2::3]
            assert words == [("blue", "green", "red")[i] for i in rows[:, 2:].argmax(axis=1)]
            del found[task][2::3]
            pinned[task] = rows[:, :2].ravel().tolist()
    # These come from relaxations, which stop at a tolerance.
    wrong = [k for k in pinned if found[k] != pytest.approx(pinned[k], rel=1e-3, abs=1e-4)]
    assert {k: found[k] for k in wrong} == {k: pinned[k] for k in wrong}


def test_the_current_format_has_a_pinned_model():
    assert list(write.CASES) == list(range(1, container.FORMAT_VERSION + 1))


@pytest.mark.usefixtures("other_defaults")
@pytest.mark.parametrize(("version", "case"), CASES)
def test_a_saved_model_gives_its_pinned_energies_and_answers(version, case):
    assert container.read(path_of(version, case))[1]["format_version"] == version
    assert_pinned(path_of(version, case), case)


@pytest.mark.parametrize("case", write.CASES[1])
def test_a_migrated_model_is_saved_whole_and_can_be_trained_on(tmp_path, case):
    net = pcgraph.Network.load(path_of(1, case))
    net.save(tmp_path / "model")
    again = pcgraph.Network.load(tmp_path / "model")
    assert (again.topology, again.topology.notes) == (net.topology, ())
    assert same_weights(again, net)
    pcgraph.Trainer(again, epochs=1).fit(*write.items(case, 12, seed=0)[:2])
    assert (again.topology.errors, again.topology.modes) == (
        net.topology.errors,
        net.topology.modes,
    )
    assert not same_weights(again, net)


def test_a_checkpoint_of_an_older_format_is_not_resumed(tmp_path):
    path = shutil.copy(path_of(1, "checkpoint"), tmp_path)
    trainer = pcgraph.Trainer(pcgraph.Network(pcgraph.parse(write.BOTH_WAYS)))
    data = write.items("checkpoint", 24, seed=0)[:2]
    with pytest.raises(pcgraph.ModelFileError, match="an older pcgraph began this run"):
        trainer.fit(*data, checkpoint=path, resume=True)


@pytest.mark.parametrize(("version", "case"), [(1, "tied"), (2, "settled")])
def test_params_change_a_saved_models_modes_and_training_and_no_more(version, case):
    path, holed = path_of(version, case), write.items(case, 3, seed=1)[2]
    net = pcgraph.Network.load(path)
    changed = pcgraph.Network.load(path, params={"mode.complete.steps": 1, "train.lr": 0.5})
    assert changed.complete(holed).equal(net.complete(holed, steps=1))
    assert not changed.complete(holed).equal(net.complete(holed))
    assert changed.predict(holed).equal(net.predict(holed))
    assert pcgraph.Trainer(changed).settings.lr == 0.5
    with pytest.raises(pcgraph.UsageError, match="takes only train"):
        pcgraph.Network.load(path, params={"error.backward.precision": 1})


@pytest.mark.parametrize("keywords", [{}, {"rule": "cpc"}])
def test_a_state_dict_makes_a_fresh_network_answer_as_the_trained_one(keywords):
    net, fresh = network(SETTLING), network(SETTLING, seed=0)
    pcgraph.Trainer(net, **keywords).fit(*stripes(40))
    fresh.complete(IMAGES / 255, keep=0.5)  # so that there is a plan to become stale
    fresh.load_state_dict(net.state_dict())
    for ask in (
        lambda each: each.predict(IMAGES, keep=0.5),
        lambda each: each.complete(IMAGES, keep=0.5),
        lambda each: each.generate(LABELS),
        lambda each: each.infer({"image": IMAGES / 255}).energy,
    ):
        assert ask(fresh).equal(ask(net))


def test_a_long_description_is_kept_in_tensors(tmp_path, monkeypatch):
    net = trained(text=SETTLING)
    monkeypatch.setattr(container, "_LONGEST_ENTRY", 100)
    net.save(tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    header = content[8 : 8 + int.from_bytes(content[:8], "little")]
    assert b"#description/topology" in header
    assert b"bidirectional" not in header
    loaded = pcgraph.Network.load(tmp_path / "model")
    assert loaded.description() == net.description()
    assert same_weights(loaded, net)
    (tmp_path / "model").write_bytes(content.replace(b"tanh", b"relu"))
    with pytest.raises(pcgraph.ModelFileError, match="checksum"):
        pcgraph.Network.load(tmp_path / "model")


def special(wiring, groups="x[4, 4], y[2]"):
    return pcgraph.parse(f"sensory {groups}\nneurons h[2, 2, 2] (activation=tanh)\n{wiring}")


MASKED = pcgraph.Topology.from_mask(
    np.random.default_rng(0).random((9, 9)) < 0.5, {"x": 3, "h": 4, "y": 2}, sensory=["x", "y"]
)


@settings(max_examples=25)
@given(
    topologies(max_hidden=3, x=3, y=2),
    st.sampled_from(["nothing", "step", "fit"]),
    st.sampled_from(["auto", "dense", "sparse"]),
    st.sampled_from([torch.float32, torch.float64]),
)
@example(
    special("bidirectional x -> h -> y (tied=true, density=0.5)"), "fit", "sparse", torch.float64
)
@example(
    special("bidirectional x -> h (connect=conv, kernel=4, stride=2, tied=true)\nh -> y"),
    "fit",
    "auto",
    torch.float32,
)
@example(special("x -> h -> y\nx -> y (density=0.001)"), "fit", "sparse", torch.float32)
@example(special("x -> h -> y\ny <-> x (density=0.001, tied=true)"), "step", "dense", torch.float32)
@example(
    special("bidirectional x -> h -> y\nerror backward (precision=learned)"),
    "fit",
    "auto",
    torch.float64,
)
@example(special("x -> h -> y\nerror forward (precision=learned)"), "step", "auto", torch.float32)
@example(
    special("x -> h -> y", 'x[3] (names=["a b", "#", "é"])\nsensory y[2]'),
    "nothing",
    "auto",
    torch.float32,
)
@example(MASKED, "fit", "auto", torch.float32)
def test_whatever_can_be_built_can_be_saved(tmp_path_factory, topology, training, backend, dtype):
    net = pcgraph.Network(topology, seed=2, backend=backend, dtype=dtype)
    random = np.random.default_rng(0)
    data = {name: random.random((6, *topology.groups[name].shape)) for name in "xy"}
    if training == "step":
        pcgraph.Trainer(net).step(data)
    elif training == "fit":
        pcgraph.Trainer(net, epochs=1).fit(data)
    path = tmp_path_factory.getbasetemp() / "any.safetensors"
    net.save(path)
    loaded = pcgraph.Network.load(path, backend=backend)
    assert same_weights(loaded, net)
    assert loaded.topology == net.topology
    assert loaded.topology.to_pct(reasons=True) == net.topology.to_pct(reasons=True)
    assert loaded.description() == net.description()
    ours, theirs = (each.infer({"x": data["x"]}, steps=2) for each in (loaded, net))
    assert ours.energy.equal(theirs.energy)
    assert ours.values["y"].equal(theirs.values["y"])
