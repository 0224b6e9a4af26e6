"""The resolved file says all that ran: it parses back, and run again it gives the same weights."""

from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcgraph
from pcgraph import defaults
from pcgraph.strategies import topologies
from pcgraph.system.garbage import collector_paused
from tests.app.samples import SETTLING, WORDS, network, same_weights, stripes
from tests.cli.conftest import _skip_rendering, pcg  # noqa: F401

SHIPPED = sorted(path.stem for path in (Path(__file__).parents[2] / "topologies").glob("*.pct"))
CHAIN = SETTLING.replace("bidirectional ", "")


def assert_is_complete(text):
    topology = pcgraph.parse(text)
    assert topology.notes == ()
    for fit in (False, True):
        again = defaults.resolve(topology, fit=fit)
        assert (again.edges, again.errors, again.modes) == (
            topology.edges,
            topology.errors,
            topology.modes,
        )
        assert again.train.items() >= topology.train.items()
        assert again.train.keys() - topology.train.keys() <= {"least_epochs"}
    return topology


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_topology_resolves_to_a_file_that_parses_back(pcg, name):  # noqa: F811
    ending = pcg(f"check {name} --resolved")
    assert ending.code == 0, ending.err
    topology = assert_is_complete(ending.out)
    shapes = {name: group.shape for name, group in topology.groups.items() if group.sensory}
    assert topology == defaults.resolve(pcgraph.load(name, shapes=shapes), fit=True)


KEYWORDS = st.sampled_from(
    [{}, {"rule": "cpc"}, {"rule": "zil"}, {"optimizer": "sgd"}, {"start": "zeros"}, {"hide": 0.3}]
)


@given(topologies(), KEYWORDS, st.booleans())
def test_any_topology_resolves_to_a_file_that_parses_back(topology, keywords, fit):
    resolved = defaults.resolve(topology, keywords, fit=fit)
    assert assert_is_complete(resolved.to_pct(reasons=True)) == resolved
    assert all(decision.reason for decision in resolved.decisions)
    opened = defaults.unresolved(resolved)
    assert (opened.train, opened.modes) == (topology.train, topology.modes)
    assert opened.errors == topology.errors


def test_resolving_again_keeps_the_reasons_of_what_the_parameters_were_made_from():
    text = "sensory x[4], y[2]\nlayers h[2] * 7\nbidirectional x -> h -> y\n"
    first = defaults.resolve(pcgraph.parse(text + "error backward of x (precision=learned)"))
    again = defaults.resolve(defaults.unresolved(first))
    assert "# precision of x:backward" in first.to_pct(reasons=True)
    assert again.to_pct(reasons=True) == first.to_pct(reasons=True)


