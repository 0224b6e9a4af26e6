"""Connectomes as people save them: their formats, their neurons' names and their weights."""

import gzip

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from pcgraph.errors import TopologyError
from pcgraph.language import format_source, load, parse
from pcgraph.topology import Builder, Topology, limits

NAMES = ("ASEL", "AWA", "AWB", "DA1")
W = np.array([[0, 3, 1, 0], [0, 0, 2, 0], [0, 0, 0, 5], [4, 0, 0, 0]])
FRAME = pd.DataFrame(W, NAMES, NAMES)
GRAPH = nx.from_pandas_adjacency(FRAME, nx.DiGraph)
EDGES = nx.to_pandas_edgelist(GRAPH)
NUMBERED = nx.to_pandas_edgelist(nx.DiGraph(W))
WORM = (
    "Source,Target,Weight,Type\nASEL , AWA  ,2,chemical\nASEL , AWB,1,chemical\nAWA,AWB,2,gap\n"
    "AWB,DA1,5,gap\nDA1,ASEL,4,gap\nASEL,AWA,1,gap\nDA1,AWA,0,gap\n"
)
GML_NODES = "".join(f'node [ id {i + 1} label "{name}" ]\n' for i, name in enumerate(NAMES))
GML_EDGES = "".join(
    f"edge [ source {i + 1} target {j + 1} value {W[i, j] / 2} ]\n" for i, j in np.argwhere(W)
)


def text(content):
    return lambda path: path.write_text(content)


NAMED = {
    "worm.csv": text(WORM),
    "worm.csv.gz": lambda path: path.write_bytes(gzip.compress(WORM.encode())),
    "title.csv": text(f"Wiring of a worm\n\n# by synapse\n{WORM}\n,,,\n"),
    "indexed.csv": lambda path: EDGES.to_csv(path, header=["a", "b", "c"]),
    "bare.tsv": lambda path: EDGES.to_csv(path, sep="\t", header=False, index=False),
    "order.csv": lambda path: EDGES.assign(pre_type="x", delay=0)[
        ["pre_type", "delay", "weight", "target", "source"]
    ].to_csv(path, header=["pre_type", "delay", "n", "bodyId_post", "bodyId_pre"], index=False),
    "r.txt": lambda path: EDGES.set_axis(range(1, 6)).to_csv(path, sep=" ", index_label=False),
    "comment.csv": lambda path: EDGES.iloc[:, [1, 0, 2]].to_csv(
        path, header=["# post", "pre", "weight"], index=False
    ),
    "savetxt.txt": lambda path: np.savetxt(path, W, header=" ".join(NAMES)),
    "latin.gml": lambda path: path.write_bytes(
        f'Creator "Zoë" graph [ directed 1\n{GML_NODES}{GML_EDGES * 2}]'.encode("latin-1")
    ),
    "edges.xlsx": lambda path: EDGES.to_excel(path),
    "edges.parquet": lambda path: EDGES.to_parquet(path),
    "nx.edgelist": lambda path: nx.write_edgelist(GRAPH, path),
    "nx.csv": lambda path: nx.write_edgelist(GRAPH, path, delimiter=","),
    "labelled.csv": lambda path: FRAME.to_csv(path),
    "corner.csv": lambda path: FRAME.to_csv(path, index_label="neuron"),
    "header.csv": lambda path: FRAME.to_csv(path, index=False),
    "counted.csv": lambda path: FRAME.reset_index(drop=True).to_csv(path),
    "rows.csv": lambda path: FRAME.to_csv(path, header=False),
    "shuffled.csv": lambda path: FRAME.iloc[:, [2, 0, 3, 1]].to_csv(path),
    "blanks.xlsx": lambda path: FRAME.replace(0, np.nan).to_excel(path),
    "r_matrix.txt": lambda path: FRAME.to_csv(path, sep=" ", index_label=False),
    "twice.gml": text(f"graph\n[ directed 1\n{GML_NODES}{GML_EDGES * 2}]"),
    "nx.gml": lambda path: nx.write_gml(GRAPH, path),
    "nx.graphml": lambda path: nx.write_graphml(GRAPH, path),
    "cells.mat": lambda path: io.savemat(
        path, {"A": sparse.csc_array(W), "xy": np.ones((4, 2)), "n": np.array(NAMES, object)}
    ),
    "struct.mat": lambda path: io.savemat(path, {"worm": {"A": W, "n": np.array(NAMES)}}),
    "named.npz": lambda path: np.savez(path, weights=W, labels=NAMES),
}
UNNAMED = {
    "plain.csv": lambda path: np.savetxt(path, W, delimiter=","),
    "blanks.csv": text(",3,1,\n,,2,\n,,,5\n4,,,\n"),
    "pandas.csv": lambda path: pd.DataFrame(W).to_csv(path),
    "no_index.csv": lambda path: pd.DataFrame(W).to_csv(path, index=False),
    "no_header.csv": lambda path: pd.DataFrame(W).to_csv(path, header=False),
    "indexed.csv": lambda path: NUMBERED.to_csv(path, header=["i", "j", "k"]),
    "comments.txt": text("% a b\n0 1 3 # one\n0 2 1\n# two\n1 2 2\n2 3 5\n3 0 4\n3 1 0\n"),
    "id.csv": lambda path: NUMBERED.to_csv(path, header=["i", "j", "k"], index_label="id"),
    "edge_no.csv": lambda path: NUMBERED.to_csv(path, header=[*"ijk"], index_label="Edge No."),
    "array.parquet": lambda path: NUMBERED.set_axis([*"012"], axis=1).to_parquet(path),
    "mixed.tsv": text("% asym\n0 1\t3\n0 2\t1\n1 2\t2\n2 3\t5\n3 0\t4\n"),
    "dicts.txt": text(
        "".join(f"{i} {j} {{'kind': 'a', 'weight': {w}}}\n" for (i, j), w in np.ndenumerate(W))
    ),
    "nx.gml": lambda path: nx.write_gml(nx.DiGraph(W).subgraph([3, 1, 2, 0]), path),
    "plain.mat": lambda path: io.savemat(path, {"A": W}),
}


