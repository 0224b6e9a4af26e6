import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pcgraph
from pcgraph import Network, Trainer
from pcgraph.experiment.runner import Run
from pcgraph.learning import checkpoints

RUN = "run both.pct --data train.npz --test-data test.npz"


def model_in(folder):
    return Path(folder, "model.safetensors").read_bytes()


def failing(monkeypatch, owner, name, call, error):
    """Make the `call`th call of a function raise."""
    original, calls = getattr(owner, name), []

    def counted(*arguments, **keywords):
        calls.append(None)
        if len(calls) == call:
            raise error
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, counted)


@pytest.fixture(autouse=True)
def _checkpoint_every_epoch(monkeypatch):
    monkeypatch.setattr(checkpoints, "TIME_SHARE", float("inf"))


def test_each_run_gets_a_folder_of_its_own(pcg):
    for seed in range(3):
        pcg(f"{RUN} --epochs 1 --seed {seed}")
    assert len({model_in(folder) for folder in Path("runs").iterdir()}) == 3


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (Trainer, "step", 2),
        (Trainer, "step", 11),
        (Network, "save", 1),
        (Run, "answer", 1),
    ],
    ids=["in the first epoch", "in the third", "before the model is saved", "in a query"],
)
def test_after_ctrl_c_resume_ends_with_the_same_model(pcg, monkeypatch, owner, name, call):
    expected = pcg(f"{RUN} --out unbroken --json").metrics
    failing(monkeypatch, owner, name, call, KeyboardInterrupt)
    ending = pcg(RUN)
    assert ending.code == 130
    assert "--resume" in ending.err
    assert pcg(f"{RUN} --resume --json").metrics == expected
    (folder,) = Path("runs").iterdir()
    assert model_in(folder) == model_in("unbroken")


KILLED_WHILE_WRITING = """
import os, psutil
from pcgraph.cli import main
from pcgraph.experiment.runner import Run
from pcgraph.learning import checkpoints
checkpoints.TIME_SHARE, calls = float("inf"), []
def fsync(descriptor):
    calls.append(None)
    if len(calls) == 4:  # resolved.pct, and then the third checkpoint
        os.ftruncate(descriptor, 100)
        psutil.Process().kill()
os.fsync = fsync
main()
"""


def test_after_a_kill_amid_a_checkpoint_resume_ends_with_the_same_model(pcg):
    line = f"{RUN} --out out"
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, *line.split()])
    assert killed.returncode == (signal.SIGTERM if os.name == "nt" else -signal.SIGKILL)
    with Path("out/log.jsonl").open("a") as log:
        log.write('{"event": "ep')
    assert "add --resume" in pcg(line).err
    assert "another seed" in pcg(f"{line} --resume --seed 1").err
    resolved = Path("out/resolved.pct").read_text()
    assert "cannot resume" in pcg(f"{line} --resume --set train.lr=0.5").err
    assert Path("out/resolved.pct").read_text() == resolved
    assert "resuming after epoch 2" in pcg(f"{line} --resume").err
    pcg(f"{RUN} --out unbroken")
    assert model_in("out") == model_in("unbroken")
    assert sorted(os.listdir("out")) == sorted(os.listdir("unbroken"))  # noqa: PTH208
    events = [json.loads(line)["event"] for line in Path("out/log.jsonl").read_text().splitlines()]
    assert events[-1] == "end"


def test_resume_leaves_a_finished_run_and_a_foreign_folder_alone(pcg):
    expected = pcg(f"{RUN} --out out --resume --json").metrics
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert pcg(f"{RUN} --out out --resume --json").metrics == expected
    assert "other settings" in pcg(f"{RUN} --out out --resume --epochs 9").err
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    assert "never overwrites" in pcg(f"{RUN} --out . --resume").err


def test_a_folder_that_is_being_written_cannot_be_resumed(pcg):
    endings = []

    def resume(trainer, epoch):
        endings.append(pcg(f"{RUN} --epochs 1 --out out --resume"))

    data = {"data": "train.npz", "test_data": "test.npz"}
    pcgraph.run("both.pct", **data, epochs=1, out="out", callbacks=[resume])
    assert [ending.code for ending in endings] == [2]
    assert "still running in out" in endings[0].err
    assert "had finished" in pcg(f"{RUN} --epochs 1 --out out --resume").err


def test_a_full_disk_exits_1_and_leaves_the_last_checkpoint(pcg, monkeypatch):
    failing(monkeypatch, os, "fsync", 5, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
    ending = pcg(f"{RUN} --out out")
    assert ending.code == 1
    assert "No space left on device" in ending.err
    assert f"The last good checkpoint is {Path('out/checkpoint.safetensors')}" in ending.err
    assert "resuming after epoch 3" in pcg(f"{RUN} --out out --resume").err


def test_a_divergence_exits_1_and_the_next_run_works(pcg):
    ending = pcg(f"{RUN} --out out --set train.lr=1e12 --set train.optimizer=sgd")
    assert ending.code == 1
    assert "finite" in ending.err
    assert not Path("out/model.safetensors").exists()
    assert json.loads(Path("out/log.jsonl").read_text().splitlines()[-1])["event"] == "stop"
    assert pcg(f"{RUN} --json").metrics["classify"]["accuracy"] == 1


def test_an_unforeseen_failure_exits_1_without_a_traceback(pcg, monkeypatch):
    failing(monkeypatch, Trainer, "step", 1, MemoryError("no more"))
    ending = pcg(RUN)
    assert ending.code == 1
    assert "error: MemoryError: no more" in ending.err