@pytest.mark.parametrize(
    "lines",
    [
        "train (settle=3, hide=0, guess_weight=1, solver=gd, steps=1, step_size=2, lr=1, epochs=1)",
        "train (optimizer=adam, weight_decay=0.3, momentum=0.5, schedule=linear, eps=1)",
        "train (optimizer=sgd, lr=0.001, momentum=0.9, weight_decay=0.3, schedule=one_cycle)",
        "error backward (precision=1)\nerror forward of label (precision=0.5)",
        "error backward of image (precision=0.01, query_precision=0.02)\ntrain (settle=0)",
        "tune image -> hidden (init=0.5, lr_scale=1)\ntune label -> hidden (init=zeros)",
        "mode generate (steps=9)\nmode recall (solver=gd, tolerance=0, keep=0.1)",
    ],
)
def test_what_the_file_says_stays(lines):
    text = SETTLING.replace("train (batch=16, epochs=2)", lines)
    written = pcgraph.parse(text, shapes={"image": (6, 6), "label": (3,)})
    net = pcgraph.Network(written)
    pcgraph.Trainer(net, epochs=written.train.get("epochs", 0)).fit(*stripes(6))
    ran = net.topology
    assert ran.train.items() >= written.train.items()
    assert all(ran.modes[name].items() >= line.items() for name, line in written.modes.items())
    parts = [*written.edges, *written.errors.values()], [*ran.edges, *ran.errors.values()]
    for before, after in zip(*parts, strict=True):
        assert all(own in (None, vars(after)[key]) for key, own in vars(before).items())


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (SETTLING, "--data train.npz --seed 3"),
        (SETTLING, "--data table.csv"),
        (SETTLING, "--data train.npz --set train.rule=cpc"),
        (SETTLING + "error backward (precision=learned)", "--data train.npz"),
        (CHAIN, "--data train.npz --set train.rule=zil"),
        (CHAIN, "--data table.csv --set train.optimizer=sgd"),
        (CHAIN + 'recurrent hidden (mask="mask.npy")', "--data train.npz"),
    ],
    ids=["settled", "table", "cpc", "learned", "zil", "sgd", "mask file"],
)
def test_a_runs_resolved_file_gives_the_same_weights(pcg, text, options):  # noqa: F811
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(40, 3)), columns=[*"abc"])
    table = table.mask(random.random((40, 3)) < 0.2).assign(d=random.choice(["u", "v"], 40))
    table.assign(label=random.choice(WORDS, 40)).to_csv("table.csv", index=False)
    Path("own").mkdir()
    np.save("own/mask.npy", np.eye(8, k=1))
    Path("own/net.pct").write_text(text)
    first = pcg(f"run own/net.pct {options} --out a --json").metrics
    assert (
        pcg(f"run a/resolved.pct {options.partition('--set')[0]} --out b --json").metrics == first
    )
    nets = [pcgraph.Network.load(f"{out}/model.safetensors") for out in "ab"]
    assert nets[0].topology == nets[1].topology == pcgraph.load("a/resolved.pct")
    assert same_weights(*nets)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"lr": 0.02, "batch": 7, "hide": 0.3},
        {"optimizer": "sgd", "start": "random", "steps": 3},
    ],
)
def test_a_saved_models_text_gives_the_same_weights(tmp_path, keywords):
    net = network(SETTLING, seed=4)
    pcgraph.Trainer(net, **keywords).fit(*stripes(30), epochs=3)
    net.save(tmp_path / "model")
    text = pcgraph.Network.load(tmp_path / "model").topology.to_pct()
    again = pcgraph.Network(pcgraph.parse(text), seed=4)
    pcgraph.Trainer(again).fit(*stripes(30))
    assert same_weights(again, net)


def test_an_interrupted_run_that_hides_is_resumed(pcg):  # noqa: F811
    def interrupt(trainer, epoch):
        if epoch.number == 2:
            raise KeyboardInterrupt

    Path("net.pct").write_text(SETTLING)
    with pytest.raises(KeyboardInterrupt):
        pcgraph.run("net.pct", data="train.npz", out="a", callbacks=[interrupt])
    assert Path("a/checkpoint.safetensors").exists()
    resumed = pcg("run net.pct --data train.npz --out a --resume --json").metrics
    unbroken = pcgraph.run("net.pct", data="train.npz")
    assert unbroken.net.topology.train["hide"] > 0
    assert resumed == unbroken.metrics
    assert same_weights(pcgraph.Network.load("a/model.safetensors"), unbroken.net)


@pytest.mark.parametrize(
    ("wiring", "few", "many"),
    [
        ("x -> h -> y", 250, 2000),
        ("bidirectional x -> h -> y", 60, 480),
        ("assembly x, h, y", 20, 60),
    ],
)
def test_resolving_takes_time_in_proportion_to_the_edges(wiring, few, many):
    def seconds_an_edge(groups):
        topology = pcgraph.parse(f"sensory x[2], y[2]\nlayers h[2] * {groups}\n{wiring}")
        with collector_paused():
            began = process_time()
            defaults.advice(defaults.resolve(topology, fit=True))
            return (process_time() - began) / len(topology.edges)

    assert seconds_an_edge(many) < 3 * seconds_an_edge(few)
