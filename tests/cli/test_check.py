import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import pcgraph
from tests.app.samples import SETTLING

WITHOUT_TORCH = """
import runpy, sys
try:
    runpy.run_module("pcgraph", run_name="__main__")
finally:
    assert not {"torch", "matplotlib"} & sys.modules.keys()
"""


def test_check_imports_no_torch_and_sizes_a_shipped_topology_as_for_mnist(tmp_path):
    command = [sys.executable, "-c", WITHOUT_TORCH, "check", "pcn", "--set", "width=8"]
    ending = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ending.returncode == 0, ending.stderr
    assert "as for MNIST" in ending.stderr
    assert f"{784 * 8 + 8 * 8 + 8 * 10:,} weights" in ending.stdout


def test_a_network_too_large_is_refused_with_its_estimate_before_torch_is_imported(pcg):
    line = "bpcn --set width=2000000"
    ending = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, "run", *line.split()], capture_output=True, text=True
    )
    checked = pcg(f"check {line}")
    assert ending.returncode == checked.code == 2
    assert all(re.search(r"needs about [\d,.]+ GB", text) for text in (ending.stderr, checked.err))


def test_check_counts_what_the_network_holds(pcg):
    ending = pcg("check both.pct --data train.npz")
    assert "image[6, 6], label[3] are from train.npz" in ending.err
    net = pcgraph.Network(pcgraph.load("both.pct", shapes={"image": (6, 6), "label": (3,)}))
    held = sum(parameter.numel() for parameter in net.parameters())
    assert f"3 groups, 55 neurons, 4 edges, {held:,} parameters" in ending.out
    assert pcg("run both.pct --data train.npz --out r").code == 0
    assert pcg("check r/model.safetensors").out == ending.out


def test_check_shows_precisions_and_the_plan(pcg):
    text = "sensory a[100]\nneurons b[50]\na -> b (density=0.01)\nerror forward (precision=0.25)"
    Path("thin.pct").write_text(text)
    ending = pcg("check thin.pct --plan")
    assert "MNIST" not in ending.err
    assert re.search(r"b +free +50 +50 +relu +forward 0.25", ending.out)
    assert re.search(r"a -> b +forward +50 .* sparse +1% of its connections", ending.out)


def test_check_and_run_warn_of_an_option_with_no_effect(pcg):
    for command in ("check", "run --epochs 1"):
        ending = pcg(f"{command} forward.pct --data train.npz --set train.rule=zil")
        assert ending.code == 0
        assert "warning: 'steps' has no effect" in ending.err


def test_a_mistake_keeps_its_brackets_and_its_caret(pcg):
    line = f"sensory a[2], b[2], {'c' * 70}[2] (activation=rleu)"
    Path("bad.pct").write_text(f"{line}\na -> b")
    ending = pcg("check bad.pct")
    assert ending.code == 2
    assert "did you mean 'relu'" in ending.err
    shown, caret = next(pair for pair in pairwise(ending.err.splitlines()) if "^" in pair[1])
    assert shown[caret.index("^") :].startswith(("rleu", "activation"))
    assert "[2]" in shown


def test_fmt_keeps_comments_and_changes_nothing_if_a_file_is_wrong(pcg):
    messy = "sensory  a[2],b[ 2 ]  # both\na->b\n"
    Path("messy.pct").write_text(messy)
    Path("messy.pct").chmod(0o640)
    mode = Path("messy.pct").stat().st_mode
    Path("wrong.pct").write_text("a -> (")
    assert pcg("fmt --check messy.pct").code == 1
    assert "wrong.pct:1" in pcg("fmt messy.pct wrong.pct").err
    assert Path("messy.pct").read_text() == messy
    assert pcg("fmt messy.pct").code == pcg("fmt --check messy.pct").code == 0
    assert Path("messy.pct").read_text() == "sensory a[2], b[2]  # both\na -> b\n"
    assert Path("messy.pct").stat().st_mode == mode


@pytest.mark.parametrize(
    ("options", "path", "mark"), [("", "both-2.png", b"PNG"), ("--out net.svg", "net.svg", b"<svg")]
)
def test_draw_writes_a_picture(pcg, options, path, mark):
    Path("both.png").write_text("precious")
    assert pcg(f"draw both.pct {options}").code == 0
    assert mark in Path(path).read_bytes()[:500]
    assert Path("both.png").read_text() == "precious"


def test_check_prints_the_file_that_a_run_keeps(pcg):
    Path("bare.pct").write_text(SETTLING)
    resolved = pcg("check bare.pct --data train.npz --resolved").out
    assert re.search(r"settle=\d+,  # \w", resolved)
    assert re.search(r"batch=16, epochs=2,  # as written", resolved)
    assert re.search(r"# precision of image:backward: \w", resolved)
    whole = pcg("check bare.pct --data train.npz").out
    assert whole.startswith(resolved)
    assert "memory to train" in whole.removeprefix(resolved)
    assert pcg("run bare.pct --data train.npz --out r").code == 0
    assert Path("r/resolved.pct").read_text() == resolved


def test_run_prints_the_defaults_that_follow_from_a_setting(pcg):
    ending = pcg("run forward.pct --data train.npz --epochs 1 --set train.optimizer=adam --out a")
    assert re.search(r"weight_decay=0: adam", ending.err)
    ending = pcg("run pcn --data train.npz --epochs 1 --set width=4 --set depth=7 --out b")
    assert f"steps={pcgraph.load('b/resolved.pct').train['steps']}" in ending.err
