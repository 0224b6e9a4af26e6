"""Covers the nodes of a stage with few PyTorch calls.

A constant factor is carried along until some call takes it for free, as `add` does by `alpha`.
A product with one reader joins the sum that reads it, as `addcmul`, `addcdiv` or a bias.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pcgraph.plan import matrices, ops
from pcgraph.plan.nodes import Node, Value, nodes_in
from pcgraph.plan.ops import Extent
from pcgraph.plan.program import Stage
from pcgraph.plan.runners.checks import conform
from pcgraph.plan.runners.pytorch import adam, cpu
from pcgraph.plan.runners.pytorch.calls import Call, Memory, Target, constant, copy

_SCALAR = ops.shared(1)
_NO_ARRAY = ops.shared(0)  # the extent of a result that is not an array of the network's type
_UNTRACEABLE = ops.CALL, ops.OBJECT, ops.SPARSE_PRODUCT, ops.SPARSE_OUTER, ops.ATTEND_BACK
_TAKE_A_BIAS = matrices.by_onednn, functional.linear
_JOINED: dict[Any, Any] = {torch.mul: torch.addcmul, torch.div: torch.addcdiv}
# A factor is carried only within this ratio of 1, so that a product of two still fits float32.
_WIDEST_FACTOR = 1e15


class _Term(NamedTuple):
    factor: float
    call: Call
    sole: bool = True  # whether only one node reads it


def _flags(left: Tensor, right: Tensor, shape: tuple[int, ...]) -> Tensor:
    """1 where `left < right`, else 0."""
    return torch.lt(left, right, out=left.new_empty(shape))


class Lowering:
    """`calls` are in order, and include some that nothing needs. `reads` come from outside."""

    def __init__(self, stage: Stage, results: list[Node], target: Target) -> None:
        self.target = target
        self.calls: list[Call] = []
        self.reads: dict[Node, Call] = {}
        self._terms: dict[Value, _Term] = {}
        self._known: dict[Hashable, Call] = {}
        self._readers = Counter([*results, *(arg for node in stage.nodes for arg in node.args)])
        self._adam = adam.updates(stage, self._readers) if target.on_host else {}
        # The new values that a call writes over the old ones, as a side effect.
        self.in_place = {a.new: a.old for u in self._adam.values() for a in (u.mean, u.square)}
        for node in stage.nodes:
            if node in self.in_place:
                self._terms[node] = self._term(self.in_place[node])
            elif node.args:
                term = self._lower(node)
                if not _is_moderate(term.factor):
                    term = _Term(1.0, self._scaled(term))
                self._terms[node] = term._replace(sole=term.sole and self._readers[node] == 1)
                if node.destination and node.destination.op is ops.STORED:
                    self.array(node).destination = node.destination

    def array(self, value: Value) -> Call:
        return self._scaled(self._term(value))

    def copy_of(self, call: Call, extent: Extent) -> Call:
        args = call, self.target.shape(extent)
        return self._add(Call(copy, args, extent, Memory.ANY))

    def _term(self, value: Value) -> _Term:
        if value not in self._terms:
            like, batch, factor = self.target.like, self.target.batch, 1.0
            if not isinstance(value, Node):
                call = constant(like.new_tensor([value]), _SCALAR)
            elif value.op is ops.SAMPLE_WEIGHT:
                call = constant(like.new_ones(batch, 1), value.extent)
                factor = 1 / batch
            else:
                call = Call(None, (), value.extent, Memory.SHARED, varying=value.varying)
                self.reads[value] = call
            self._terms[value] = _Term(factor, call, sole=False)
        return self._terms[value]

    def _scaled(self, term: _Term) -> Call:
        if term.factor == 1:
            return term.call
        return self._each(torch.mul, term.call, self.array(term.factor))

    def _add(self, call: Call) -> Call:
        call.varying = any(operand.varying for operand in call.operands)
        self.calls.append(call)
        return call

    def _call(
        self,
        function: Callable[..., Any],
        *args: Any,
        extent: Extent = _NO_ARRAY,
        memory: Memory = Memory.NEW,
        **keywords: float,
    ) -> Call:
        """The same call each time."""
        key = function, args, *keywords.items()
        if key not in self._known:
            self._known[key] = self._add(Call(function, args, extent, memory, keywords))
        return self._known[key]

    def _each(self, function: Callable[..., Tensor], *args: Any, **keywords: Any) -> Call:
        """An element-wise call."""
        keywords.setdefault("extent", _widest(*(a for a in args if isinstance(a, Call))))
        return self._call(function, *args, memory=Memory.ANY, **keywords)

    def _view(self, function: Callable[..., Tensor], *args: Any) -> Call:
        return self._call(function, *args, memory=Memory.SHARED)

    def _is_large_on_host(self, extent: Extent) -> bool:
        return self.target.on_host and math.prod(self.target.shape(extent)) >= cpu.SMALLEST

    def _lower(self, node: Node) -> _Term:
        match node.op, node.args:
            case ops.STACK, (x,):
                return self._term(x)
            case ops.MULTIPLY, (a, b):
                return self._product(a, b)
            case ops.ADD, (a, b):
                return self._sum(self._term(a), self._term(b))
            case ops.SUBTRACT, _ if update := self._adam.get(node):
                return _Term(1.0, self._adam_step(update))
            case ops.SUBTRACT, (a, b):
                subtracted = self._term(b)
                return self._sum(self._term(a), subtracted._replace(factor=-subtracted.factor))
            case ops.IF_LESS, (0.0, Node(ops.SAMPLE_WEIGHT), then, _):  # no batch is padded here
                return self._term(then)
            case ops.IF_LESS, _:
                return self._choice(node)
            case ops.PRODUCT, (matrix, x):
                factor, rows, _ = self._term(x)
                return _Term(factor, self._matrix_product(node, self.array(matrix), rows))
            case ops.OUTER | ops.GRAM, (Node() as left, right):
                return _Term(1.0, self._outer(node, left, right))
            case ops.SUM_NEURONS, (x,):
                factor, rows, _ = self._term(x)
                return _Term(factor, self._plain(node, rows))
        return _Term(1.0, self._plain(node, *map(self.array, node.args)))

    def _plain(self, node: Node, *args: Call) -> Call:
        """The node's own form, from the table of operations."""
        target, op = self.target, node.op
        if op is ops.COPY:
            return self.copy_of(args[0], node.extent)
        assert op.torch is not None
        if self._is_large_on_host(node.extent) and (stand_in := cpu.stand_in(op)):
            return self._each(stand_in, *args)
        if op.kind is ops.Kind.ELEMENTWISE:
            return self._each(op.torch, *args)
        form = op.torch if node.detail is None else partial(op.torch, node.detail)
        if op is ops.CALL:
            form = partial(_conformed, form, target.shape(node.extent), target.like)
        if target.compiles and op in _UNTRACEABLE:
            form = torch.compiler.disable(form)
        if op is ops.OBJECT:
            return self._call(form, *args)
        if op is ops.BFLOAT16 and not target.has_bfloat16:  # the same rounding, kept in float32
            return self._call(Tensor.float, self._call(form, *args))
        memory = Memory.SHARED if op in (ops.CALL, ops.FILTERS) else Memory.NEW
        return self._call(form, *args, extent=node.extent, memory=memory)

    def _product(self, a: Value, b: Value) -> _Term:
        first = self._term(a)
        if not isinstance(b, Node) and _is_moderate(b):
            return first._replace(factor=first.factor * b)
        second = self._term(b)
        factor = first.factor * second.factor
        if isinstance(b, Node) and b.op is ops.SAMPLE_WEIGHT and first.call.extent.batched:
            return first._replace(factor=factor)
        return _Term(factor, self._each(torch.mul, first.call, second.call))

    def _sum(self, a: _Term, b: _Term) -> _Term:
        extent = _widest(a.call, b.call)
        if min(a.factor, b.factor) > 0 and math.isclose(a.factor + b.factor, 1, rel_tol=1e-15):
            return _Term(1.0, self._each(torch.lerp, a.call, b.call, b.factor))

        def joins(term: _Term) -> bool:
            return term.sole and term.call.function in _JOINED and term.call.extent == extent

        for bias, (factor, call, sole) in ((a, b), (b, a)):
            fits = bias.call.extent == ops.shared(extent.size) and bias.factor == factor
            if fits and sole and call.function in _TAKE_A_BIAS and len(call.args) == 2:
                biased = self._call(call.function, *call.args, bias.call, extent=extent)
                return _Term(factor, biased)
        if (joins(a), a.factor != 1) > (joins(b), b.factor != 1):
            a, b = b, a
        ratio = b.factor / a.factor
        if joins(b):
            call = self._each(_JOINED[b.call.function], a.call, *b.call.args, value=ratio)
        else:
            alpha = {} if abs(ratio) == 1 else {"alpha": ratio}
            call = self._each(torch.sub if ratio == -1 else torch.add, a.call, b.call, **alpha)
        return _Term(a.factor, call)

    def _adam_step(self, update: adam.Update) -> Call:
        weight, mean, square, scale, rate, _ = update
        first = self.array(weight)
        first = first if self._term(weight).sole else self.copy_of(first, weight.extent)
        others = mean.latest, mean.old, square.old, mean.allowed, scale, rate
        return self._each(adam.step, update, first, *map(self.array, others))

    def _choice(self, node: Node) -> _Term:
        left, right, then, otherwise = node.args
        pair, on_host = (self.array(left), self.array(right)), self.target.on_host
        compared = _widest(*pair)
        flags = partial(self._call, _flags, *pair, self.target.shape(compared), extent=compared)
        match then, otherwise:
            case float(high), float(low) if 0 <= min(high, low) <= max(high, low) <= 1:
                step = _Term(high - low, flags(), sole=False)
                return self._sum(self._term(low), step) if low else step
        branches = self.array(then), self.array(otherwise)
        if on_host and compared == _SCALAR:
            return _Term(1.0, self._branch(node, self._call(cpu.is_less, *pair)))
        match left, right:
            case Node(ops.ABSOLUTE, (x,)), float() if on_host and x is then:
                if compared == node.extent and not node.batched:
                    return _Term(1.0, self._each(cpu.if_within, branches[0], right, branches[1]))
        if self._is_large_on_host(node.extent):
            mask = self._call(cpu.as_integers, flags())
            return _Term(1.0, self._each(cpu.where, mask, *branches, extent=node.extent))
        mask = self._call(torch.lt, *pair)
        return _Term(1.0, self._each(torch.where, mask, *branches, extent=node.extent))

    def _branch(self, node: Node, flag: Call) -> Call:
        """A choice by one flag, which Python makes. It skips the last call of `then`, if it can."""
        then, otherwise = map(self.array, node.args[2:])
        plain = then.memory is Memory.ANY and not then.unless and then.function is not adam.step
        if not (plain and self._term(node.args[2]).sole and then.extent == node.extent):
            then = self.copy_of(then, node.extent)
        return self._add(replace(then, unless=(flag, otherwise), destination=None))

    def _linear(self, node: Node, multiplications: int) -> Callable[..., Tensor]:
        """The best `x @ weight.T` for a product node."""
        target = self.target
        if target.has_bfloat16 and nodes_in(node.args)[0].op is ops.BFLOAT16:
            return matrices.in_bfloat16
        large = multiplications >= matrices.SMALLEST_FOR_ONEDNN
        fits = large and target.on_host and target.like.dtype == torch.float32
        return matrices.by_onednn if fits and matrices.has_onednn() else functional.linear

    def _outer(self, node: Node, left: Node, right: Value) -> Call:
        terms = self.target.batch if node.op is ops.OUTER else left.size // node.detail[0]
        wide = node.detail[1] >= matrices.NARROWEST_OUTER_FOR_ONEDNN
        linear = self._linear(node, terms * node.size if wide else 0)
        operands = [self.array(left), self.array(right)]
        if node.op is ops.GRAM:
            operands = [self._view(Tensor.view, matrix, terms, -1) for matrix in operands]
        return self._call(matrices.outer, linear, *operands, extent=node.extent)

    def _matrix_product(self, node: Node, matrix: Call, x: Call) -> Call:
        shape, transposed, outputs, terms = node.detail
        block = self._view(Tensor.view, matrix, *shape)
        block = self._view(Tensor.t, block) if transposed else block
        if len(outputs) < node.size:
            block = self._view(Tensor.narrow, block, 0, outputs.start, len(outputs))
        if len(terms) < shape[not transposed]:
            x, block = (
                self._view(Tensor.narrow, a, 1, terms.start, len(terms)) for a in (x, block)
            )
        linear = self._linear(node, self.target.batch * len(outputs) * len(terms))
        if linear is matrices.by_onednn and len(outputs) * len(terms) < math.prod(shape):
            block = self._view(matrices.packed, block)
        part = self._call(linear, x, block, extent=ops.each(len(outputs)))
        if len(outputs) == node.size:
            return part
        margins = outputs.start, node.size - outputs.stop
        return self._call(functional.pad, part, margins, extent=node.extent)


def _is_moderate(factor: float) -> bool:
    return 1 / _WIDEST_FACTOR < abs(factor) < _WIDEST_FACTOR


def _widest(*calls: Call) -> Extent:
    extents = [call.extent for call in calls]
    return Extent(max(size for size, _ in extents), any(batched for _, batched in extents))


def _conformed(
    function: Callable[..., Tensor], shape: tuple[int, ...], like: Tensor, *args: Any
) -> Tensor:
    return conform(function(*args), shape, like, "a function's result")
