"""The benchmarks' own logic, and pcgraph's side of a job. No rival is installed."""

import json
import sys

import numpy as np
import pytest

import pcgraph
from benchmarks import floor, jobs
from benchmarks.__main__ import main
from benchmarks.bench import Bench
from benchmarks.sides.problem import Problem
from benchmarks.suites import SUITES


@pytest.mark.skipif(sys.platform != "linux", reason="a job reads its peak memory from /proc")
def test_our_side_learns_and_a_side_that_does_not_is_a_failure(tmp_path):
    bench = Bench(tmp_path, pcgraph.data.SAMPLE, tmp_path / "no rivals", rounds=1)
    sides = bench.in_turn({"pcgraph": jobs.CHAIN | {"side": "ours", "batches": 100}})
    bench.expect_accuracy("w1", sides, 70)
    assert bench.failures == []
    bench.expect_accuracy("w1", {"idle": {"accuracy": 9.8}}, 70)
    assert bench.failures == ["w1: idle scores 9.80%, under 70%"]


def test_splitting_a_partly_clamped_group_keeps_the_energy():
    weights, biases = {("h", "x"): np.array([[1.0], [2.0]])}, {"x": np.array([0.5, 0.0])}
    problem = Problem({"x": 2, "h": 1}, set(), weights, biases, {"x": np.array([[3.5]])})
    free, split = {"x": np.array([[5.0]]), "h": np.array([[1.0]])}, problem.split()
    by_hand = ((3.5 - 1.5) ** 2 + (5 - 2) ** 2) / 2
    assert problem.energy(problem.joined(free)) == split.energy(split.joined(free)) == by_hand
    with pytest.raises(ValueError, match="clamped neurons of 'x' moved"):
        problem.energy(free | {"x": np.zeros((1, 2))})


def test_the_floor_counts_a_clamped_source_once():
    job = jobs.CHAIN | {"hidden": [4], "steps": 3, "batch": 1}
    # Each edge has a sweep and a gradient; only the one from the free layer works in every step.
    assert floor.training_flops(job) == 2 * (2 * 784 * 4 + (2 + 2 * 3) * 4 * 10)


def test_on_a_gpu_all_sides_share_one_precision_and_each_must_learn(tmp_path, monkeypatch):
    launched = []

    def execute(*command, **environment):
        launched.append((json.loads(command[-1]), environment))
        fall = 0.0 if environment["PCGRAPH_KERNELS"] == "inductor" else 1.0
        figures = {"ms": 1.0, "gflops": 1.0, "accuracy": 50.0, "loss_fall": fall}
        return 1.0, json.dumps(figures)

    monkeypatch.setattr("benchmarks.bench.execute", execute)
    monkeypatch.setattr("benchmarks.rivals.python", lambda *_: "python")
    options = {"device": "cuda", "jobs": ["w7", "w8"], "rounds": 1}
    bench = Bench(tmp_path, pcgraph.data.SAMPLE, tmp_path, **options)
    speed, _ = SUITES["peers"](bench)
    assert [row["job"] for row in speed.rows] == ["w7", "w8", "geometric mean"]
    assert bench.failures == ["w7: inductor does not learn"]
    for job, environment in launched:
        assert job["device"] == environment["JAX_PLATFORMS"] == "cuda"
        assert job["products"] == environment["JAX_DEFAULT_MATMUL_PRECISION"] == "float32"
        assert not job["tf32"]


def test_an_unknown_suite_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["pears"])
    assert "unknown suite 'pears'; choose from peers" in capsys.readouterr().err
