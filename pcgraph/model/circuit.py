"""The weights of a topology."""

import logging
import math
from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcgraph import defaults
from pcgraph.errors import ModelFileError, UsageError, unknown
from pcgraph.model.initial import initial_weights
from pcgraph.model.plugins import OwnLink
from pcgraph.model.predictors import KINDS, Conv, Link, Tied
from pcgraph.model.predictors.torch_sparse import require_torch_sparse
from pcgraph.plan.runners import Plans, can_round
from pcgraph.topology import Edge, Pattern, Topology

_log = logging.getLogger("pcgraph")
_PRODUCTS = ("float32", "bfloat16")


class Circuit(torch.nn.Module):
    """A link for each edge, and the biases and learned precisions of the errors that have them.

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
        if products == "bfloat16" and not self.rounds:
            _log.warning("this %s has no bfloat16 products, so they stay float32", self.device.type)
        masks = {
            e: (stored or {}).get(f"mask/{e.name}") for e in topology.edges if e.mask is not None
        }
        counts = {edge: keys.numel() for edge, keys in masks.items() if keys is not None}
        choices = defaults.storage(topology, backend, dtype.itemsize, counts)
        defaults.refuse_if_too_large(topology, choices.values(), dtype.itemsize)

        lenders, shortcuts = topology.lenders, defaults.shortcuts(topology)
        self._shortcuts = shortcuts - {lenders[edge] for edge in lenders if edge not in shortcuts}
        links = {e: self._link(e, c.kind, stored) for e, c in choices.items() if e not in lenders}
        links.update({edge: _borrower(edge, links[lender]) for edge, lender in lenders.items()})
        self.links: dict[Edge, Link] = {edge: links[edge] for edge in topology.edges}
        self.edges = torch.nn.ModuleList(self.links.values())
        self._bias_numbers = {key: i for i, key in enumerate(defaults.biased_errors(topology))}
        self.biases = torch.nn.ParameterList(
            torch.nn.Parameter(self._like.new_zeros(topology.groups[group].size), False)
            for group, _ in self._bias_numbers
        )
        learned = {
            k: p for k, p in defaults.precisions(topology).items() if topology.errors[k].learned
        }
        self._precision_numbers = {key: i for i, key in enumerate(learned)}
        self.log_precisions = torch.nn.ParameterList(
            torch.nn.Parameter(self._like.new_full([topology.groups[g].size], math.log(p)), False)
            for (g, _), p in learned.items()
        )
        if stored is not None:
            for name, vector in self.vectors().items():
                vector.copy_(_stored(stored, name, len(vector)))

    def _link(self, edge: Edge, kind: str, stored: Mapping[str, Tensor] | None) -> Link:
        source, target = (self.topology.groups[end] for end in (edge.source, edge.target))
        link: Link
        if kind == "conv":
            link = Conv(edge, source, target)
        elif kind == "own":
            link = OwnLink(edge, source, target, self.topology.weight_shape(edge))
        elif stored is not None and (keys := stored.get(f"mask/{edge.name}")) is not None:
            pattern = _stored_pattern(keys, edge, (target.size, source.size))
            link = KINDS[kind](edge, source, target, pattern)
        else:
            link = KINDS[kind](edge, source, target, self.topology.pattern(edge, self.seed))
        link.to(self._like)
        if stored is None or edge.residual:
            weights = initial_weights(link, self.seed, shortcut=edge in self._shortcuts)
            link.set_values(torch.from_numpy(weights))
        else:
            link.set_values(_stored(stored, f"weight/{edge.name}", link.count))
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

    def log_precision(self, group: str, error: str) -> Tensor | None:
        number = self._precision_numbers.get((group, error))
        return None if number is None else self.log_precisions[number]

    def vectors(self) -> dict[str, Tensor]:
        """The biases and the learned precisions themselves, under their names in a saved model."""
        vectors = {f"bias/{g}:{e}": self.biases[i] for (g, e), i in self._bias_numbers.items()}
        for (group, error), number in self._precision_numbers.items():
            vectors[f"log_precision/{group}:{error}"] = self.log_precisions[number]
        return vectors

    @property
    def rounds(self) -> bool:
        """Whether products are rounded to bfloat16."""
        return self.products == "bfloat16" and can_round(self.device)

    def placement(self) -> Hashable:
        """Changes whenever a plan's addresses or its share-out among threads go out of date."""
        tensors = [link.weight for link in self.links.values()]
        tensors += self.biases.parameters(False)
        if self._precision_numbers:
            tensors += self.log_precisions
        return torch.get_num_threads(), self.products, *map(Tensor.data_ptr, tensors)

    def version(self) -> Hashable:
        """Changes with the weights. Kernels write past torch's own count, so learners keep one."""
        tensors = (*(link.weight for link in self.links.values()), *self.log_precisions)
        return self.updates, *(tensor._version for tensor in tensors)

    def get_weight(self, source: str, target: str, error: str | None = None) -> Tensor:
        """A dense copy, `[target, source]`, however it is stored. Of a convolution, the kernel."""
        return self.links[self.topology.edge(source, target, error)].matrix()

    def set_weight(self, source: str, target: str, weight: Any, error: str | None = None) -> None:
        """Set the connections that exist from a dense `[target, source]`. Pruned ones stay zero."""
        link = self.links[self.topology.edge(source, target, error)]
        what = f"the weight of {source} -> {target}{', [target, source],' * link.edge.is_matrix}"
        link.set_matrix(self._checked(weight, link.matrix_shape, what))

    def get_bias(self, group: str, error: str | None = None) -> Tensor:
        return self._bias_of(group, error).detach().clone()

    def set_bias(self, group: str, bias: Any, error: str | None = None) -> None:
        own = self._bias_of(group, error)
        own.copy_(self._checked(bias, tuple(own.shape), f"the bias of '{group}'"))

    def get_precision(self, group: str, error: str | None = None) -> Tensor:
        """One for each neuron, whether it is learned or not."""
        own = self.topology.group(group)
        fixed = {e: p for (g, e), p in defaults.precisions(self.topology).items() if g == own.name}
        error = error or (next(iter(fixed)) if len(fixed) == 1 else "forward")
        if error not in fixed:
            raise UsageError(unknown(f"error of '{own.name}':", error, fixed))
        learned = self.log_precision(own.name, error)
        return self._like.new_full([own.size], fixed[error]) if learned is None else learned.exp()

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
        tensors = self.vectors()
        for edge, link in self.links.items():
            if edge in self.topology.lenders:
                continue
            if not edge.residual:
                tensors[f"weight/{edge.name}"] = link.values()
            # Other patterns follow from the text alone.
            if edge.density < 1 or edge.densities or edge.mask is not None:
                pattern = link.pattern()
                keys = np.flatnonzero(pattern.dense()) if pattern.keys is None else pattern.keys
                tensors[f"mask/{edge.name}"] = torch.from_numpy(keys)
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}


def _borrower(edge: Edge, lender: Link) -> Link:
    if isinstance(lender, Conv):
        return Conv(edge, lender.target, lender.source, lender)
    return Tied(edge, lender)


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
