import json
import os
import subprocess
import sys
import time
from concurrent.futures import Future
from pathlib import Path

import psutil
import pytest

import pcgraph
from pcgraph.search.scheduler import Scheduler
from pcgraph.search.trials import Job
from pcgraph.search.workers import WorkerDied
from pcgraph.topology.options import PLUGINS
from tests.app.samples import network
from tests.search.helpers import journal

SWEEP = "sweep both.pct --data train.npz --mode complete --epochs 1 --json"


def test_a_killed_sweep_loses_no_trial_repeats_none_and_leaves_no_worker(pcg):
    line = f"{SWEEP} --over train.lr=0.01,0.02,0.03,0.04 --seeds 3"
    command = [sys.executable, "-m", "pcgraph", *line.split(), "--workers", "2", "--out", "s"]
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as sweep:
        while not journal("s") and sweep.poll() is None:
            time.sleep(0.005)
        workers = sweep.children(recursive=True)
        sweep.kill()
    before = journal("s")
    assert 0 < len(before) < 12
    assert len(workers) >= 2

    resumed = pcg(f"{line} --workers 0 --out s --resume").metrics
    assert journal("s")[: len(before)] == before
    assert len({trial["key"] for trial in journal("s")}) == len(journal("s")) == 12
    assert resumed == pcg(f"{line} --workers 0").metrics
    for _ in range(200):
        if not (alive := [w for w in workers if w.is_running() and w.status() != "zombie"]):
            break
        time.sleep(0.05)
    assert not alive


def test_a_local_worker_that_dies_is_replaced_and_has_the_plugins(pcg, caplog, monkeypatch):
    monkeypatch.setitem(PLUGINS, "activation", {})
    pcgraph.register_activation("half", lambda x: x / 2)

    def dies_once(run):
        if not Path("died").exists():
            Path("died").touch()
            psutil.Process().kill()
        return True

    hidden = {"min_hidden": 1, "max_size": 4, "activations": ["half"]}
    found = pcgraph.explore(dies_once, data="train.npz", epochs=0, trials=1, workers=1, **hidden)
    assert [(trial.status, trial.holds) for trial in found.trials] == [("done", True)] * 5  # seeds
    assert "a worker died" in caplog.text


def test_a_search_goes_on_when_loky_replaces_a_worker_that_has_grown(pcg, caplog, recwarn):
    def grows_in_its_second_trial(run):
        with Path("pids").open("a") as file:
            print(os.getpid(), file=file)
        if len(Path("pids").read_text().split()) == 2:
            loky = sys.modules["loky.process_executor"]
            loky._MAX_MEMORY_LEAK_SIZE, loky._MEMORY_LEAK_CHECK_DELAY = -(2**60), -1
        return False

    tiny = {"data": "train.npz", "epochs": 0, "max_size": 8}
    found = pcgraph.explore(grows_in_its_second_trial, trials=4, workers=1, **tiny)
    assert [trial.status for trial in found.trials] == ["done"] * 4
    first, second, third, fourth = Path("pids").read_text().split()
    assert first == second != third == fourth
    assert not [each for each in (*caplog.messages, *map(str, recwarn)) if "worker" in each]


def test_a_trial_that_kills_every_worker_is_given_up():
    class Doomed:
        size, starts = 1, 0

        def start(self, job):
            self.starts += 1
            future = Future()
            future.set_result(None)
            return future

        def result(self, future):
            raise WorkerDied

    workers, jobs = Doomed(), [None, Job(network().topology, 0)]
    trials = Scheduler(workers).run(lambda: jobs and jobs.pop())
    assert ([trial.status for trial in trials], workers.starts) == (["crashed"], 3)


@pytest.mark.skipif(sys.platform != "linux", reason="on_ray.py confines Ray on Linux only")
def test_a_sweep_on_ray_outlives_a_worker_killed_mid_trial(pcg):
    line = f"{SWEEP} --over width=2,3,4"
    ending = subprocess.run(
        [sys.executable, Path(__file__).with_name("on_ray.py"), *line.split(), "--out", "s"],
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert ending.returncode == 0, ending.stderr
    assert "a worker died" in ending.stderr
    assert len(journal("s")) == 3
    assert json.loads(ending.stdout) == pcg(f"{line} --workers 0").metrics
