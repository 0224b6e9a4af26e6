"""Products of a block of a matrix, against NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcgraph.plan import nodes
from pcgraph.plan.products import product
from tests.plan import watching
from tests.plan.watching import needs_onednn, on_onednn, runner_for, running_on, threads


@st.composite
def axes(draw):
    size = draw(st.sampled_from([1, 2, 37, 300, 611]))
    start = draw(st.integers(0, size - 1))
    return size, range(start, draw(st.integers(start + 1, size)))


def assert_block_is_right(shape, rows, columns, batch, *, transposed, rounded=False):
    random = torch.Generator().manual_seed(0)
    matrix = torch.randn(shape, generator=random)
    x = torch.randn(batch, shape[not transposed], generator=random)
    leaves = nodes.stored(matrix), shape, nodes.given("x", x.shape[1])
    node = product(*leaves, transposed=transposed, rounded=rounded, rows=rows, columns=columns)
    found = runner_for(node, batch)(x=x)
    if rounded:
        matrix, x = matrix.bfloat16(), x.bfloat16()
    block = np.zeros(shape)
    block[np.ix_(rows, columns)] = matrix.double().numpy()[np.ix_(rows, columns)]
    expected = x.double().numpy() @ (block if transposed else block.T)
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=4e-3 if rounded else 0)


blocks = given(axes(), axes(), st.sampled_from([1, 33, 70]), st.booleans(), st.integers(1, 3))


@pytest.mark.parametrize("kernels", watching.RUNNERS)
@blocks
def test_a_block_of_a_matrix(kernels, down, across, batch, transposed, count):
    shape, (rows, columns) = zip(down, across, strict=True)
    with running_on(kernels), threads(count):
        assert_block_is_right(shape, rows, columns, batch, transposed=transposed)


@pytest.mark.parametrize("kernels", watching.ROUNDING_RUNNERS)
@settings(max_examples=50)
@blocks
def test_a_block_in_bfloat16(kernels, down, across, batch, transposed, count):
    shape, (rows, columns) = zip(down, across, strict=True)
    with running_on(kernels, rounded=True), threads(count):
        assert_block_is_right(shape, rows, columns, batch, transposed=transposed, rounded=True)


def test_an_empty_block_is_zero():
    leaves = nodes.stored(torch.ones(3, 2)), (3, 2), nodes.given("x", 2)
    assert product(*leaves, rows=range(0)) == product(*leaves, columns=range(2, 2)) == 0


@needs_onednn
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rows", [range(300), range(50, 250)])
@pytest.mark.parametrize("columns", [range(400), range(200, 400)])
def test_onednn_gets_no_slices(transposed, rows, columns):
    with on_onednn() as operands:
        assert_block_is_right((300, 400), rows, columns, 64, transposed=transposed)
    matrices = [each for each in operands if each is not None]
    assert all(each.is_contiguous() or each.T.is_contiguous() for each in matrices)
