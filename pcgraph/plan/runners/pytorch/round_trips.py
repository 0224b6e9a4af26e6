"""Notices where the host waits for a device, or sends it data. It works without a GPU, too."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_ATEN = torch.ops.aten
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class RoundTrips(TorchDispatchMode):
    """Inside it, `found` gathers the operators that involve the host."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        tensors = [x for x in tree_leaves((args, result)) if isinstance(x, torch.Tensor)]
        # Indexing has such a tag, but it reads values only to count those of a mask.
        by_number = func is _ATEN.index.Tensor and all(x.dtype != torch.bool for x in tensors)
        if (
            len({tensor.device for tensor in tensors if tensor.ndim}) > 1
            or (_READS_VALUES.intersection(func.tags) and not by_number)
            or func is _ATEN.lift_fresh.default  # a tensor from Python's or NumPy's data
            or func.namespace == "c10d"  # other processes
        ):
            self.found.append(str(func))
        return result
