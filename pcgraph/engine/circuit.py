"""The weights of a topology."""

from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcgraph import recipes
from pcgraph.engine.edges import KINDS, Link
from pcgraph.engine.edges.torch_sparse import require_torch_sparse
from pcgraph.engine.initial import initial_weights
from pcgraph.errors import ModelFileError, UsageError, unknown
from pcgraph.plan.runners import Plans
from pcgraph.topology import Edge, Pattern, Topology

_PRODUCTS = ("float32", "bfloat16")


class Circuit(torch.nn.Module):
    """A link for each edge and a bias for each error that has one.

    `stored` is what `tensors()` gave, to be used in place of seeded masks and weights.
    """

    _like: Tensor

    def __init__(
        self,
        topology: Topology,
        *,
        seed: int = 0,
        dtype: torch.dtype = torch.float32,
        device: str | torch.device = "cpu",
        backend: str = "auto",
        products: str = "float32",
        stored: Mapping[str, Tensor] | None = None,
    ) -> None:
        super().__init__()
        _check(topology, seed, dtype, backend, products)
        self.topology, self.seed, self.backend, self.products = (
            topology,
            int(seed),
            backend,
            products,
        )
        self.plans, self.updates = Plans(), 0
        self.register_buffer("_like", _empty_on(device, dtype), persistent=False)
        masks = {
            e: (stored or {}).get(f"mask/{e.name}") for e in topology.edges if e.mask is not None
        }
        counts = {edge: keys.numel() for edge, keys in masks.items() if keys is not None}
        choices = recipes.storage(topology, backend, dtype.itemsize, counts)
        recipes.refuse_if_too_large(topology, choices.values(), dtype.itemsize)

        self._shortcuts = recipes.shortcuts(topology)
        self.links: dict[Edge, Link] = {}
        for edge, choice in choices.items():
            self.links[edge] = self._link(edge, KINDS[choice.kind], stored)
        self.edges = torch.nn.ModuleList(self.links.values())
        self._bias_numbers = {key: i for i, key in enumerate(recipes.biased_errors(topology))}
        self.biases = torch.nn.ParameterList(
            torch.nn.Parameter(self._like.new_zeros(topology.groups[group].size), False)
            for group, _ in self._bias_numbers
        )
        if stored is not None:
            for key, bias in zip(self._bias_numbers, self.biases, strict=True):
                bias.copy_(_stored(stored, _bias_name(key), len(bias)))

    def _link(self, edge: Edge, kind: type[Link], stored: Mapping[str, Tensor] | None) -> Link:
        source, target = (self.topology.groups[end] for end in (edge.source, edge.target))
        if stored is not None and f"mask/{edge.name}" in stored:
            pattern = _stored_pattern(stored[f"mask/{edge.name}"], edge, (target.size, source.size))
        else:
            pattern = self.topology.pattern(edge, self.seed)
        link = kind(edge, source, target, pattern).to(self._like)
        if stored is None or edge.residual:
            weights = initial_weights(edge, pattern, self.seed, shortcut=edge in self._shortcuts)
            link.set_values(torch.from_numpy(weights))
        else:
            link.set_values(_stored(stored, f"weight/{edge.name}", pattern.count))
        return link

    @property
    def dtype(self) -> torch.dtype:
        return self._like.dtype

    @property
    def device(self) -> torch.device:
        return self._like.device

    def bias(self, group: str, error: str) -> Tensor | None:
        number = self._bias_numbers.get((group, error))
        return None if number is None else self.biases[number]

    def placement(self) -> Hashable:
        """Changes whenever a plan's addresses or its share-out among threads go out of date."""
        tensors = [link.weight for link in self.links.values()] + list(
            self.biases.parameters(False)
        )
        return torch.get_num_threads(), self.products, *map(Tensor.data_ptr, tensors)

    def version(self) -> Hashable:
        """Changes with the weights. Kernels write past torch's own count, so learners keep one."""
        return self.updates, *(link.weight._version for link in self.links.values())

    def get_weight(self, source: str, target: str, error: str | None = None) -> Tensor:
        """A dense copy, `[target, source]`, however the edge is stored."""
        return self.links[self.topology.edge(source, target, error)].matrix()

    def set_weight(self, source: str, target: str, weight: Any, error: str | None = None) -> None:
        """Set the connections that exist from a dense `[target, source]`. Pruned ones stay zero."""
        link = self.links[self.topology.edge(source, target, error)]
        what = f"the weight of {source} -> {target}, [target, source],"
        link.set_matrix(self._checked(weight, link.shape, what))

    def get_bias(self, group: str, error: str | None = None) -> Tensor:
        return self._bias_of(group, error).detach().clone()

    def set_bias(self, group: str, bias: Any, error: str | None = None) -> None:
        own = self._bias_of(group, error)
        own.copy_(self._checked(bias, tuple(own.shape), f"the bias of '{group}'"))

    def _bias_of(self, group: str, error: str | None) -> Tensor:
        group = self.topology.group(group).name
        names = [name for owner, name in self._bias_numbers if owner == group]
        if not names:
            raise UsageError(f"'{group}' has no bias")
        error = error or (names[0] if len(names) == 1 else "forward")
        if (bias := self.bias(group, error)) is None:
            raise UsageError(unknown(f"error of '{group}' with a bias:", error, names))
        return bias

    def _checked(self, values: Any, shape: tuple[int, ...], what: str) -> Tensor:
        tensor = self.as_tensor(values, what)
        if tensor.shape != shape:
            raise UsageError(f"{what} must have shape {list(shape)}, not {list(tensor.shape)}")
        if not tensor.isfinite().all():
            raise UsageError(f"{what} must be finite")
        return tensor

    def as_tensor(self, values: Any, what: str) -> Tensor:
        """`values` in this network's type and on its device."""
        if not isinstance(values, Tensor):
            try:
                kind = np.float32 if self.dtype == torch.float32 else np.float64
                values = torch.from_numpy(np.require(values, kind, ["C", "W"]))
            except (TypeError, ValueError) as problem:
                raise UsageError(f"{what} must be an array of numbers: {problem}") from None
        return values.detach().to(self._like)

    def tensors(self) -> dict[str, Tensor]:
        """Copies of the weights, biases and masks, which are the same on every backend."""
        tensors = {_bias_name(key): self.biases[i] for key, i in self._bias_numbers.items()}
        for edge, link in self.links.items():
            if not edge.residual:
                tensors[f"weight/{edge.name}"] = link.values()
            # Other patterns follow from the text alone.
            if edge.density < 1 or edge.densities or edge.mask is not None:
                pattern = link.pattern()
                keys = np.flatnonzero(pattern.dense()) if pattern.keys is None else pattern.keys
                tensors[f"mask/{edge.name}"] = torch.from_numpy(keys)
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}