def weights(topology, seed=0):
    """The N x N matrix of the weights that the edges start from."""
    matrix = np.zeros(topology.mask().shape)
    for edge in topology.edges:
        block = np.zeros(topology.pattern(edge, seed).shape)
        block[topology.pattern(edge, seed).dense()] = topology.mask_weights(edge, seed)
        matrix[np.ix_(topology.spans[edge.source], topology.spans[edge.target])] = block.T
    return matrix


def names(topology):
    return {name: group.names for name, group in topology.groups.items()}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "worm.csv").write_text(WORM)
    return tmp_path


def loaded(folder, source):
    (folder / "net.pct").write_text(source)
    return load(folder / "net.pct")


@pytest.mark.parametrize(("name", "write"), [*NAMED.items(), *UNNAMED.items()])
def test_each_format_gives_the_same_network(folder, name, write):
    write(folder / name)
    built = Topology.from_mask(name, {"a": 3, "b": 1}, init="mask")
    stated = loaded(folder, f'neurons a[3], b[1]\nassembly a, b (mask="{name}", init=mask)')
    expected = {"a": NAMES[:3], "b": NAMES[3:]} if write in NAMED.values() else dict.fromkeys("ab")
    for topology in (built, stated, parse(str(built)), parse(str(stated))):
        np.testing.assert_array_equal(weights(topology), W)
        assert names(topology) == expected


