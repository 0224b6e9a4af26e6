"""Makes sure that a test of a fast path really took it."""

from contextlib import contextmanager

import pytest
import torch

from pcgraph.plan import matrices, ops, runners
from pcgraph.plan.program import assemble
from pcgraph.plan.runners.processor import this_processor

needs_native = pytest.mark.skipif(
    not this_processor().lanes, reason="generated kernels need AVX2 or NEON"
)
needs_bfloat16 = pytest.mark.skipif(
    not (this_processor().lanes and this_processor().has_bfloat16),
    reason="this processor has no AVX-512 bfloat16",
)
needs_onednn = pytest.mark.skipif(not matrices.has_onednn(), reason="this PyTorch has no oneDNN")

RUNNERS = [pytest.param("native", marks=needs_native), "torch"]
ROUNDING_RUNNERS = [pytest.param("native", marks=needs_bfloat16), "torch"]


@contextmanager
def running_on(kernels, *, rounded=False):
    """Every float32 stage inside must run on these kernels. Gives a list of the nodes that ran."""
    ran, classes = [], set()
    run, run_through = runners.Runner.run, runners.Runner.run_through

    def note(runner, stages):
        if runner._like.dtype == torch.float32:
            ran.extend(node for stage in stages for node in stage.nodes)
            classes.add(type(runner.kernels).__name__)

    def watched(runner, index, times, inputs):
        note(runner, [runner._stages[index]])
        return run(runner, index, times, inputs)

    def watched_through(runner, *arguments):
        note(runner, runner._stages if runner.kernels.runs_through else [])
        return run_through(runner, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PCGRAPH_KERNELS", "torch" if kernels == "torch" else "auto")
        patch.setattr(runners.Runner, "run", watched)
        patch.setattr(runners.Runner, "run_through", watched_through)
        yield ran
    assert classes == {f"{kernels.title()}Runner"}
    assert any(node.op is ops.BFLOAT16 for node in ran) == rounded


@contextmanager
def on_onednn():
    """Some product inside must run on oneDNN. Gives a list of their operands."""
    operands, linear = [], matrices._onednn_linear
    with pytest.MonkeyPatch.context() as patch, running_on("torch"):
        patch.setattr(matrices, "_onednn_linear", lambda *xs: operands.extend(xs) or linear(*xs))
        yield operands
    assert operands


def runner_for(node, batch):
    """A function from the inputs to the value of `node`, in float32."""
    like = torch.empty(0, dtype=torch.float32, device="cpu")
    runner = runners.Runner(assemble({"y": node}), batch, like)
    return lambda **inputs: runner.run(0, 1, inputs)["y"]


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
