"""Finds Adam's updates in a stage. On a processor, PyTorch has one call for their ten passes."""

from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor

from pcgraph.plan import ops
from pcgraph.plan.nodes import Node, Value, stored_leaf
from pcgraph.plan.program import Stage

# After so many steps PyTorch's own bias correction is 1, and the plan's can take its place.
_LATE = torch.tensor(1e12, dtype=torch.float32, device="cpu")


class Average(NamedTuple):
    """`new = where(allowed, old * decay + latest * (1 - decay), old)`"""

    new: Node
    old: Node
    latest: Node
    allowed: Node
    decay: float


class Update(NamedTuple):
    """`weight - mean.new / (sqrt(square.new * scale) + eps) * rate`"""

    weight: Node
    mean: Average
    square: Average
    scale: Node
    rate: Node
    eps: float


def updates(stage: Stage, readers: Counter[Value]) -> dict[Node, Update]:
    """Those whose averages can change in place, since nothing else reads the old ones."""
    found, assigned = {}, set(map(stored_leaf, stage.assignments)) - {None}
    # Three nodes read an average that the stage has updated before, and two a stored one.
    expected = {leaf: 2 for leaf in stage.needs if stored_leaf(leaf) in assigned}
    for node in stage.nodes if hasattr(torch, "_fused_adam_") else ():
        if update := _update(node):
            averages = update.mean, update.square
            if all(readers[each.old] == expected.get(each.old) for each in averages):
                found[node] = update
                expected.update({each.new: 3 for each in averages})
    return found


def _update(node: Node) -> Update | None:
    match node:
        case Node(ops.SUBTRACT, (Node() as weight, Node(ops.MULTIPLY, (ratio, Node() as rate)))):
            pass
        case _:
            return None
    match ratio:
        case Node(ops.DIVIDE, (first, Node(ops.ADD, (Node(ops.SQRT, (corrected,)), float(eps))))):
            pass
        case _:
            return None
    match corrected:
        case Node(ops.MULTIPLY, (second, Node() as scale)):
            mean, square = _average(first), _average(second)
            if mean and square and mean.allowed is square.allowed:
                arrays = {weight.extent, mean.old.extent, square.old.extent, mean.latest.extent}
                numbers = {rate.extent, scale.extent, mean.allowed.extent}
                fits = arrays == {ops.shared(node.size)} and numbers == {ops.shared(1)}
                if fits and square.latest is mean.latest * mean.latest:
                    return Update(weight, mean, square, scale, rate, eps)
    return None


def _average(new: Value) -> Average | None:
    match new:
        case Node(ops.IF_LESS, (0.5, Node() as allowed, Node(ops.ADD, parts), Node() as old)):
            match parts:
                case Node(ops.MULTIPLY, (kept, float(decay))), Node(ops.MULTIPLY, (latest, rate)):
                    if kept is old and isinstance(latest, Node) and rate == 1 - decay:
                        return Average(new, old, latest, allowed, decay)
    return None


def step(update: Update, weight: Tensor, *operands: Tensor, out: Tensor | None = None) -> Tensor:
    """The new weight. The averages change in place."""
    gradient, mean, square, allowed, scale, rate = operands
    if not allowed.item() > 0.5:
        return torch.sub(weight, mean / ((square * scale).sqrt() + update.eps) * rate, out=out)
    new, root = weight if out is weight else weight.clone(), scale.item() ** 0.5
    torch._fused_adam_(
        [new], [gradient.contiguous()], [mean], [square], [], [_LATE],
        lr=rate.item() / root, eps=update.eps / root, weight_decay=0.0,
        beta1=update.mean.decay, beta2=update.square.decay, amsgrad=False, maximize=False,
    )  # fmt: skip
    return new if out is None or out is new else out.copy_(new)
