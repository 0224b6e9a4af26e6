import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import pcgraph
from tests.app.samples import BIDIRECTIONAL, stripes
from tests.distributed import cases

HERE = Path(__file__).parent


def torchrun(*arguments):
    if sys.platform != "linux":
        pytest.skip("torchrun.py keeps to this machine on Linux only")
    ending = subprocess.run(
        [sys.executable, HERE / "torchrun.py", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(HERE.parents[1])},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert ending.returncode == 0, ending.stderr
    return ending


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def ranks(folder):
    torchrun(HERE / "cases.py", folder)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("case", cases.CASES)
def test_two_processes_learn_what_one_does(ranks, case):
    weights, history = cases.train(case)
    torch.testing.assert_close(ranks[0][case][0], weights)
    torch.testing.assert_close(ranks[1][case][0], ranks[0][case][0], rtol=0, atol=0)
    np.testing.assert_allclose(ranks[0][case][1], history, rtol=1e-4)


def test_running_statistics_are_averaged_and_constants_stay(ranks):
    first, second, alone = ranks[0]["buffers"], ranks[1]["buffers"], cases.buffers()
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first["running_mean"], alone["running_mean"])
    assert first["mask"].equal(torch.tensor([0.1, -torch.inf, 0.7]))


def test_all_stop_and_resume_with_the_leader(ranks, folder):
    for rank in ranks:
        torch.testing.assert_close(rank["resumed"][0], rank["il"][0], rtol=0, atol=0)
    assert [path.name for path in folder.glob("checkpoint*")] == ["checkpoint-0"]


def test_a_batch_pools_each_parameter_once_and_under_cpc_at_each_step(ranks):
    first, last = 36 * 16 + 16, 16 * 3 + 3
    # At cpc's first step of four, the error has not yet reached the first layer.
    gradients = [first + last, first + last, 4 * last + 3 * first]
    for pooled, values in zip(ranks[0]["bytes"], gradients, strict=True):
        assert 4 * values <= pooled <= 4 * (values + 2 * 16 + 10)


def test_processes_that_differ_are_refused(ranks):
    assert all("differ in seed" in rank["refusal"] for rank in ranks)


def test_the_command_trains_in_two_processes_and_one_writes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.pct").write_text(BIDIRECTIONAL)
    images, labels = stripes(60)
    np.savez("items", images=images, labels=labels)
    line = "run net.pct --data items.npz --items 33 --set train.eps=1e-6 --json"
    ending = torchrun("-m", "pcgraph", *line.split())

    alone = pcgraph.run("net.pct", data="items.npz", items=33, params={"train.eps": 1e-6})
    (out,) = Path("runs").iterdir()
    together = pcgraph.Network.load(out / "model.safetensors")
    torch.testing.assert_close(together.tensors(), alone.net.tensors(), rtol=1e-3, atol=1e-4)
    assert json.loads(ending.stdout) == alone.metrics
    assert ending.stderr.count("in 2 processes") == 1
    assert (out / "log.jsonl").read_text().count('"event": "epoch"') == 6