@pytest.mark.parametrize(
    ("content", "shape", "expected"),
    [
        ("0,1,0\n0,0,1\n1,0,0", (3, 3), [[0, 1, 0], [0, 0, 1], [1, 0, 0]]),
        ("A,B,C\n0,2,0\n0,0,1\n1,0,0", (3, 3), [[0, 2, 0], [0, 0, 1], [1, 0, 0]]),
        ("0,1\n1,2\n2,0", (3, 3), [[0, 1, 0], [0, 0, 1], [1, 0, 0]]),
        ("0,1\n1,2\n2,0", (3, 2), [[0, 1], [1, 2], [2, 0]]),
        (",i,j\n0,2,0\n1,0,1", (3, 3), [[0, 1, 0], [0, 0, 0], [1, 0, 0]]),
        ("1,2\n2,3\n3,1", (3, 3), [[0, 1, 0], [0, 0, 1], [1, 0, 0]]),
        ("720575940621039145,720575940621039146,7", (2, 2), [[0, 7], [0, 0]]),
        ("pre,post,synapses\n0,0,7\n1,1,0", (2, 2), [[7, 0], [0, 0]]),
        ("pre,post,type\n0,0,1\n1,1,0", (2, 2), [[1, 0], [0, 1]]),
        ('from,to,w\nA,B,"1,250"\nB,A,0.5', (2, 2), [[0, 1250], [0.5, 0]]),
        ("from;to;w\nA;B;1,250\nB;A;0,5", (2, 2), [[0, 1.25], [0.5, 0]]),
        ("id,7,5\n5,1,0\n7,0,2", (2, 2), [[0, 1], [2, 0]]),
        ("id,partner,weight\n0,1,5\n1,0,6", (2, 2), [[0, 5], [6, 0]]),
        ("edge,source,target\n1,A,B\n2,B,A", (2, 2), [[0, 1], [1, 0]]),
        ("a,b,Type,w\nA,B,Undirected,2\nB,B,Undirected,3", (2, 2), [[0, 2], [2, 3]]),
        ("from to kind\nx A B gap\ny B B gap", (2, 2), [[0, 1], [0, 1]]),
        (",X9.46d,a.b\n9/46d,0,1\na b,2,0", (2, 2), [[0, 1], [2, 0]]),
        ("from,to\nA,X,3\nB,Y,4", (2, 2), [[3, 0], [0, 4]]),
        ("0,1,2\nA,B,3\nB,A,4", (2, 2), [[0, 3], [4, 0]]),
        ("PreC,PostC,V1,V2\n0,3,1,0\n0,0,2,0\n0,0,0,5\n4,0,0,0", (4, 4), W),
        ("left,right\nA,B\nB,A", (2, 2), [[0, 1], [1, 0]]),
        ("A,X\nB,X\nB,Y\nB,Z", (2, 3), [[1, 0, 0], [1, 1, 1]]),
        (",X,Y,Z\nA,1,,\nB,,2,3", (2, 3), [[1, 0, 0], [0, 2, 3]]),
        (",,,\n,,1,\n,,,\n1,,,", (4, 4), [[0] * 4, [0, 0, 1, 0], [0] * 4, [1, 0, 0, 0]]),
    ],
)
def test_the_shape_decides_what_a_small_table_is(folder, content, shape, expected):
    (folder / "m.csv").write_text(content)
    source = f'neurons a[{shape[0]}], b[{shape[1]}]\na -> b (mask="m.csv", init=mask)'
    topology = parse(str(loaded(folder, source)))
    np.testing.assert_array_equal(weights(topology)[: shape[0], shape[0] :], expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0,1,1\n1,2,1\n2,0,1", "both as an edge list and as a matrix"),
        ("A,B,C,D\n0,1,0,0\n0,0,1,0\n0,0,0,1\n1,0,0,0", "is 4 x 4"),
        ("A,B\nB,C\nC,D\nD,A", "its neurons are 'A', 'B', 'C', 'D'"),
        (",A,A,B\nA,0,1,0\nC,0,0,1\nB,1,0,0", "names two neurons 'A'"),
        (",A,B,C\nA,0,1,0\nB,0,#N/A,1\nC,1,0,0", "line 3 has '#N/A'"),
        ("from,to,w\nA,B,1\nB,,1\nC,A,1", "line 3 has '' where a neuron"),
        ("from,to,w\nA,B,1\nB,C,2\nC,A,many", "line 4 has 'many' where a weight"),
        ("from,to,w\nX,Y,NA\nB,C,2\nC,A,1", "line 2 has 'NA' where a weight"),
        ("0,NA,0,0\n0,0,1,0\n0,0,0,1\n1,0,0,0", "line 1 has 'NA' where a number"),
        ("A,B,C,D,note\n0,1,0,0,x\n0,0,1,0,y\n0,0,0,1,z\n1,0,0,0,z", "'x' where a number"),
        (",," + "N," * 30 + "\n" + ("head,N" + ",1" * 30 + "\n") * 3, "one column of labels"),
        ("from,to\n", "no connection"),
    ],
)
def test_a_doubtful_table_gets_its_cause(folder, content, cause):
    (folder / "m.csv").write_text(content)
    with pytest.raises(TopologyError, match=cause):
        Topology.from_mask("m.csv", {"n": 3})


