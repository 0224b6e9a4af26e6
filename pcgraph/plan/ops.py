"""The table of operations: what each reads and makes, its PyTorch form, and how it simplifies.

The native runner keeps its own forms of them, in `elementwise.FORMS` and `calls.FORMS`. PyTorch's
runner picks the form of a dense product by its size, in `lowering`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pcgraph.plan import images, matrices, sequences


class Extent(NamedTuple):
    """`size` numbers: a row for each sample if `batched`, else one row that all samples share."""

    size: int
    batched: bool


def each(size: int) -> Extent:
    return Extent(size, True)


def shared(size: int) -> Extent:
    return Extent(size, False)


class Kind(Enum):
    LEAF = auto()  # has no operands
    ELEMENTWISE = auto()
    REDUCTION = auto()  # over each sample's neurons
    OTHER = auto()


@dataclass(frozen=True, eq=False)
class Op:
    """A node's `detail` is what it knows besides its operands, such as a matrix's shape."""

    name: str
    kind: Kind
    makes: Callable[..., Extent]  # from the detail and the extents of the operands
    torch: Callable[..., Any] | None = None  # takes the detail first, if there is one
    reads: Callable[[Any], Sequence[Extent]] | None = None  # the extents that the detail demands
    simplify: Callable[..., Any] | None = None  # gives a number, an operand, or None for neither

    def __repr__(self) -> str:
        return self.name


def _broadcast(_: None, *operands: Extent) -> Extent:
    widest = max(operands)
    return widest if widest.batched else Extent(widest.size, any(x.batched for x in operands))


def _elementwise(name: str, form: Callable[..., Tensor], simplify: Callable[..., Any]) -> Op:
    return Op(name, Kind.ELEMENTWISE, _broadcast, form, simplify=simplify)


def _on_numbers(function: Callable[..., float]) -> Callable[..., float | None]:
    return lambda *args: function(*args) if all(isinstance(a, Real) for a in args) else None


def _known_choice(left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    if isinstance(left, Real) and isinstance(right, Real):
        return then if left < right else otherwise
    return then if then == otherwise else None


def _known_difference(a: Any, b: Any) -> Any:
    """`(e + mu) - mu` is `e`. Computed, it would lose an error that is small beside `mu`."""
    if getattr(a, "op", None) is ADD and b is a.args[1]:
        return a.args[0]
    return 0.0 if a is b else None if b else a


def _zero_stays(x: Any) -> float | None:
    return 0.0 if x == 0 else None


def _images(*shapes: images.Shape) -> list[Extent]:
    return [each(math.prod(shape)) for shape in shapes]


class Call(NamedTuple):
    function: Callable[..., Any]
    result: Extent


# fmt: off
GIVEN = Op("given", Kind.LEAF, lambda key_and_size: each(key_and_size[1]))
STORED = Op("stored", Kind.LEAF, lambda tensor: shared(tensor.numel()))
VARIABLE = Op("variable", Kind.LEAF, lambda extent: extent)  # changes with each step of a loop
SAMPLE_WEIGHT = Op("sample_weight", Kind.LEAF, lambda _: each(1))

ADD = _elementwise("add", torch.add, lambda a, b: a if b == 0 else None)
SUBTRACT = _elementwise("subtract", torch.sub, _known_difference)
MULTIPLY = _elementwise("multiply", torch.mul, lambda a, b: a if b == 1 else _zero_stays(b))
DIVIDE = _elementwise("divide", torch.div, lambda a, _: _zero_stays(a))
MAXIMUM = _elementwise("maximum", torch.maximum, _on_numbers(max))
MINIMUM = _elementwise("minimum", torch.minimum, _on_numbers(min))
ABSOLUTE = _elementwise("absolute", torch.abs, _on_numbers(abs))
SQRT = _elementwise("sqrt", torch.sqrt, _on_numbers(math.sqrt))
EXP = _elementwise("exp", torch.exp, _on_numbers(math.exp))
LOG = _elementwise("log", torch.log, _on_numbers(math.log))
TANH = _elementwise("tanh", torch.tanh, _on_numbers(math.tanh))
ERF = _elementwise("erf", torch.erf, _on_numbers(math.erf))
IF_LESS = _elementwise("if_less", lambda a, b, x, y: torch.where(a < b, x, y), _known_choice)
COPY = Op("copy", Kind.ELEMENTWISE, lambda extent, *_: extent)  # broadcasts; needs the batch size

SUM_NEURONS = Op("sum_neurons", Kind.REDUCTION, lambda *_: each(1), lambda x: x.sum(1, True))
MAX_NEURONS = Op("max_neurons", Kind.REDUCTION, lambda *_: each(1), lambda x: x.amax(1, True))
SUM_SAMPLES = Op("sum_samples", Kind.OTHER, lambda _, x: shared(x.size), lambda x: x.sum(0))
# All samples' rows as one matrix, for a product that sums over the samples.
STACK = Op("stack", Kind.OTHER, lambda _, x: shared(x.size), lambda x: x)
BFLOAT16 = Op("bfloat16", Kind.OTHER, lambda how, x: Extent(how.size(x.size), x.batched),
    matrices.rounded, lambda how: [shared(math.prod(how.shape))] if how.shape else [])

PRODUCT = Op("product", Kind.OTHER, lambda how, *_: each(how.shape[how.transposed]),
    reads=lambda how: [shared(math.prod(how.shape)), each(how.shape[not how.transposed])])
OUTER = Op("outer", Kind.OTHER, lambda shape, *_: shared(math.prod(shape)),
    reads=lambda shape: [each(shape[0]), shared(shape[1])])
GRAM = Op("gram", Kind.OTHER, lambda shape, *_: shared(math.prod(shape)))
SPARSE_PRODUCT = Op("sparse_product", Kind.OTHER, lambda rows, *_: each(rows.shape[0]),
    matrices.sparse_product, lambda rows: [shared(len(rows.columns)), each(rows.shape[1])])
SPARSE_OUTER = Op("sparse_outer", Kind.OTHER, lambda rows, *_: shared(len(rows.columns)),
    matrices.sparse_outer, lambda rows: [each(rows.shape[0]), each(rows.shape[1])])
TAKE = Op("take", Kind.OTHER, lambda order, _: shared(len(order)),
    lambda order, values: values.index_select(0, order))

# A convolution's weight, in the form in which the runner multiplies by it.
FILTERS = Op("filters", Kind.OTHER, lambda _, weight: weight,
    images.filters, lambda how: [shared(math.prod(how.weight_shape))])
CONVOLVE = Op("convolve", Kind.OTHER, lambda how, *_: each(how.sizes[1]),
    images.convolve, lambda how: [shared(math.prod(how.weight_shape)), each(how.sizes[0])])
CORRELATE = Op("correlate", Kind.OTHER, lambda how, *_: shared(math.prod(how.weight_shape)),
    images.correlate, lambda how: _images(how.coarse, how.fine))
WINNERS = Op("winners", Kind.OTHER, lambda how, _: each(math.prod(how.coarse)),
    images.winners, lambda how: _images(how.fine))
PICK = Op("pick", Kind.OTHER, lambda _, __, winners: winners,
    images.pick, lambda how: _images(how.fine, how.coarse))
SPREAD = Op("spread", Kind.OTHER, lambda how, *_: each(math.prod(how.fine)),
    images.spread, lambda how: _images(how.coarse, how.coarse))

ROW_PRODUCT = Op("row_product", Kind.OTHER, lambda how, *_: each(how.sizes[0]),
    sequences.row_product, lambda how: [shared(math.prod(how.shape)), each(how.sizes[1])])
ROW_OUTER = Op("row_outer", Kind.OTHER, lambda how, *_: shared(math.prod(how.shape)),
    sequences.row_outer, lambda how: [each(size) for size in how.sizes])
# A `back` takes the operand and the derivative by the result, and gives that by the operand.
NORMALISE = Op("normalise", Kind.OTHER, lambda _, x: x, sequences.normalise)
NORMALISE_BACK = Op("normalise_back", Kind.OTHER, lambda _, x, __: x, sequences.normalise_back)
ATTEND = Op("attend", Kind.OTHER, lambda how, _: each(how.size),
    sequences.attend, lambda how: [each(3 * how.size)])
ATTEND_BACK = Op("attend_back", Kind.OTHER, lambda _, x, __: x,
    sequences.attend_back, lambda how: [each(3 * how.size), each(how.size)])

CALL = Op("call", Kind.OTHER, lambda how, *_: how.result, lambda how, *args: how.function(*args))
# A call that gives any Python object. Only calls read it, and each stage makes its own.
OBJECT = Op("object", Kind.OTHER, lambda *_: shared(1), lambda function, *args: function(*args))
# fmt: on
