import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from pcgraph import pictures
from pcgraph.cli import main
from pcgraph.experiment.run_folder import RunFolder
from pcgraph.modes.outcome import Outcome
from tests.app.samples import BIDIRECTIONAL, FEED_FORWARD, WORDS, stripes


@dataclass
class Ending:
    code: int
    out: str
    err: str

    @property
    def metrics(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def pcg(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in a folder with two topologies and their data."""
    monkeypatch.chdir(tmp_path)
    Path("both.pct").write_text(BIDIRECTIONAL)
    Path("forward.pct").write_text(FEED_FORWARD)
    for name, count, seed in [("train", 60, 0), ("test", 103, 1)]:
        images, labels = stripes(count, seed)
        np.savez(name, images=images, labels=WORDS[labels])

    def command(line):
        with pytest.raises(SystemExit) as ending:
            main(line.split())
        return Ending(ending.value.code, *capsys.readouterr())

    return command


@pytest.fixture(autouse=True)
def _skip_rendering(request, monkeypatch):
    """Pictures are most of a tiny run's time, so only a few tests draw them."""
    if "rendering" not in request.fixturenames:
        monkeypatch.setattr(Outcome, "picture", lambda outcome, mode: None)
        monkeypatch.setattr(pictures, "training_curves", lambda history: None)
        monkeypatch.setattr(RunFolder, "_write_picture", lambda *_: None)


@pytest.fixture
def rendering():
    """Ask for this to get real PNG files."""
