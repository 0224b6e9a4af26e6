"""Which connections exist, against masks that are written out or made with plain NumPy."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcgraph.language import parse

THREE = "sensory a[2]\nneurons b[2]\nsensory c[2]\n"
EQ_25 = np.kron([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.ones((2, 2)))
EQ_26 = np.kron([[0, 1, 0], [0, 0, 1], [0, 0, 0]], np.ones((2, 2)))
CARVED = "assembly a, b, c\nprune a <-> c\nprune a -> a\nprune b -> b\nprune c -> c\n"


def connections(text, source="a", target="b", seed=0):
    topology = parse(text)
    return topology.pattern(topology.edge(source, target), seed).dense().T


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (THREE + "assembly a, b, c", 1 - np.eye(6)),
        (THREE + "a <-> b <-> c", EQ_25),
        (THREE + "bidirectional a -> b -> c", EQ_25),
        (THREE + CARVED, EQ_25),
        (THREE + "c <- b <- a", EQ_26),
        ("neurons n[6]\nn[0:2] -> n[2:4]\nn[2:4] -> n[4:]", EQ_26),
        ("layers h[2] * 3\nresidual h", np.eye(6, k=2)),
    ],
)
def test_the_masks_of_the_thesis(text, expected):
    np.testing.assert_array_equal(parse(text).mask().toarray(), expected)


def test_an_assembly_pruned_to_a_chain_is_the_chain():
    halves = "prune b[0] -> a\nprune b[1] -> a\nprune b <- c[:]"
    assert parse(THREE + CARVED + halves) == parse(THREE + "a -> b -> c")


SPANS = st.lists(st.integers(0, 5), min_size=2, max_size=2, unique=True).map(sorted)


@given(st.lists(st.tuples(SPANS, SPANS, st.integers(1, 3)), max_size=5))
def test_prunes_cut_as_numpy_slices_do(cuts):
    text, expected = "neurons a[5, 2]\nrecurrent a\n", ~np.eye(10, dtype=bool)
    index = np.arange(10).reshape(5, 2)
    for (i, j), (k, m), step in cuts:
        text += f"prune a[{i}:{j}:{step}] -> a[{k}:{m}, -1]\n"
        expected[np.ix_(index[i:j:step].ravel(), index[k:m, -1])] = False
    topology = parse(text)
    np.testing.assert_array_equal(topology.mask().toarray(), expected)
    assert topology.connection_count(topology.edges[0]) == expected.sum()


def test_random_masks_depend_on_the_seed_and_the_edge_alone():
    text = "neurons a[40], b[40], c[40]\na -> b (density=0.3)\n"
    alone = connections(text)
    more = "neurons first[3]\nfirst -> a (density=0.5)\na -> c (density=0.3)\n" + text
    np.testing.assert_array_equal(connections(more), alone)
    assert (connections(more, "a", "c") != alone).any()
    assert (connections(text, seed=1) != alone).any()
    alone[:10] = False
    np.testing.assert_array_equal(connections(text + "prune a[:10] -> b"), alone)


def test_a_slice_has_a_density_of_its_own():
    found = connections(
        "neurons a[400], b[300]\na -> b (density=0.5)\ntune a[:200] -> b (density=0.1)"
    )
    assert (found[:200].mean(), found[200:].mean()) == pytest.approx((0.1, 0.5), abs=0.01)


@pytest.mark.parametrize(("keep", "expected"), [("true", 1), ("false", 0.2)])
def test_keep_sensory(keep, expected):
    text = f"sensory a[200]\nneurons b[200]\nassembly a, b (density=0.2, keep_sensory={keep})"
    assert connections(text).mean() == pytest.approx(expected, abs=0.01)
    assert connections(text, "b", "b").mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(("side", "radius"), [(6, 1), (3, 0), (3, 1)])
def test_local_joins_neighbours(side, radius):
    text = f"neurons a[6, 6, 2], b[{side}, {side}]\na <-> b (connect=local, radius={radius})"
    expected = [
        max(abs(y * side // 6 - v), abs(x * side // 6 - u)) <= radius
        for y, x, _, v, u in itertools.product(*map(range, (6, 6, 2, side, side)))
    ]
    np.testing.assert_array_equal(connections(text).ravel(), expected)
    np.testing.assert_array_equal(connections(text, "b", "a").T.ravel(), expected)


def test_one_to_one_follows_the_order_of_a_slice():
    found = connections("neurons a[3], b[3]\na[::-1] -> b (connect=one_to_one)")
    np.testing.assert_array_equal(found, np.eye(3)[::-1])


def test_memory_follows_the_connections():
    topology = parse("neurons a[200000]\nassembly a (density=0.00001)")
    tracemalloc.start()
    pointers, sources = topology.pattern(topology.edges[0], 0).csr()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pointers[-1] == len(sources) == pytest.approx(400_000, rel=0.01)
    assert peak < 50 * len(sources)
