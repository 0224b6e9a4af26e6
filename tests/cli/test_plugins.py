"""`--plugins`: the user's own modules on the command line."""

import json
import sys
from pathlib import Path

import cloudpickle
import pytest

from pcgraph.topology import plugins
from pcgraph.topology.options import PLUGINS

CODE = """
import pcgraph, torch
from beside_the_plugins import INPUTS
print("not a result")

def thin(sources, target, more=0):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(INPUTS, target[0] + more))

pcgraph.register_module("thin", thin)
"""
NET = "param more = 0\nsensory image, label\nimage -> label (connect=thin, more=more)\n"
OWN = "own.pct --data train.npz --plugins code/own.py"
PARAMETERS = 36 * 3 + 3 + 3


@pytest.fixture(autouse=True)
def files(pcg, monkeypatch):
    monkeypatch.setitem(PLUGINS, "module", {})
    monkeypatch.setattr(plugins, "FILES", [])
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("code").mkdir()
    Path("code/own.py").write_text(CODE)
    Path("code/beside_the_plugins.py").write_text("INPUTS = 36")
    Path("own.pct").write_text(NET)


def test_a_saved_model_needs_the_file_again(pcg):
    trained = pcg(f"run {OWN} --epochs 1 --out first --json").metrics
    PLUGINS["module"].clear()
    refused = pcg("run first/model.safetensors")
    assert refused.code == 2
    assert "needs a plug-in for connect 'thin'" in refused.err
    assert pcg("run first/model.safetensors --plugins code/own.py --json").metrics == trained


def test_check_builds_the_module_to_count_it_and_to_see_its_shape(pcg):
    assert f"{PARAMETERS} parameters" in pcg(f"check {OWN}").out
    wrong = pcg(f"check {OWN} --set more=1").err
    assert "own.pct, line 3: " in wrong
    assert "gives [batch, 4], but 'label' needs [batch, 3]" in wrong


def test_a_sweep_counts_the_module_and_can_send_it_to_workers(pcg):
    (row,) = json.loads(pcg(f"sweep {OWN} --epochs 1 --workers 0 --out s --json").out)
    assert row["parameters"] == PARAMETERS
    assert "run best.pct --plugins code/own.py" in Path("s/best.pct").read_text()
    sent = cloudpickle.loads(cloudpickle.dumps(PLUGINS["module"]))
    assert sent["thin"]([(6, 6)], (3,))[1].weight.shape == (3, 36)


@pytest.mark.parametrize(
    ("code", "cause"), [(None, "there is no file 'bad.py'"), ("\n1 / 0", "bad.py, line 2: Zero")]
)
def test_a_bad_file_is_a_mistake(pcg, code, cause):
    if code:
        Path("bad.py").write_text(code)
    ending = pcg("draw own.pct --plugins bad.py")
    assert ending.code == 2
    assert cause in ending.err
