"""Inductor needs a C++ compiler and a few minutes, so run this by name: `pytest THIS_FILE`."""

import pytest
from torch._inductor import config, metrics

from tests.plan.test_gpu import asked, assert_close, trained


@pytest.mark.parametrize(
    "outcome",
    [lambda: trained("contrastive"), lambda: trained("il"), lambda: asked(solver="sweep", steps=9)],
)
def test_compiled_stages_give_what_the_plain_calls_do(outcome, monkeypatch, caplog):
    expected = outcome()[0]
    monkeypatch.setenv("PCGRAPH_KERNELS", "inductor")
    before = metrics.generated_kernel_count
    with config.patch(fx_graph_cache=False):  # kernels from a cache would not be counted
        assert_close(outcome()[0], expected)
    assert "plain calls" not in caplog.text
    assert metrics.generated_kernel_count > before