def _bias_name(key: tuple[str, str]) -> str:
    return "bias/" + ":".join(key)


def _stored(stored: Mapping[str, Tensor], name: str, count: int) -> Tensor:
    if name not in stored:
        raise ModelFileError(f"the model does not match its topology: it has no '{name}'")
    if stored[name].shape != (count,) or not stored[name].is_floating_point():
        found = f"{stored[name].dtype} of shape {list(stored[name].shape)}"
        raise ModelFileError(
            f"the model does not match its topology: '{name}' is {found}, not {count} real numbers"
        )
    return stored[name]


def _stored_pattern(keys: Tensor, edge: Edge, shape: tuple[int, int]) -> Pattern:
    # The kernels do not check indices, so a file's must be proven here.
    fits = keys.dtype == torch.int64 and keys.ndim == 1
    if fits:
        fenced = np.concatenate([[-1], keys.numpy(), [shape[0] * shape[1]]])
        fits = bool((fenced[:-1] < fenced[1:]).all())
    if not fits:
        raise ModelFileError(f"the model does not match its topology: bad mask for '{edge.name}'")
    return Pattern(shape, keys.numpy())


def _check(topology: Topology, seed: int, dtype: torch.dtype, backend: str, products: str) -> None:
    if not isinstance(topology, Topology):
        raise UsageError("a network needs a Topology, from pcgraph.parse or pcgraph.load")
    for group in topology.groups.values():
        if group.shape is None:
            raise UsageError(
                f"'{group.name}' has no shape: declare one, as in `sensory {group.name}[28, 28]`, "
                f"or pass shapes={{'{group.name}': (28, 28)}} to parse or load"
            )
    if not isinstance(seed, Integral) or seed < 0:
        raise UsageError(f"seed must be a whole number that is at least 0, not {seed!r}")
    if dtype not in (torch.float32, torch.float64):
        raise UsageError(f"dtype must be torch.float32 or torch.float64, not {dtype!r}")
    if products not in _PRODUCTS:
        raise UsageError(unknown("products", str(products), _PRODUCTS))
    if products == "bfloat16" and dtype != torch.float32:
        raise UsageError("bfloat16 products need dtype=torch.float32")
    if backend == "torch-sparse":
        require_torch_sparse()


def _empty_on(device: str | torch.device, dtype: torch.dtype) -> Tensor:
    try:
        return torch.empty(0, dtype=dtype, device=device)
    except (RuntimeError, AssertionError, ImportError, TypeError) as problem:
        reason = str(problem).splitlines()[0]
        raise UsageError(f"device '{device}' cannot be used: {reason}") from None
