"""Kernels take addresses and indices on trust, so every tensor that they see is checked here."""

from collections.abc import Iterable

import torch
from torch import Tensor

from pcgraph.errors import UsageError
from pcgraph.plan import ops
from pcgraph.plan.matrices import Rows
from pcgraph.plan.nodes import Node, nodes_in


def conform(tensor: Tensor, shape: tuple[int, ...], like: Tensor, what: object) -> Tensor:
    """An input, or the result of a Python call, with `shape` and the type of `like`."""
    if tensor.device != like.device:
        raise UsageError(f"{what} is on '{tensor.device}', but the network is on '{like.device}'")
    if tensor.shape != shape:
        if tensor.numel() != torch.Size(shape).numel():
            raise UsageError(f"{what} must have shape {list(shape)}, not {list(tensor.shape)}")
        tensor = tensor.reshape(shape)
    return (
        tensor.detach().to(like) if tensor.requires_grad or tensor.dtype != like.dtype else tensor
    )


class LastingTensors:
    """The tensors that `nodes` use in place, from run to run: weights, and arrays of indices."""

    def __init__(self, nodes: Iterable[Node], like: Tensor) -> None:
        self._like = like
        self._rows: set[Rows] = set()
        self._limits: dict[Tensor, int] = {}  # each index in the array must be below its limit
        self._shapes: dict[Tensor, torch.Size] = {}
        for node in nodes:
            if node.destination and node.destination.op is ops.STORED:
                self._shapes[node.destination.detail] = node.destination.detail.shape
            if node.op is ops.TAKE:
                self._limits[node.detail] = nodes_in(node.args)[0].size
            elif isinstance(rows := node.detail, Rows):
                self._rows.add(rows)
                self._limits |= {rows.columns: rows.shape[1], rows.starts: len(rows.columns) + 1}
                self._shapes[rows.starts] = torch.Size([rows.shape[0] + 1])
        self._shapes = {indices: indices.shape for indices in self._limits} | self._shapes

    def fingerprint(self) -> list[object]:
        """Changes when a tensor is moved, reshaped or converted, or an index is overwritten."""
        layouts = [(t.data_ptr(), t.dtype, t.shape, t.is_contiguous()) for t in self._shapes]
        return [layouts, [t.is_inference() or t._version for t in self._limits]]

    def check(self) -> None:
        for tensor, shape in self._shapes.items():
            dtype = torch.int32 if tensor in self._limits else self._like.dtype
            end = (int(tensor.storage_offset()) + tensor.numel()) * tensor.element_size()
            for right, problem in (
                (tensor.device == self._like.device, f"is on '{tensor.device}'"),
                (tensor.dtype == dtype, f"is {tensor.dtype}"),
                (tensor.shape == shape, f"now has shape {list(tensor.shape)}"),
                (tensor.is_contiguous(), "is not contiguous"),
                (tensor.untyped_storage().nbytes() >= end, "has had its memory freed"),
            ):
                if not right:
                    raise UsageError(
                        f"a parameter or buffer of shape {list(shape)} {problem}; it must be "
                        f"contiguous, {dtype} and on '{self._like.device}'. Move the network as a "
                        "whole with .to(), and change weights with .copy_() or set_weight"
                    )
        valid = all(
            0 <= indices.min() <= indices.max() < limit
            for indices, limit in self._limits.items()
            if len(indices)
        )
        if not valid or any((rows.starts.diff() < 0).any() for rows in self._rows):
            raise UsageError("the indices of a sparse edge point outside it; were they changed?")
