"""Products of a block of a matrix, against NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcgraph.plan import nodes
from pcgraph.plan.products import product
from pcgraph.plan.program import assemble
from pcgraph.plan.runners import make_runner


@st.composite
def axes(draw):
    size = draw(st.sampled_from([1, 2, 37, 300, 611]))
    start = draw(st.integers(0, size - 1))
    return size, range(start, draw(st.integers(start + 1, size)))


@pytest.mark.parametrize("kernels", ["auto", "torch"])
@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
@settings(max_examples=25)
@given(axes(), axes(), st.sampled_from([1, 33, 70]))
def test_a_block_of_a_matrix(kernels, rounded, transposed, down, across, batch):
    shape, rows, columns = (down[0], across[0]), down[1], across[1]
    random = torch.Generator().manual_seed(0)
    matrix = torch.randn(shape, generator=random)
    x = torch.randn(batch, shape[not transposed], generator=random)
    leaves = nodes.stored(matrix), shape, nodes.given("x", x.shape[1])
    node = product(*leaves, transposed=transposed, rounded=rounded, rows=rows, columns=columns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PCGRAPH_KERNELS", kernels)
        found = make_runner(assemble({"y": node}), batch, x).run(0, 1, {"x": x})["y"]
    if rounded:
        matrix, x = matrix.bfloat16(), x.bfloat16()
    block = np.zeros(shape)
    block[np.ix_(rows, columns)] = matrix.double().numpy()[np.ix_(rows, columns)]
    expected = x.double().numpy() @ (block if transposed else block.T)
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=4e-3 if rounded else 0)
