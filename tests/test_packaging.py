import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import networkx as nx
from hatchling.builders.wheel import WheelBuilder

CHECKOUT = Path(__file__).parents[1]
RUN = """
import sys, pcgraph.cli
from pcgraph.system.resources import GRAMMARS
assert GRAMMARS.is_relative_to(sys.argv.pop(1)), GRAMMARS
try:
    pcgraph.cli.main()
finally:
    assert not {"pandas", "torch._dynamo"} & sys.modules.keys()
"""


def test_an_installed_wheel_finds_the_grammar_the_topologies_and_the_sample(tmp_path):
    (wheel,) = WheelBuilder(str(CHECKOUT)).build(directory=str(tmp_path), versions=["standard"])
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run(
        [*pip, "--no-index", "--no-deps", "--no-compile", "--target", site, wheel], check=True
    )
    assert list(site.glob("bin/pcgraph*"))

    line = "run bpcn --mode classify --items 2000 --test-items 100 --epochs 3 --json"
    ending = subprocess.run(
        [sys.executable, "-c", RUN, site, *line.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        stdout=subprocess.PIPE,
        check=True,
    )
    assert json.loads(ending.stdout)["classify"]["accuracy"] > 0.7


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions and for type hints count too."""
    paths = {
        ".".join(path.relative_to(CHECKOUT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (CHECKOUT / "pcgraph").rglob("*.py")
    }
    graph = nx.DiGraph()
    for module in paths.keys() - {"pcgraph"}:  # which imports all the rest, but only when asked
        for node in ast.walk(ast.parse(paths[module].read_bytes())):
            if isinstance(node, ast.Import):
                graph.add_edges_from((module, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                for name in (f"{node.module}.{alias.name}" for alias in node.names):
                    graph.add_edge(module, name if name in paths else node.module)
    assert graph.has_edge("pcgraph.trainer", "pcgraph.network")
    assert [each for each in nx.strongly_connected_components(graph) if len(each) > 1] == []
