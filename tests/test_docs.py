"""The examples, the shipped topologies and the docs' snippets all run."""

import re
import runpy
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import pcgraph
from pcgraph import defaults

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/**/*.md")]
SHAPES = {"image": (28, 28), "label": (10,)}
TABLE = {"image": (3,), "label": (1,)}


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(ROOT)))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each(PAGES)
def test_snippets_run_and_links_lead_somewhere(path):
    text, namespace = path.read_text(encoding="utf-8"), {"__name__": "snippet"}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(code, namespace)
        elif language == "pct":
            assert pcgraph.parse(code).groups
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", text)
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_imports_point_the_way_that_the_architecture_page_says():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    cells = re.findall(r"^\| (.*?) \|", page.partition("\n## ")[0], re.M)[1:]
    order = re.findall(r"`(\w+)", " ".join(cells))
    upward = set()
    for path in (ROOT / "pcgraph").rglob("*.py"):
        part = Path(path.relative_to(ROOT).parts[1]).stem
        if not part.startswith("__"):
            used = re.findall(r"^ *from pcgraph(?:\.| import )(\w+)", path.read_text("utf-8"), re.M)
            upward |= {(part, other) for other in used if other in order[order.index(part) + 1 :]}
    assert upward == set()


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("one_model", r"classify: 9\d\.\d% right\ngenerate:\n(?s:.*)##(?s:.*)mse 0\.02"),
        ("step_by_step", r"\[-?0\., 1\., 1\., -?0\.\]"),
        ("hetero_associative", r"left -> right: 30 of 30(?s:.*)right -> left: 30 of 30"),
    ],
)
def test_examples(name, printed, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert re.search(printed, capsys.readouterr().out)


def percentages(name, capsys, *arguments, **keywords):
    """The first one on each line that the example prints, by the line's heading."""
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"](*arguments, **keywords)
    lines = re.findall(r"^(.*?): ([\d.]+)%", capsys.readouterr().out, re.M)
    return {heading: float(figure) for heading, figure in lines}


def test_spreading_a_scent_needs_the_cycle(capsys):
    found = percentages("scent", capsys, epochs=6)
    assert found["with the cycle"] > found["without the cycle"] + 5


def test_a_wiring_learns_beside_its_controls(capsys):
    chances = [[0, 0.2, 0], [0, 0.1, 0.4], [0, 0, 0]]
    wiring = nx.stochastic_block_model([64, 60, 10], chances, seed=0, directed=True)
    Path("cells.csv").write_text("from,to\n" + "\n".join(f"c{a},c{b}" for a, b in wiring.edges))
    found = percentages("worm", capsys, "cells.csv", epochs=10)
    assert found.pop("the commonest class") < 15
    assert len(found) == 3
    assert min(found.values()) > 50


@pytest.mark.parametrize(
    ("name", "params", "least"),
    [
        ("pcn", {"width": 128}, 0.85),
        ("bpcn", {"width": 128}, 0.85),
        ("bpcn_carved", {"width": 64}, 0.8),
        ("san", {"size": 64}, 0.8),
        ("san_sparse", {"size": 64}, 0.8),
        ("residual", {"width": 64}, 0.85),
        ("recurrent", {"width": 64}, 0.8),
        ("generative", {"width": 64}, 0.6),
    ],
)
def test_shipped_topologies_learn_to_classify(name, params, least):
    assert defaults.advice(defaults.resolve(pcgraph.load(name, shapes=SHAPES), fit=True)) == []
    run = pcgraph.run(name, mode="classify", params=params, epochs=3, test_items=300)
    assert run.metrics["classify"]["accuracy"] >= least


@pytest.mark.parametrize(("name", "width"), [("pcn", 64), ("bpcn", 128), ("bpcn_carved", 64)])
def test_shipped_settings_learn_a_small_table(name, width):
    x = np.random.default_rng(0).uniform(30, 200, (150, 3))
    y = x @ [3000, -1000, 50] + 200_000
    net = pcgraph.Network(pcgraph.load(name, params={"width": width}, shapes=TABLE))
    pcgraph.Trainer(net).fit(x[:120], y[:120])
    assert np.mean((net.predict(x[120:]).numpy().ravel() - y[120:]) ** 2) < 0.02 * y.var()


@pytest.mark.parametrize("name", ["memory", "bpcn_memory"])
def test_shipped_memories_recall_from_half(name):
    assert pcgraph.run(name, mode="recall", items=30).metrics["recall"]["excellent"] == 1


@each(sorted(ROOT.glob("examples/thesis/*.pct")))
def test_thesis_files_lower_their_energy(path):
    small = {"n": 830} if path.stem.startswith("san") else {"width": 16}
    params = {**small, "train.steps": 5, "train.lr": 1e-3}
    run = pcgraph.run(path, params=params, items=30, test_items=10, epochs=3)
    assert run.history[-1].energy < run.history[0].energy
