"""A sparse edge on the kernels of the optional torch-sparse package."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from pcgraph.errors import UsageError
from pcgraph.model.predictors.sparse import Sparse
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.products import Rows, call


def require_torch_sparse() -> None:
    if find_spec("torch_sparse") is None:
        raise UsageError(
            "backend 'torch-sparse' needs the torch-sparse package, which compiles for about 13 "
            "minutes:\n  pip install setuptools wheel\n"
            "  pip install --no-build-isolation torch-scatter torch-sparse\n"
            "The backends 'auto' and 'sparse' need neither."
        )


@dataclass(frozen=True)
class _Product:
    rows: Rows

    @cached_property
    def _structure(self) -> Any:
        return import_module("torch_sparse").SparseTensor(
            rowptr=self.rows.starts.long(),
            col=self.rows.columns.long(),
            sparse_sizes=self.rows.shape,
            is_sorted=True,
        )

    def __call__(self, values: Tensor, x: Tensor) -> Tensor:
        return (self._structure.set_value(values, layout="csr") @ x.T.contiguous()).T


class _Gradient(_Product):
    def __call__(self, error: Tensor, activity: Tensor) -> Tensor:
        # torch-sparse offers its sampled product only as the derivative of its own product.
        with torch.enable_grad():
            values = error.new_zeros(len(self.rows.columns), requires_grad=True)
            return torch.autograd.grad(super().__call__(values, activity), values, error)[0]


class TorchSparse(Sparse):
    def _product(self, values: Node, rows: Rows, x: Node) -> Value:
        return call(_Product(rows), values, x, size=rows.shape[0], batched=True)

    def outer(self, left: Node, right: Node) -> Value:
        return call(_Gradient(self._indices()[0]), left, right, size=self.count, batched=False)
