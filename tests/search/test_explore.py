from pathlib import Path

import pytest

import pcgraph
from pcgraph.search.properties import Property
from tests.search.helpers import journal, recorded_command

EXPLORE = "--data test.npz --workers 0 --max-size 8 --max-hidden 1 --set train.lr=0.05 --epochs 8"
TINY = {"data": "train.npz", "workers": 0, "epochs": 0, "max_size": 8, "max_hidden": 2}


def test_what_is_found_meets_the_property_again(pcg):
    line = f"explore classify.accuracy>=0.9 complete.mse<0.04 {EXPLORE} --features bidirectional"
    ending = pcg(f"{line} --set mode.complete.steps=5 --seed 3 --seeds 2 --out e")
    assert ending.code == 0, ending.err
    assert ending.out.strip() == Path("e/found.pct").read_text().strip()
    assert "--seed 3" in recorded_command("e/found.pct")
    metrics = pcg(f"{recorded_command('e/found.pct')} --json").metrics
    assert metrics["classify"]["accuracy"] >= 0.9
    assert metrics["complete"]["mse"] < 0.04
    assert "held on 2 of 2 seeds" in ending.err
    trained = [(trial["topology"], trial["seed"]) for trial in journal("e")]
    assert len(trained) == len(set(trained)) > 1


def test_a_counterexample_is_shrunk_and_its_divergence_recorded(pcg):
    query = {"mode.classify.solver": "gd", "mode.classify.step_size": 9, "mode.classify.steps": 99}
    settings = {**TINY, "params": query | {"mode.classify.start": "zeros"}, "out": "e"}
    found = pcgraph.explore("classify.converged == 1", counterexample=True, **settings)
    assert [edge.name for edge in found.topology.edges] == ["x -> y:forward"]
    assert (found.minimal, found.facts["diverged"]) == (True, True)
    assert "lower step_size (now 9)" in journal("e")[-1]["cause"]
    assert "lower step_size (now 9)" in pcg(recorded_command("e/found.pct")).err


def test_a_property_of_size_alone_needs_no_training(pcg):
    found = pcgraph.explore("groups == 4 and edges >= 3", **TINY)
    assert found.trials == []
    assert "neurons h1[4], h2[4]\n\nx -> h1 -> h2 -> y\n" in found.pct


def test_a_property_may_be_any_function(pcg):
    def predicts_its_input(run):
        return any(edge.target == "x" for edge in run.net.topology.edges)

    found = pcgraph.explore(predicts_its_input, **TINY, features=["bidirectional"])
    assert {(edge.source, edge.target) for edge in found.topology.edges} == {("x", "y"), ("y", "x")}


def test_finding_none_is_said_plainly_and_can_be_resumed(pcg):
    line = f"explore classify.accuracy>1 {EXPLORE} --epochs 0 --out e"
    ending = pcg(f"{line} --trials 2")
    assert (ending.code, ending.out, Path("e/found.pct").exists()) == (1, "", False)
    assert "no topology was found" in ending.err
    assert "nearest: " in ending.err
    best = max(trial["metrics"]["classify.accuracy"] for trial in journal("e"))
    assert f"classify.accuracy {best:.4g}" in Path("e/nearest.pct").read_text()
    again = pcg(f"{recorded_command('e/nearest.pct')} --json").metrics
    assert again["classify"]["accuracy"] == best
    pcg(f"{line} --trials 1 --resume")
    assert len({trial["key"] for trial in journal("e")}) == len(journal("e")) == 3
    assert "no other candidate" in pcg(f"explore parameters<5 {EXPLORE} --out f").err
    assert "The nearest miss of: parameters<5" in Path("f/nearest.pct").read_text()
    assert "(0 trained)" in pcg(f"explore classify.accuracy>0 {EXPLORE} --budget 1e-9").err


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("classify.accuracy >= 0.9", True),
        ("0.9 < classify.accuracy < 1", False),
        ("not parameters > 2 * 50 and -classify.accuracy / 3 != 0", True),
        ("parameters - 1 == 100 or diverged", False),
        ("generate.rmse < 1", None),
        ("not generate.rmse < 1", None),
        ("generate.rmse < 1 and parameters < 50", False),
        ("generate.rmse < 1 or not diverged", True),
        ("parameters / 0 > 1", None),
    ],
)
def test_a_truth_is_open_only_while_it_depends_on_what_is_missing(text, truth):
    facts = {"classify.accuracy": 0.9, "parameters": 100, "diverged": False}
    assert Property(text).truth(facts) is truth


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open('ran', 'w') > 0", "compares metrics and numbers"),
        ("classify.accuracy", "compares metrics and numbers"),
        ("classify.accuracy = 1", "\n    classify.accuracy = 1\n                      ^"),
        ("parameters < 9**9**9", "compares metrics and numbers"),
        ("", "compares metrics and numbers"),
        ("accuracy > 0.9", "as in classify.accuracy"),
        ("clasify.accuracy > 0.9", "did you mean 'classify'?"),
        ("classify.acuracy > 0.9", "did you mean 'classify.accuracy'?"),
        ("not " * 200 + "diverged", "at most 500 characters"),
    ],
)
def test_a_faulty_property_is_refused_and_never_run(pcg, text, message):
    with pytest.raises(pcgraph.UsageError) as refusal:
        pcgraph.explore(text, **TINY, features=["acyclic"])
    assert message in str(refusal.value)
    assert not Path("ran").exists()


def test_a_find_that_fails_on_a_further_seed_is_only_the_nearest_miss(pcg):
    def unlucky_once(run):
        return run.options.seed != 12

    settings = {**TINY, "seed": 10, "trials": 2, "features": ["acyclic"]}
    missed = pcgraph.explore(unlucky_once, **settings, out="e")
    assert (missed.topology, missed.held, list(missed.by_seed)) == (None, 2, [10, 11, 12])
    assert [trial["seed"] for trial in journal("e")] == [10, 11, 12] * 2
    assert "held on 2 of 3 seeds" in Path("e/nearest.pct").read_text()
    found = pcgraph.explore(unlucky_once, **settings, seeds=2, out="f")
    assert "held on 2 of 2 seeds" in found.pct
    assert [path.name for path in Path("f").glob("*.pct")] == ["found.pct"]


def test_a_mode_of_ones_own_is_given_by_settings(pcg):
    own = "--set mode.guess.clamp=x --set mode.guess.read=[x,y] --seeds 2 --trials 1 --json"
    result = pcg(f"explore guess.per_group.y<9 {EXPLORE} --epochs 1 {own} --out e").metrics
    again = pcg(f"{recorded_command('e/found.pct')} --json").metrics
    assert result["facts"]["guess.per_group.y"] == again["guess"]["per_group"]["y"]