def test_a_matrix_with_three_filled_columns_is_not_taken_for_a_list(folder):
    (folder / "m.csv").write_text("1,2,1,\n3,2,2,\n1,3,1,\n2,1,3,\n")
    with pytest.raises(TopologyError, match="both as an edge list and as a matrix"):
        Topology.from_mask("m.csv", {"n": 4})


def test_one_of_several_variables_is_chosen_by_name(folder):
    io.savemat("two.mat", {"chemical": W, "gap": W.T})
    with pytest.raises(TopologyError, match=r'choose one, as in "two\.mat:chemical"'):
        Topology.from_mask("two.mat", {"n": 4})
    chosen = Topology.from_mask("two.mat:gap", {"n": 4}, init="mask")
    np.testing.assert_array_equal(weights(chosen), W.T)


def test_names_form_groups(folder):
    source = (
        'sensory eye (names=[DA1, "A*B"])\nneurons pool (names="*")\nparam file = "worm.csv"\n'
        "assembly eye, pool (mask=file, init=mask)"
    )
    keywords = {"sensory": ["eye"], "init": "mask"}
    for topology in (
        loaded(folder, source),
        parse(source),
        Topology.from_mask("worm.csv", {"eye": ["DA1", "A*B"]}, **keywords),
        Topology.from_mask(FRAME.iloc[:, ::-1], {"eye": ["DA1", "A*B"]}, **keywords),
        Topology.from_networkx(GRAPH, {"eye": ["DA1", "AWB"]}, **keywords),
        Builder()
        .sensory("eye", names=["DA1", "A*B"])
        .neurons("pool", names="*")
        .assembly("eye", "pool", mask="worm.csv", init="mask")
        .build(),
    ):
        assert names(topology) == {"eye": ("DA1", "AWB"), "pool": ("ASEL", "AWA")}
        np.testing.assert_array_equal(weights(topology), W[np.ix_([3, 2, 0, 1], [3, 2, 0, 1])])
        assert parse(str(topology)) == topology


def test_two_files_in_different_orders_meet_by_name(folder):
    (folder / "gap.csv").write_text("from,to\nDA1,AWB\n")
    source = 'neurons a[4]\nrecurrent a (mask="worm.csv")\na[2:] -> a (mask="gap.csv", error=gap)'
    topology = loaded(folder, source)
    assert np.argwhere(topology.pattern(topology.edge("a", "a", "gap")).dense()).tolist() == [
        [2, 3]
    ]


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ('a (names=[ASEK]), b (names="*")', "unknown neuron 'ASEK'; did you mean 'ASEL'"),
        ('a (names="X*"), b (names="*")', r"'X\*' matches no neuron"),
        ('a (names="*"), b (names="AW*")', "in a group declared above"),
        ('a (names="*"), b (names=AWA)', "'AWA' is in two of these groups"),
        ('a[3] (names="AW*"), b (names="*")', "3 neurons, but 2 names"),
        ("a (names=AWA), b[3]", "'b' needs names= too"),
    ],
)
def test_mistakes_in_names(folder, groups, cause):
    with pytest.raises(TopologyError, match=cause) as caught:
        loaded(folder, f'neurons {groups}\nassembly a, b (mask="worm.csv")')
    assert str(caught.value).count("net.pct:") == 1


