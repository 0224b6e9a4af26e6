"""A tiny problem that a fast runner must solve before it is trusted."""

from collections.abc import Callable
from typing import Any

import torch

from pcgraph.plan.nodes import broadcast, given, stored, sum_neurons, tanh
from pcgraph.plan.products import product
from pcgraph.plan.program import Carry, Loop, Stage, assemble


def self_check(
    runner_for: Callable[[list[Stage], int], Any],
    device: torch.device,
    *,
    steps: int = 1,
    runs: int = 1,
    rounded: bool = False,
) -> None:
    """Raise an exception unless each run, with inputs of its own, gives the right numbers."""
    weight = torch.arange(-4, 5, dtype=torch.float32, device="cpu").view(3, 3) / 4
    matrix = stored(weight.to(device))

    def step(carry: Carry) -> Carry:
        return {"x": tanh(product(matrix, (3, 3), broadcast(carry["x"], 3), rounded=rounded))}

    loop = Loop(step, {"x": given("x", 3)}, steps)
    stages = assemble({"y": sum_neurons(loop.carry["x"], 3)}, None, loop)
    runner = runner_for(stages, 2)
    # A GPU may have been told to round the operands of a product to three digits.
    tolerance = 1e-5 if device.type == "cpu" else 1e-2
    for run in range(runs):
        x = weight.roll(run, 0)[:2]
        for index, stage in enumerate(stages):
            found = runner.run(index, loop.remaining if stage.repeats else 1, {"x": x.to(device)})
        for _ in range(steps):
            x = (x[:, None] * weight).sum(2).tanh()
        if not torch.allclose(found["y"][:, 0].cpu(), x.sum(1), atol=tolerance):
            raise ArithmeticError("a test problem came out wrong")
