"""The three classic experiments, run small."""

import runpy
from pathlib import Path

import pytest

CLASSICS = Path(__file__).parents[2] / "examples" / "classics"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(CLASSICS)
    return lambda name, **small: runpy.run_path(str(CLASSICS / f"{name}.py"))["main"](**small)


def test_a_laplace_prior_orients_the_atoms(run):
    # Of random atoms, none is oriented.
    assert run("sparse_coding", batches=80, priors=["laplace"])["laplace"] > 0.1
    assert Path("atoms_laplace.png").exists()


def test_feedback_explains_away_more_of_a_long_bar(run):
    intact, lesioned = (errors.mean(1) for errors in run("end_stopping", batches=30).values())
    left = intact / lesioned
    assert left[-1] < 0.9 * left[0]
    assert Path("end_stopping.png").exists()


def test_both_rules_follow_a_drift(run):
    curves = run("concept_drift", data=None, drifts=1, epochs=4, rates=[0.3], first_epochs=8)
    for curve in curves.values():
        assert curve[-1] < min(curve[0], 0.5)
    assert Path("concept_drift.png").exists()
