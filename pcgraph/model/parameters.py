"""Notices what a user does to a circuit's parameters, since plans read them by their addresses."""

from collections.abc import Mapping
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from pcgraph.errors import UsageError

_VERSION = attrgetter("_version")


class Parameter(torch.nn.Parameter):
    """Counts an edit through `.data` as a change. PyTorch's own parameters do not."""

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, values: Tensor) -> None:
        Tensor.data.__set__(self, values)  # type: ignore[attr-defined]


class Watcher:
    """Tells, in about a microsecond a tensor, whether a module's parameters have changed."""

    def __init__(self, module: torch.nn.Module | None = None) -> None:
        modules = [] if module is None else list(module.modules())
        tables = [m._parameters for m in modules if m._parameters]
        self.tensors: list[Any] = [t for table in tables for t in table.values() if t is not None]
        # These views follow their tables: the names of the parameters, they and the modules.
        tables += [m._modules for m in modules if m._modules]  # type: ignore[misc]
        self._names, self._members = [t.keys() for t in tables], [t.values() for t in tables]
        # While the old memory is alive, no new tensor can be given its address.
        self._alive = [*modules, *(tensor.detach() for tensor in self.tensors)]
        self._layout = None if module is None else self._describe()
        self._versions: list[int] | None = None

    def _describe(self) -> list[object]:
        layouts = [(t.data_ptr(), t.stride(), t.shape, t.dtype) for t in self.tensors]
        return [*chain(*self._names), *map(id, chain(*self._members)), *layouts]

    def moved(self) -> bool:
        """Whether a parameter was replaced, or has another address, shape, layout or type."""
        try:
            return self._describe() != self._layout
        except RuntimeError:  # a sparse tensor has no address
            return True

    def edited(self) -> bool:
        """Whether any values were written since this was last asked."""
        before, self._versions = self._versions, list(map(_VERSION, self.tensors))
        return self._versions != before

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Watcher, ()  # a copy has seen nothing yet


def _counts_edits(tensor: Tensor) -> bool:
    """One that was made in inference mode does not, even after it is given ordinary data."""
    try:
        return tensor._version >= 0 and not tensor.is_inference()
    except RuntimeError:
        return False


def validate(module: torch.nn.Module, shapes: Mapping[str, tuple[int, ...]], like: Tensor) -> None:
    """Refuse parameters that do not have `shapes` and the type and device of `like`.

    The others become contiguous `Parameter`s, in place, so that a user's references stay valid.
    """
    if like.is_meta:
        raise UsageError("this network is on the device 'meta', where it has no weights")
    # A user's modules may share parameters as they please.
    names = module.named_parameters(remove_duplicate=False)
    found = {name: each for name, each in names if name in shapes or ".module." not in name}
    for name in sorted(found.keys() ^ shapes.keys()):
        change = "added to" if name in found else "removed from"
        raise UsageError(
            f"the parameter '{name}' was {change} the network, which needs exactly its own"
        )
    for name, tensor in found.items():
        if (tensor.device, tensor.dtype) != (like.device, like.dtype):
            raise UsageError(
                f"the parameter '{name}' is {tensor.dtype} on {tensor.device}, but its network is "
                f"{like.dtype} on {like.device}; convert the whole network with net.to(...)"
            )
        if tensor.shape != shapes[name] or tensor.layout != torch.strided:
            raise UsageError(
                f"the parameter '{name}' must be a dense tensor of shape {list(shapes[name])}, "
                f"not {list(tensor.shape)}; set_weight takes an edge's weights as a matrix"
            )
        if not _counts_edits(tensor):
            torch.utils.swap_tensors(
                tensor, Parameter(tensor.detach().clone(), tensor.requires_grad)
            )
        tensor.__class__ = Parameter
        tensor.data = tensor.data.contiguous()
    spans = sorted((t.data_ptr(), t.nbytes, name) for name, t in found.items() if t.nbytes)
    for (start, length, first), (following, _, second) in pairwise(spans):
        by_a_module = found[first] is found[second] and ".module." in first
        if following < start + length and not by_a_module:
            raise UsageError(
                f"the parameters '{first}' and '{second}' share their memory; give each its own "
                "with clone(), or share the weights of two reverse edges with tied=true"
            )
