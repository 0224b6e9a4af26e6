"""Pictures of a network's inside show the right numbers."""

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

from pcgraph import Network, UsageError, parse, pictures
from pcgraph.system.canvas import SCALES

NET = """
sensory x[3, 4], y[2]
neurons a[5], c[3, 4, 2], d[3, 4, 3]
x -> a (density=0.5)
a -> x (tied=true, density=0.5)
a -> y
x -> c -> d (connect=conv)
d -> a (norm=batch)
"""


@pytest.mark.parametrize("backend", ["dense", "sparse"])
def test_a_matrix_and_its_fields_are_the_weights_with_gaps_where_there_are_none(backend):
    net = Network(parse(NET), backend=backend)
    weights = net.get_weight("x", "a").numpy()
    expected = np.where(weights == 0, np.nan, weights)
    assert 0 < np.isnan(expected).mean() < 1
    np.testing.assert_array_equal(
        pictures.weight_matrix(net, "a", "x").numbers["weights"], expected.T
    )
    for ends in (("x", "a"), ("a", "x")):
        fields = pictures.receptive_fields(net, *ends, neurons=[4, 1]).numbers["fields"]
        np.testing.assert_array_equal(fields, expected[[4, 1]].reshape(2, 3, 4, 1))


def test_each_kernel_is_a_column_with_a_row_for_each_channel():
    net = Network(parse(NET))
    kernels = torch.zeros(3, 2, 3, 3)
    kernels[2, 1, 0, 1] = 1
    net.set_weight("c", "d", kernels)
    sheet = pictures.receptive_fields(net, "c", "d").axes[0].images[0].get_array()
    reddest = (np.asarray(sheet) == SCALES["signed"](1.0)[:3]).all(axis=-1)
    assert np.argwhere(reddest).tolist() == [[5 + 1 + 0, 2 * 5 + 1 + 1]]  # tiles have a rim of 1


def test_a_modules_parameters_are_drawn_by_name():
    net = Network(parse("sensory x[3, 4]\nneurons h[3, 2]\nx -> h (connect=attention)"))
    module = net.get_module("x", "h")
    for name, layer in ((None, module.query_key_value), ("output.weight", module.output)):
        drawn = pictures.weight_matrix(net, "x", "h", parameter=name).numbers["weights"]
        np.testing.assert_array_equal(drawn, layer.weight.detach())
    with pytest.raises(UsageError, match=r"did you mean 'output\.weight'"):
        pictures.weight_matrix(net, "x", "h", parameter="output.weights")
    with pytest.raises(UsageError, match="is no convolution"):
        pictures.receptive_fields(net, "x", "h")


def test_a_vast_sparse_matrix_is_thinned_and_never_made_dense():
    net = Network(parse("sensory x[100000]\nneurons h[100000]\nx -> h (connect=one_to_one)"))
    numbers = pictures.weight_matrix(net, "x", "h").numbers
    np.testing.assert_array_equal(np.isfinite(numbers["weights"]), np.eye(1024))
    np.testing.assert_array_equal(
        numbers["weights"].diagonal(), net.edges[0].weight.detach()[numbers["rows"]]
    )


def test_activity_is_of_one_sample():
    path = torch.arange(24.0).reshape(3, 2, 2, 2)
    numbers = pictures.activity({"h": path, "h:forward": torch.ones(3, 2, 4)}, sample=1).numbers
    np.testing.assert_array_equal(numbers["h"], [[4, 5, 6, 7], [12, 13, 14, 15], [20, 21, 22, 23]])
    np.testing.assert_allclose(numbers["rms of h"][0], 31.5**0.5, rtol=1e-6)
    np.testing.assert_array_equal(numbers["rms of h:forward"], [1, 1, 1])


def test_latents_are_the_principal_components():
    values, labels = np.random.default_rng(0).normal(3, [1, 5, 2, 1], (40, 4)), np.arange(40) / 7
    picture, pca = pictures.latents(values, labels), PCA(2).fit(values)
    first, second, _ = picture.numbers.values()
    np.testing.assert_allclose(np.c_[first, second], pca.transform(values), atol=1e-8)
    assert f"{pca.explained_variance_ratio_[1]:.0%}" in picture.axes[0].get_ylabel()
    assert picture.axes[1].get_ylabel() == "label"


@pytest.mark.parametrize(
    ("values", "first"), [(np.ones((3, 5)), [0, 0, 0]), ([[1], [3]], [-1, 1]), ([[7, 8]], [7])]
)
def test_latents_with_nothing_to_project(values, first):
    assert next(iter(pictures.latents(values).numbers.values())).tolist() == first


def test_no_two_classes_look_alike_and_the_rarest_are_joined():
    labels = np.array([f"c{n:02}" for n in [*range(40), *range(11, 40)]], object)
    (axes,) = pictures.latents(np.ones((69, 2)), labels).axes
    looks = {(str(c.get_facecolor()), str(c.get_paths()[0])) for c in axes.collections}
    assert len(looks) == 30
    assert [text.get_text() for text in axes.get_legend().texts][::29] == ["c11", "others"]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda net: pictures.receptive_fields(net, "a", "y"), "neither end of a -> y"),
        (lambda net: pictures.receptive_fields(net, "x", "a", neurons=[5]), "from 0 to 4"),
        (lambda net: pictures.weight_matrix(net, "a", "y", parameter="w"), "is no module"),
        (lambda _: pictures.activity({"h": np.ones((3, 2))}), r"is \[step, batch"),
        (lambda _: pictures.activity({}), "record=True"),
        (lambda _: pictures.activity({"h": np.ones((3, 2, 1))}, 2), "samples 0 to 1"),
        (lambda _: pictures.latents([[1, np.nan]]), "finite"),
        (lambda _: pictures.latents([[1, 2]], [1, 2]), "1 items, but 2 labels"),
    ],
)
def test_what_cannot_be_drawn_is_refused(draw, message):
    with pytest.raises(UsageError, match=message):
        draw(Network(parse(NET)))
