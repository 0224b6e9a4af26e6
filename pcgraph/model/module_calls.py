"""A torch module in a plan. Autograd runs inside each call of it, and nowhere else."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.func import functional_call

from pcgraph.model import module_checks as checks
from pcgraph.model.initial import generator
from pcgraph.plan.nodes import Node, Value
from pcgraph.plan.products import call, call_for_object
from pcgraph.topology import Edge
from pcgraph.topology.regions import Shape

Nodes = tuple[Node, ...]


class _Pass(NamedTuple):
    """One run of the module, which autograd can go back through."""

    output: Tensor
    leaves: list[Tensor]  # the weights, and then the activities
    buffers: dict[str, Tensor]  # as that run would have left them
    where: str


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Leaves the random state of the user's own program as it was."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield


def converted(convert: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`to(dtype)` would drop the imaginary part of a buffer, such as a rotary embedding's."""
    return torch.view_as_complex(convert(torch.view_as_real(x))) if x.is_complex() else convert(x)


@contextmanager
def _noted(where: str) -> Iterator[None]:
    try:
        yield
    except Exception as problem:
        problem.add_note(f"{where} raised this")
        raise


@dataclass(frozen=True)
class _Method:
    """Unlike a bound method, it equals that of an equal owner, so the plan runs the two once."""

    function: Callable[..., Any]
    fixed: tuple[Any, ...]

    def __call__(self, *operands: Any) -> Any:
        return self.function(*self.fixed, *operands)


