"""Inductor needs a C++ compiler and a few minutes, so run this by name: `pytest THIS_FILE`."""

import pytest
from torch._inductor import config, metrics

from tests.plan.test_gpu import assert_close, trained


@pytest.mark.parametrize("rule", ["il", "contrastive"])
def test_compiled_stages_give_what_the_plain_calls_do(rule, monkeypatch, caplog):
    expected = trained(rule)[0]
    monkeypatch.setenv("PCGRAPH_KERNELS", "inductor")
    before = metrics.generated_kernel_count
    with config.patch(fx_graph_cache=False):  # kernels from a cache would not be counted
        assert_close(trained(rule)[0], expected)
    assert "plain calls" not in caplog.text
    assert metrics.generated_kernel_count > before
