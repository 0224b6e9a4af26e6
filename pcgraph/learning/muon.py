"""Muon (Jordan et al. 2024): an edge's update has its singular values brought near one another."""

from dataclasses import dataclass

from torch import Tensor

from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.products import call

# Newton and Schulz's iteration, with a polynomial that is steep at 0 and ends between 0.7 and 1.2.
_LINEAR, _CUBIC, _QUINTIC, _ITERATIONS = 3.4445, -4.775, 2.0315, 4
# The usual size of Adam's steps, so that the two take the same `lr` and `weight_decay`.
_ROOT_MEAN_SQUARE = 0.2


@dataclass(frozen=True)
class _Orthogonalised:
    rows: int

    def __call__(self, update: Tensor) -> Tensor:
        tall = self.rows**2 > update.numel()
        x = update.view(self.rows, -1).T if tall else update.view(self.rows, -1)
        # Far from the label an update is so small that its squares would vanish.
        x = x / x.abs().max().clamp(min=1e-30)
        x = x / x.norm().clamp(min=1)
        for _ in range(_ITERATIONS):
            gram = x @ x.T
            x = x.addmm(gram.addmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC), x, beta=_LINEAR)
        return (x.T if tall else x).flatten() * (_ROOT_MEAN_SQUARE * x.shape[1] ** 0.5)


def orthogonalised(update: Value, weight: Tensor) -> Value:
    """The update is read as a matrix with a row for each of the weight's first axis."""
    if not isinstance(update, Node):
        return update
    return call(_Orthogonalised(len(weight)), update, size=weight.numel(), batched=False)