@dataclass(frozen=True)
class ModuleCalls:
    """Makes the nodes of a module's output and of its derivatives.

    No call changes the module's buffers, and all calls with one `seed` draw the same numbers. So
    the module stays one function for a whole relaxation.
    """

    module: torch.nn.Module
    sources: tuple[Shape, ...]
    target: Shape
    group: str
    where: str
    draws: bool = False  # whether it uses random numbers
    trains_on_one: bool = True  # BatchNorm1d cannot, and an epoch may end with a single item
    training: bool = False
    seed: Value = 0.0

    @classmethod
    def build(
        cls, factory: Callable[..., Any], edge: Edge, shapes: Sequence[Shape], seed: int,
        dtype: torch.dtype = torch.float32, /, **options: Any,
    ) -> Self:  # fmt: skip
        """Make the module, and try it. `shapes` are the sources' and the target's."""
        *sources, target = shapes
        where = f"{edge.where}: " * bool(edge.where) + f"the module of {edge.name}"
        own_seed = int(generator(seed, "module", edge.name).integers(2**62))
        with _seeded(own_seed, torch.device("cpu")):
            with checks.as_mistake(f"{where} cannot be made"):
                module = factory(list(sources), target, **options)
                if not isinstance(module, torch.nn.Module):
                    raise TypeError(f"it is a {type(module).__name__}, not a torch.nn.Module")
            module._apply(
                partial(converted, lambda x: x.to("cpu", dtype if x.is_floating_point() else None))
            )
            calls = cls(module, tuple(sources), target, edge.target, where)
            given = " and ".join(map(checks.of_a_batch, sources))
            with checks.as_mistake(f"{where} fails on {given}"):
                return calls._tried(dtype)

    def _tried(self, dtype: torch.dtype) -> Self:
        """With what some trial runs show of the module."""
        three = [torch.rand(3, *shape, dtype=dtype) for shape in self.sources]
        one, two, other = ([x[rows] for x in three] for rows in ([0], [0, 1], [0, 2]))
        with torch.no_grad(), self._in_mode(training=False):
            self.module(*(x.clone() for x in two))  # which gives a lazy module its parameters
        checks.check_tensors(self.module, self.where)
        weights, before = [*self.module.parameters()], torch.get_rng_state()
        training = replace(self, training=True)
        for calls in (self, training):
            run = calls._run(0.0, *weights, *two)
            _back(range(len(run.leaves)), run, torch.ones_like(run.output))
        tried = replace(self, draws=not before.equal(torch.get_rng_state()))
        first, second = (tried._plain(torch.zeros(1), *weights, *each) for each in (two, other))
        checks.check_items_apart(first, second, self.where)
        try:
            training._plain(0.0, *weights, *one)
        except ValueError, RuntimeError:
            return replace(tried, trains_on_one=False)
        return tried

    # The nodes.

    def predict(self, weights: Nodes, activities: Nodes) -> Node:
        size, operands = prod(self.target), (*weights, *activities)
        if self.training or any(each.varying for each in operands):
            return call(_output, self._pass(operands), size=size, batched=True)
        # A query that only sweeps never goes back, so nothing is kept for that.
        return call(self._method(ModuleCalls._plain), self.seed, *operands, size=size, batched=True)

    def gradients(self, weights: Nodes, activities: Nodes, dE_dmu: Node, by: slice) -> list[Node]:
        """By some of the weights and activities, which count in that order, in one backward run."""
        operands = (*weights, *activities)
        chosen = range(len(operands))[by]
        # As operands, the weights are not updated before autograd has read them.
        found = call_for_object(_Method(_back, (chosen,)), self._pass(operands), dE_dmu, *weights)
        return [
            call(_Method(_item, (place,)), found, size=x.size, batched=number >= len(weights))
            for place, (number, x) in enumerate(zip(chosen, operands[by], strict=True))
        ]

    def move_buffers(self, weights: Nodes, activities: Nodes, allowed: Value) -> Value:
        """A node that, if `allowed` is 1, keeps what this call does to the module's buffers."""
        if next(self.module.buffers(), None) is None:
            return 0.0
        run = self._pass((*weights, *activities))
        return call(self._method(ModuleCalls._keep), run, allowed, size=1, batched=False)

    def _pass(self, operands: Nodes) -> Node:
        return call_for_object(self._method(ModuleCalls._run), self.seed, *operands)

    def _method(self, function: Callable[..., Any]) -> _Method:
        return _Method(function, (self,))

    # What they do, on tensors.

    def _plain(self, seed: Any, *operands: Tensor) -> Tensor:
        return self._run(seed, *operands, differentiable=False).output

    def _run(self, seed: Any, *operands: Tensor, differentiable: bool = True) -> _Pass:
        own = dict(self.module.named_parameters())
        shapes = [*(weight.shape for weight in own.values()), *((-1, *s) for s in self.sources)]
        leaves = [
            x.detach().reshape(shape).requires_grad_(differentiable)
            for x, shape in zip(operands, shapes, strict=True)
        ]
        buffers = {name: buffer.clone() for name, buffer in self.module.named_buffers()}
        state = dict(zip(own, leaves, strict=False)) | buffers
        random = _seeded(int(seed.max()), leaves[-1].device) if self.draws else nullcontext()
        items = len(leaves[-1])
        mode = self._in_mode(self.training and (items > 1 or self.trains_on_one))
        with torch.set_grad_enabled(differentiable), mode, random:
            # Copies, since the runner reuses its memory, and a module may work in place.
            activities = tuple(x.clone() for x in leaves[len(own) :])
            with _noted(self.where):
                output = functional_call(self.module, state, activities)
            if items == 1 and output.numel() == prod(self.target):
                output = output.reshape(1, *self.target)  # a squeeze() may have dropped the batch
        checks.check_output(output, items, self.target, self.group, self.where)
        dense = (name for name, buffer in buffers.items() if buffer.layout == torch.strided)
        return _Pass(output, leaves, {name: state[name] for name in dense}, self.where)

    @contextmanager
    def _in_mode(self, training: bool) -> Iterator[None]:
        modes = {each: each.training for each in self.module.modules()}
        self.module.train(training)
        try:
            yield
        finally:
            for each, mode in modes.items():
                each.training = mode

    def _keep(self, run: _Pass, allowed: Tensor) -> Tensor:
        flag = allowed.reshape(()) > 0
        for name, moved in run.buffers.items():
            buffer = self.module.get_buffer(name)
            buffer.copy_(moved.detach().where(flag, buffer))
        return allowed


def _output(run: _Pass) -> Tensor:
    return run.output.detach().reshape(len(run.output), -1).contiguous()


def _back(chosen: range, run: _Pass, dE_dmu: Tensor, *weights: Tensor) -> Sequence[Tensor]:
    leaves = [run.leaves[number] for number in chosen]
    if not run.output.requires_grad:
        return [torch.zeros_like(leaf) for leaf in leaves]
    signal = dE_dmu.reshape(run.output.shape).to(run.output.dtype)
    with _noted(run.where):
        return torch.autograd.grad(run.output, leaves, signal, True, materialize_grads=True)


def _item(place: int, gradients: Sequence[Tensor]) -> Tensor:
    return gradients[place].to_dense().contiguous()
