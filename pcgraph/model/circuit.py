"""The weights of a topology."""

import logging
import math
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pcgraph.errors import ModelFileError, UsageError, unknown
from pcgraph.model.constraints import Constraint, constraints
from pcgraph.model.initial import initial_weights
from pcgraph.model.lesions import Cut
from pcgraph.model.parameters import Parameter, Watcher, validate
from pcgraph.model.predictors import IN_THE_PLAN, PREDICTORS, Matrix, Module, Normalised, Predictor
from pcgraph.model.predictors.torch_sparse import require_torch_sparse
from pcgraph.model.torch_modes import in_plain_torch
from pcgraph.plan.runners import Plans, can_round
from pcgraph.topology import Edge, Pattern, Topology, storage

_log = logging.getLogger("pcgraph")
_PRODUCTS = ("float32", "bfloat16")
_DTYPES = (torch.float32, torch.float64)
_MISMATCH = "the model does not match its topology"

Stored = Mapping[str, Tensor]


class Circuit(torch.nn.Module):
    """A predictor for each edge, and the biases and learned precisions of the errors.

    The topology must be resolved.
    `stored` is what `tensors()` gave, to be used in place of seeded masks and weights.
    """

    like: Tensor  # empty, of the network's type and on its device
    fill: Tensor  # what each sensory neuron stands at while it is unknown
    cuts: tuple[Cut, ...] = ()  # the connections that are lesioned
    constraints: Mapping[Tensor, Constraint]  # of each weight that has any

    @in_plain_torch
    def __init__(
        self,
        topology: Topology,
        *,
        seed: int = 0,
        dtype: torch.dtype = torch.float32,
        device: str | torch.device = "cpu",
        backend: str = "auto",
        products: str = "float32",
        stored: Stored | None = None,
    ) -> None:
        super().__init__()
        _check(seed, dtype, backend, products)
        self.topology, self.seed = topology, int(seed)
        self.backend, self.products = backend, products
        self.plans, self._watcher = Plans(), Watcher()
        self.revision = 0  # rises whenever the weights change
        self.register_buffer("like", _empty_on(device, dtype), persistent=False)
        if products == "bfloat16" and not self.rounds:
            _log.warning("this %s has no bfloat16 products, so they stay float32", self.device.type)

        self.predictors = self._make_predictors(stored)
        self.edges = torch.nn.ModuleList(self.predictors.values())
        sensory = sum(group.size for group in topology.groups.values() if group.sensory)
        self.register_buffer("fill", self.like.new_zeros(sensory))
        biases = dict.fromkeys(storage.biased_errors(topology), 0.0)
        logs = {k: math.log(e.precision or 1.0) for k, e in topology.errors.items() if e.learned}
        self._bias_numbers, self.biases = self._make_vectors(biases)
        self._precision_numbers, self.log_precisions = self._make_vectors(logs)
        if stored is not None:
            self.take(stored)
        elif not self.like.is_meta:
            for constraint in constraints(topology, self.predictors.values()).values():
                constraint.give_signs(topology)
        self.check_parameters()

    def _make_predictors(self, stored: Stored | None) -> dict[Edge, Predictor]:
        topology, lenders, itemsize = self.topology, self.topology.lenders, self.dtype.itemsize
        masks = {e: (stored or {}).get(f"mask/{e.name}") for e in topology.edges}
        counts = {e: k.numel() for e, k in masks.items() if k is not None and e.mask is not None}
        choices = storage.storage(topology, self.backend, itemsize, counts)
        storage.refuse_if_too_large(topology, choices.values(), itemsize)

        made: dict[Edge, Predictor] = {}
        for edge in (edge for edge in topology.edges if edge not in lenders):
            kind = choices[edge].kind
            module = partial(
                IN_THE_PLAN.get(edge.connect, Module), seed=self.seed, dtype=self.dtype
            )
            maker = module if edge.is_module else PREDICTORS[kind]
            made[edge] = predictor = maker(edge, topology).to(self.like)
            if isinstance(predictor, Matrix):
                predictor.connect(self._pattern(predictor, masks[edge]))
            # `check_parameters` sets the weights of a residual edge.
            if stored is None and not edge.residual:
                predictor.initialise(partial(initial_weights, topology, edge, seed=self.seed))
        for edge, lender in lenders.items():
            kind = "tied" if edge.is_matrix else choices[lender].kind
            made[edge] = PREDICTORS[kind](edge, topology, made[lender])
        for edge in (edge for edge in topology.edges if edge.norm or edge.dropout):
            made[edge] = Normalised(made[edge], topology).to(self.like)
        return {edge: made[edge] for edge in topology.edges}

    def _saved_as_one_vector(self) -> dict[str, Predictor]:
        cores = (predictor.core for predictor in self.predictors.values())
        own = (p for p in cores if not (p.edge.residual or p.edge.is_module or p.lender))
        return {f"weight/{p.edge.name}": p for p in own}

    def take(self, stored: Stored) -> None:
        """Copy in what `tensors()` gave, masks aside: all of it or, if any is unfit, none."""
        edges, vectors = self._saved_as_one_vector(), self.vectors()
        for name in (name for name in stored if name.startswith("module/") and name not in vectors):
            raise ModelFileError(f"{_MISMATCH}: the module that is registered has no '{name}'")
        # Format 1 has no fills.
        vectors = {n: v for n, v in vectors.items() if n in stored or not n.startswith("fill/")}
        for name, predictor in edges.items():
            _check_stored(stored, name, predictor.count)
        for name, vector in vectors.items():
            _check_stored(stored, name, len(vector), real=vector.is_floating_point())
        for name, predictor in edges.items():
            predictor.set_values(stored[name])
        for name, vector in vectors.items():
            vector.copy_(stored[name])

    def _pattern(self, matrix: Matrix, keys: Tensor | None) -> Pattern:
        if keys is None:
            return self.topology.pattern(matrix.edge, self.seed)
        if (pattern := matrix.pattern_of(keys)) is None:
            raise ModelFileError(f"{_MISMATCH}: bad mask for '{matrix.edge.name}'")
        return pattern

    def _make_vectors(
        self, first: Mapping[tuple[str, str], float]
    ) -> tuple[dict[tuple[str, str], int], torch.nn.ParameterList]:
        """For some errors, a parameter with a number for each neuron; and its place in the list."""
        groups = self.topology.groups
        vectors = (self.like.new_full([groups[g].size], value) for (g, _), value in first.items())
        parameters = torch.nn.ParameterList(map(Parameter, vectors))
        return {key: number for number, key in enumerate(first)}, parameters

    @property
    def dtype(self) -> torch.dtype:
        return self.like.dtype

    @property
    def device(self) -> torch.device:
        return self.like.device

    @property
    def rounds(self) -> bool:
        """Whether products are rounded to bfloat16."""
        wanted = self.products == "bfloat16" and self.dtype == torch.float32
        return wanted and can_round(self.device)

    def adopt(self, topology: Topology) -> None:
        """Take on other precisions and settings. The groups and edges must be the same."""
        if topology != self.topology:
            self._watcher = Watcher()  # which makes all plans out of date
        self.topology = topology

    def pattern(self, edge: Edge) -> Pattern:
        """The connections that `edge` has in this network."""
        matrix = self.predictors[edge].core
        return matrix.pattern() if isinstance(matrix, Matrix) else self.topology.pattern(edge)

    def fills(self) -> dict[str, Tensor]:
        sensory = {name: g.size for name, g in self.topology.groups.items() if g.sensory}
        return (
            dict(zip(sensory, self.fill.split(list(sensory.values())), strict=True))
            if sensory
            else {}
        )

    def bias(self, group: str, error: str) -> Tensor | None:
        number = self._bias_numbers.get((group, error))
        return None if number is None else self.biases[number]

    def log_precision(self, group: str, error: str) -> Tensor | None:
        number = self._precision_numbers.get((group, error))
        return None if number is None else self.log_precisions[number]

    def vectors(self) -> dict[str, Tensor]:
        """Views of the biases, learned precisions, fills and modules, by their saved names."""
        vectors = {f"bias/{g}:{e}": self.biases[i].data for (g, e), i in self._bias_numbers.items()}
        for (group, error), number in self._precision_numbers.items():
            vectors[f"log_precision/{group}:{error}"] = self.log_precisions[number].data
        for edge, predictor in self.predictors.items():
            for name, tensor in predictor.module_tensors().items():
                vectors[f"module/{edge.name}/{name}"] = tensor.view(-1)
        return vectors | {f"fill/{group}": fill for group, fill in self.fills().items()}

    def check_parameters(self) -> Hashable:
        """Catch up with what the user did to the parameters, or refuse it. Call before each use.

        Returns what a plan relies on: when that changes, the plan is out of date.
        """
        if self._watcher.moved():
            if list(self.edges) != list(self.predictors.values()):
                raise UsageError("the modules in net.edges cannot be replaced; set their weights")
            validate(self, self._shapes(), self.like)
            self._watcher = Watcher(self)
            self.constraints = constraints(self.topology, self.predictors.values())
        if self._watcher.edited():
            for edge, predictor in self.predictors.items():
                for weight in predictor.core.parameters():
                    predictor.core.zero_pruned(weight.data)
                if edge.residual:
                    predictor.set_values(self.like.new_ones(predictor.count))
            self.constrain()
            self.note_update()
        return self._watcher, torch.get_num_threads(), self.products, self.cuts, self.fill._version

    def checked_parameters(self) -> list[Tensor]:
        """As `parameters()`, but quick enough for each batch."""
        self.check_parameters()
        return self._watcher.tensors

    def constrain(self) -> None:
        for constraint in self.constraints.values():
            constraint.enforce()

    def note_update(self) -> None:
        """Record a change of the weights by the engine itself, which needs no check."""
        self._watcher.edited()
        vars(self)["revision"] += 1  # a module's `__setattr__` is slow

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {
            f"edges.{path}.{name}": shape
            for path, predictor in self.edges.named_modules()
            if isinstance(predictor, Predictor)
            for name, shape in predictor.shapes.items()
        }
        lists = {"biases": self._bias_numbers, "log_precisions": self._precision_numbers}
        for name, numbers in lists.items():
            for (group, _), number in numbers.items():
                shapes[f"{name}.{number}"] = (self.topology.groups[group].size,)
        return shapes

    @in_plain_torch
    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """PyTorch's `to`, `half`, `double` and the like all come through here."""
        if (dtype := fn(self.like).dtype) not in _DTYPES:
            raise UsageError(
                f"a network cannot be {dtype}: its errors are small differences, which need "
                "float32 or float64. For speed, build it with products='bfloat16'"
            )
        return super()._apply(fn, recurse)

    @in_plain_torch
    def get_weight(
        self, source: str, target: str, error: str | None = None, *, delay: int | None = None
    ) -> Tensor:
        """A dense copy, `[target, source]`, however it is stored. Of a convolution, the kernel."""
        self.check_parameters()
        return self._core(source, target, error, delay).get_weight()

    @in_plain_torch
    def set_weight(
        self,
        source: str,
        target: str,
        weight: Any,
        error: str | None = None,
        *,
        delay: int | None = None,
    ) -> None:
        """From a dense `[target, source]`. Pruning and constraints still hold, with a warning."""
        shape = self.get_weight(source, target, error, delay=delay).shape
        predictor = self._core(source, target, error, delay)
        what = (
            f"the weight of {predictor.edge.ends}{', [target, source],' * predictor.edge.is_matrix}"
        )
        predictor.set_weight(self._checked(weight, shape, what))
        for constraint in filter(None, map(self.constraints.get, predictor.weights)):
            asked = constraint.weight.data.clone()
            constraint.enforce()
            if not torch.allclose(asked, constraint.weight.data, 1e-4, 0):
                _log.warning("set_weight changed %s to obey constraints", predictor.edge.name)
        self.note_update()

    def get_module(
        self, source: Any, target: str, error: str | None = None, *, delay: int | None = None
    ) -> torch.nn.Module:
        """The very module of an edge. `source` is a group, or a list of them."""
        predictor = self._core(source, target, error, delay)
        if not isinstance(predictor, Module):
            raise UsageError(f"{predictor.edge.name} is no module; use get_weight")
        return predictor.module

    def _core(self, source: Any, target: str, error: str | None, delay: int | None) -> Predictor:
        return self.predictors[self.topology.edge(source, target, error, delay=delay)].core

    @in_plain_torch
    def get_bias(self, group: str, error: str | None = None) -> Tensor:
        return self._bias_of(group, error).clone()

    @in_plain_torch
    def set_bias(self, group: str, bias: Any, error: str | None = None) -> None:
        own = self._bias_of(group, error)
        own.copy_(self._checked(bias, own.shape, f"the bias of '{group}'"))
        self.note_update()

    def get_precision(self, group: str, error: str | None = None) -> Tensor:
        """One for each neuron, whether it is learned or not."""
        own = self.topology.group(group)
        fixed = {
            e.name: e.precision or 1.0 for e in self.topology.errors.values() if e.group == own.name
        }
        error = error or (next(iter(fixed)) if len(fixed) == 1 else "forward")
        if error not in fixed:
            raise UsageError(unknown(f"error of '{own.name}':", error, fixed))
        if (learned := self.log_precision(own.name, error)) is not None:
            return learned.data.exp()
        return self.like.new_full([own.size], fixed[error])

    def _bias_of(self, group: str, error: str | None) -> Tensor:
        group = self.topology.group(group).name
        names = [name for owner, name in self._bias_numbers if owner == group]
        if not names:
            raise UsageError(f"'{group}' has no bias")
        error = error or (names[0] if len(names) == 1 else "forward")
        if (bias := self.bias(group, error)) is None:
            raise UsageError(unknown(f"error of '{group}' with a bias:", error, names))
        self.check_parameters()
        return bias.data

    def _checked(self, values: Any, shape: tuple[int, ...], what: str) -> Tensor:
        tensor = self.as_tensor(values, what)
        if tensor.shape != shape:
            raise UsageError(f"{what} must have shape {list(shape)}, not {list(tensor.shape)}")
        if not tensor.isfinite().all():
            raise UsageError(f"{what} must be finite")
        return tensor

    def as_tensor(self, values: Any, what: str) -> Tensor:
        """`values` in this network's type and on its device."""
        like = self.like
        if not isinstance(values, Tensor):
            try:
                kind = np.float32 if like.dtype == torch.float32 else np.float64
                values = torch.from_numpy(np.require(values, kind, ["C", "W"]))
            except (TypeError, ValueError) as problem:
                raise UsageError(f"{what} must be an array of numbers: {problem}") from None
        if (
            values.is_cpu
            and like.is_cpu
            and values.dtype is like.dtype
            and not values.requires_grad
        ):
            return values
        return values.detach().to(like, non_blocking=like.is_cuda)

    @in_plain_torch
    def tensors(self) -> dict[str, Tensor]:
        """Copies of the weights, biases and masks, which are the same on every backend."""
        self.check_parameters()
        tensors = self.vectors()
        tensors |= {name: each.values() for name, each in self._saved_as_one_vector().items()}
        for edge, predictor in ((edge, each.core) for edge, each in self.predictors.items()):
            if isinstance(predictor, Matrix) and predictor.drawn and not predictor.lender:
                tensors[f"mask/{edge.name}"] = torch.from_numpy(predictor.keys())
        # Made anew, since an empty tensor from NumPy has a stride of 0, which a copy would keep.
        return {name: torch.empty(len(t), dtype=t.dtype).copy_(t) for name, t in tensors.items()}


def _check_stored(stored: Stored, name: str, count: int, *, real: bool = True) -> None:
    if name not in stored:
        raise ModelFileError(f"{_MISMATCH}: it has no '{name}'")
    if stored[name].shape != (count,) or stored[name].is_floating_point() != real:
        found = f"{stored[name].dtype} of shape {list(stored[name].shape)}"
        wanted = f"{count} {'real' if real else 'whole'} numbers"
        raise ModelFileError(f"{_MISMATCH}: '{name}' is {found}, not {wanted}")


def _check(seed: int, dtype: torch.dtype, backend: str, products: str) -> None:
    if not isinstance(seed, Integral) or seed < 0:
        raise UsageError(f"seed must be a whole number that is at least 0, not {seed!r}")
    if dtype not in _DTYPES:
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
