"""`pcgraph run --lesion`."""

import numpy as np
import pytest

from pcgraph import Network
from pcgraph.cli import main
from tests.app.samples import FEED_FORWARD, same_weights, stripes


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as ending:
        main(["run", *arguments, "--test-data", "items.npz", "--mode", "classify", "--json"])
    return ending.value.code, capsys.readouterr().err


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pcgraph.modes.outcome.Outcome.picture", lambda outcome, mode: None)
    monkeypatch.setattr("pcgraph.pictures.training_curves", lambda history: None)
    monkeypatch.setattr("pcgraph.experiment.run_folder.RunFolder._write_picture", lambda *_: None)
    (tmp_path / "net.pct").write_text(FEED_FORWARD)
    for name, seed in [("train", 0), ("items", 1)]:
        images, labels = stripes(30, seed)
        np.savez(name, images=images, labels=labels)


def test_it_cuts_the_queries_and_not_the_training(capsys):
    halves = ["--lesion", "hidden[:8]", "--lesion", "image -> hidden[8:]"]
    assert run(capsys, "net.pct", "--data", "train.npz", "--out", "whole")[0] == 0
    assert run(capsys, "net.pct", "--data", "train.npz", "--out", "cut", *halves)[0] == 0
    assert run(capsys, "whole/model.safetensors", "--out", "again", *halves)[0] == 0
    assert same_weights(*(Network.load(f"{name}/model.safetensors") for name in ("whole", "cut")))
    found = [
        set(np.load(f"{name}/classify.npz")["predicted"]) for name in ("whole", "cut", "again")
    ]
    assert [len(classes) for classes in found] == [3, 1, 1]


def test_a_misspelt_part_is_refused_before_training(capsys, monkeypatch):
    monkeypatch.setattr("pcgraph.Trainer.fit", lambda *_, **__: pytest.fail("it trained"))
    code, message = run(capsys, "net.pct", "--data", "train.npz", "--lesion", "image -> hiden")
    assert code != 0
    assert "did you mean 'hidden'" in message