def test_a_misspelt_name_is_found_when_parse_opens_the_mask(folder):
    topology = parse('neurons a[2] (names=[AWA, ASEK])\nrecurrent a (mask="worm.csv")')
    with pytest.raises(TopologyError, match="did you mean 'ASEL'"):
        topology.mask()
    with pytest.raises(TopologyError, match="did you mean 'ASEL'"):
        Topology.from_mask("worm.csv", {"a": ["ASEK"]})


def test_neurons_that_an_assembly_leaves_out_are_noted(folder):
    (note,) = loaded(folder, 'neurons a (names="A*")\nassembly a (mask="worm.csv")').notes
    assert note.endswith("leaves out these neurons of its mask: 'DA1'")


@pytest.mark.parametrize("more", [0, 1500])
def test_names_stay_text(more):
    odd = ['say "so"', "5'", "a*", "**", "true", "of", "1e3", "007", "data:x", "<&>", "a #b", "é\\"]
    odd += [f"n{index}" for index in range(more)]
    topology = Topology.from_networkx(nx.path_graph(odd), {"x": odd[:1]}, sensory=["x"])
    assert names(topology) == {"x": (odd[0],), "pool": tuple(odd[1:])}
    assert parse(format_source(str(topology))) == topology
    assert [name for _, name in topology.to_networkx(neurons=True).nodes("name")] == odd
    for neurons in (False, True):
        graph = nx.parse_graphml(topology.to_graphml(neurons=neurons))
        assert Topology.from_networkx(graph) == topology


def test_a_weight_of_zero_in_a_graph_is_no_connection():
    graph = nx.MultiGraph([(0, 1, {"weight": 2}), (0, 1, {}), (1, 2, {"weight": 0})])
    topology = Topology.from_networkx(graph, {}, init="mask", scale=0.5)
    np.testing.assert_array_equal(weights(topology), [[0, 3, 0], [3, 0, 0], [0, 0, 0]])
    assert topology.edges[0].scale == 0.5


@pytest.mark.parametrize("tied", [False, True])
def test_weights_follow_slices_prunes_and_random_draws(tied):
    matrix = np.random.default_rng(0).normal(size=(6, 5))
    builder = Builder().neurons("a", 6).neurons("b", 5)
    builder.connect(("a", np.s_[::-1]), "b", arrow="<->", mask=matrix, density=0.7, tied=tied)
    builder.prune(("a", 0), "b", arrow="<->").tune("a", "b", arrow="<->", init="mask")
    topology = parse(str(builder.build()))
    full = np.block([[np.zeros((6, 6)), matrix[::-1]], [matrix[::-1].T, np.zeros((5, 5))]])
    np.testing.assert_array_equal(weights(topology, 3), full * topology.mask(3).toarray())


def test_weights_are_printed_only_if_they_are_used():
    assert Topology.from_mask(W, {"n": 4}) == Topology.from_mask(W > 0, {"n": 4})
    with pytest.raises(TopologyError, match="it needs mask="):
        parse("neurons a[2]\nrecurrent a (init=mask)")


def test_the_text_for_a_saved_model_needs_no_mask(folder):
    stated = loaded(folder, 'neurons a (names="*")\nassembly a (mask="worm.csv", init=mask)')
    built = Topology.from_mask("worm.csv", {"a": "*"}, init="mask")
    (folder / "worm.csv").unlink()
    for topology in (stated, built):
        again = parse(topology.to_pct(masks=False))
        assert (again.groups, again.edges[0].init) == (topology.groups, "mask")
    with pytest.raises(TopologyError, match="only its saved model has the connections"):
        again.mask()


@pytest.mark.parametrize("limit", ["FILE_BYTES", "TOKENS", "EDGES"])
def test_the_limits_on_a_text_can_be_lifted(monkeypatch, limit):
    topology = parse("neurons a[2], b[2], c[2], d[2]\na -> b -> c -> d")
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(TopologyError, match="at most"):
        parse(str(topology))
    assert parse(str(topology), limited=False) == topology
