"""Mask files, graphs in and out, and drawings."""

import networkx as nx
import numpy as np
import pytest
from matplotlib.colors import to_hex
from scipy import sparse

from pcgraph.drawing import draw
from pcgraph.errors import TopologyError, UsageError
from pcgraph.language import load, parse
from pcgraph.topology import Topology
from pcgraph.topology.drawing import figure

MASK = np.array([[0, 1, 1, 0], [0, 0, 1, 0], [1, 0, 0, 1], [0, 0, 0, 0]])
WRITERS = {
    "m.npy": lambda path: np.save(path, MASK),
    "m.npz": lambda path: np.savez(path, anything=MASK * 0.5),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csr_array(MASK)),
    "m.graphml": lambda path: nx.write_graphml(nx.DiGraph(np.argwhere(MASK)[::-1].tolist()), path),
    "m.edgelist": lambda path: nx.write_edgelist(nx.DiGraph(MASK), path),
    "m.txt": lambda path: np.savetxt(path, np.argwhere(MASK), fmt="%d"),
    "m.csv": lambda path: path.write_bytes(
        b"\xef\xbb\xbffrom;to;w\r\n0;1;1\r\n\r\n0;2;0,5\r\n1;2;1\r\n2;0;1\r\n2;3;1\r\n3;0;0,0\r\n"
    ),
}


def written(folder, text):
    (folder / "net.pct").write_text(text)
    return folder / "net.pct"


@pytest.mark.parametrize("name", WRITERS)
def test_a_mask_file_is_source_by_target(tmp_path, name):
    WRITERS[name](tmp_path / name)
    topology = load(written(tmp_path, f'neurons a[4], b[4]\na <-> b (mask="{name}")'))
    expected = np.block([[0 * MASK, MASK], [MASK.T, 0 * MASK]])
    np.testing.assert_array_equal(topology.mask().toarray(), expected)
    (tmp_path / name).unlink()
    assert parse(str(topology)) == topology


def test_one_mask_covers_an_assembly(tmp_path):
    np.save(tmp_path / "m.npy", MASK)
    topology = load(written(tmp_path, 'neurons a[3], b[1]\nassembly a, b (mask="m.npy")'))
    np.testing.assert_array_equal(parse(str(topology)).mask().toarray(), MASK)
    assert [edge.name for edge in topology.edges] == ["a -> a:forward", "a -> b:forward"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gone.npy", "no such file"),
        ("m.npy", r"is 4 x 4, but \[source, target\] is 4 x 3"),
        ("cut.npy", "cannot read the mask"),
        ("bad.csv", "line 2 has 'x'"),
        ("matrix.csv", "is 4 x 4"),
    ],
)
def test_a_bad_mask_file_is_reported_where_it_is_named(tmp_path, name, cause):
    np.save(tmp_path / "m.npy", MASK)
    np.savetxt(tmp_path / "matrix.csv", MASK, fmt="%d", delimiter=",")
    (tmp_path / "cut.npy").write_bytes((tmp_path / "m.npy").read_bytes()[:-9])
    (tmp_path / "bad.csv").write_text("0,1\n1,x\n1,2\n")
    with pytest.raises(TopologyError, match=f"net.pct:2:14: .*{cause}"):
        load(written(tmp_path, f'neurons a[4], b[3]\na -> b (mask="{name}")'))


@pytest.mark.parametrize("density", [0.05, 0.5, 1])
def test_from_mask_keeps_every_connection_through_text(density):
    mask = np.random.default_rng(0).random((12, 12)) < density
    topology = Topology.from_mask(mask, {"y": 1, "h": 7, "x": (2, 2)}, sensory=["x", "y"])
    again = parse(str(topology))
    assert (again, again.input, again.label) == (topology, "x", "y")
    np.testing.assert_array_equal(again.mask().toarray(), mask)


def test_a_graph_of_neurons_goes_in_and_out():
    graph = nx.watts_strogatz_graph(20, 4, 0.3, seed=0)
    topology = Topology.from_networkx(graph, {"x": range(4), "y": [4, 5]}, sensory=["x", "y"])
    assert set(topology.to_networkx(neurons=True).edges) == set(graph.to_directed().edges)
    assert Topology.from_networkx(nx.parse_graphml(topology.to_graphml(neurons=True))) == topology


def test_a_graph_of_groups_goes_in_and_out():
    topology = parse(
        "sensory x[2, 2], y\nlayers h[3] * 2 (activation=tanh)\n"
        "bidirectional x -> h -> y (density=0.5)\nresidual h"
    )
    assert Topology.from_networkx(topology.graph) == topology
    assert Topology.from_networkx(nx.parse_graphml(topology.to_graphml())) == topology
    assert '"y" -> "h.2" [label="backward 0.5", style=dashed]' in topology.to_dot()


def test_the_drawn_mask_is_the_mask():
    topology = parse("sensory x[3]\nneurons h[4]\nx[0:2] <-> h\nrecurrent h")
    image = figure(topology).axes[1].images[0].get_array()
    drawn = [[to_hex(pixel.clip(0, 1)) != "#ffffff" for pixel in row] for row in image]
    np.testing.assert_array_equal(drawn, topology.mask().toarray())


def test_drawings_are_png_svg_or_pdf(tmp_path):
    huge = parse("sensory x\nneurons h[1000000]\nassembly x, h (density=0.1)")
    assert b"<svg" in draw(huge, tmp_path / "a.svg").read_bytes()
    assert huge._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(UsageError, match=r"\.png, an \.svg or a \.pdf"):
        draw(huge, tmp_path / "a.doc")
