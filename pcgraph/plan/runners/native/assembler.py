"""A thin layer over llvmlite, so that a kernel reads like the loop it becomes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from pcgraph.plan.runners.processor import VECTORS

WORD, INT32, FLOAT, VOID = ir.IntType(64), ir.IntType(32), ir.FloatType(), ir.VoidType()
POINTER = ir.PointerType()
BYTES = 4  # of a float32, of a pair of bfloat16 and of an index


class Register:
    """A 64-bit integer or a vector of floats, with Python's operators."""

    def __init__(self, kernel: Kernel, value: Any) -> None:
        self.kernel, self.value = kernel, value

    def raw(self, other: Register | float) -> Any:
        return other.value if isinstance(other, Register) else self.value.type(other)

    def _binary(self, on_words: str, on_floats: str, left: Any, right: Any) -> Register:
        builder, left, right = self.kernel.builder, self.raw(left), self.raw(right)
        if self.value.type == WORD:
            return Register(self.kernel, getattr(builder, on_words)(left, right))
        return Register(self.kernel, getattr(builder, on_floats)(left, right, flags=["contract"]))

    def __add__(self, other: Register | float) -> Register:
        return self._binary("add", "fadd", self, other)

    def __sub__(self, other: Register | float) -> Register:
        return self._binary("sub", "fsub", self, other)

    def __rsub__(self, other: float) -> Register:
        return self._binary("sub", "fsub", other, self)

    def __mul__(self, other: Register | float) -> Register:
        return self._binary("mul", "fmul", self, other)

    def __truediv__(self, other: Register | float) -> Register:
        return self._binary("udiv", "fdiv", self, other)

    def __rtruediv__(self, other: float) -> Register:
        return self._binary("udiv", "fdiv", other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __lt__(self, other: Register | float) -> Any:
        builder = self.kernel.builder
        compare = builder.icmp_signed if self.value.type == WORD else builder.fcmp_ordered
        return compare("<", self.value, self.raw(other))

    def unless(self, condition: Any, other: Register | float) -> Register:
        chosen = self.kernel.builder.select(condition, self.raw(other), self.value)
        return Register(self.kernel, chosen)

    def at_least(self, other: Register | float) -> Register:
        return self.unless(self < other, other)

    def at_most(self, other: Register | float) -> Register:
        return self.unless(Register(self.kernel, self.raw(other)) < self, other)


class Cell:
    """A register that a loop can change."""

    def __init__(self, first: Register) -> None:
        self._kernel, self._type = first.kernel, first.value.type
        with self._kernel.builder.goto_entry_block():
            self._slot = self._kernel.builder.alloca(self._type)
        self.set(first)

    def get(self) -> Register:
        return Register(self._kernel, self._kernel.builder.load(self._slot, typ=self._type))

    def set(self, value: Register) -> None:
        self._kernel.builder.store(value.value, self._slot)


class Kernel:
    """A function `(arguments, task)` being written. Addresses and strides are in bytes."""

    def __init__(self, name: str, lanes: int, *, on_arm: bool) -> None:
        self.lanes, self.vector, self.on_arm = lanes, ir.VectorType(FLOAT, lanes), on_arm
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(VOID, [WORD, WORD]), name)
        function.attributes.add("nounwind")
        entry, body = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(entry).branch(body)
        self.builder = ir.IRBuilder(body)
        self._next_argument, self.task = (Register(self, arg) for arg in function.args)

    def arguments(self, count: int) -> list[Register]:
        first = self._next_argument
        self._next_argument = first + 8 * count
        return [self.load_as(WORD, first + 8 * index) for index in range(count)]

    def operands(self, count: int) -> list[Register]:
        """Addresses that each come as two arguments: task 0's, and the stride between tasks."""
        pairs = [self.arguments(2) for _ in range(count)]
        return [base + stride * self.task for base, stride in pairs]

    def word(self, value: int) -> Register:
        return Register(self, WORD(value))

    def zeros(self) -> Register:
        return Register(self, self.vector(0.0))

    @contextmanager
    def loop(
        self, start: Register | int, stop: Register, step: Register | int = 1
    ) -> Iterator[Register]:
        builder = self.builder
        first = self.word(start) if isinstance(start, int) else start
        counter = Cell(first)
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(first < stop, body, after)
        builder.position_at_end(body)
        index = counter.get()
        yield index
        counter.set(index + step)
        builder.cbranch(counter.get() < stop, body, after)
        builder.position_at_end(after)

    def each_vector(self, count: Register, visit: Callable[[Register, Any], None]) -> None:
        """`visit(offset, mask)` along `count` numbers. Only a last, short vector has a mask."""
        whole = count / self.lanes * self.lanes
        with self.loop(0, whole * BYTES, self.lanes * BYTES) as offset:
            visit(offset, None)
        with self.builder.if_then(whole < count):
            visit(whole * BYTES, self.first_lanes(count - whole))

    def pointer(self, address: Register) -> Any:
        return self.builder.inttoptr(address.value, POINTER)

    def call(self, name: str, returns: Any, *args: Any) -> Any:
        signature = ir.FunctionType(returns, [arg.type for arg in args])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.builder.call(function, args)

    def call_at(self, address: Register, returns: Any, *args: Any) -> Any:
        signature = ir.FunctionType(returns, [arg.type for arg in args])
        return self.builder.call(self.builder.inttoptr(address.value, signature.as_pointer()), args)

    def intrinsic(self, name: str, *args: Register) -> Register:
        values = (arg.value for arg in args)
        return Register(self, self.call(f"llvm.{name}.v{self.lanes}f32", self.vector, *values))

    def load_as(self, kind: Any, address: Register) -> Register:
        return Register(self, self.builder.load(self.pointer(address), typ=kind, align=BYTES))

    def load_index(self, address: Register) -> Register:
        return Register(self, self.builder.zext(self.load_as(INT32, address).value, WORD))

    def load(self, address: Register, mask: Any = None) -> Register:
        if mask is None:
            return self.load_as(self.vector, address)
        name, loaded = f"llvm.masked.load.v{self.lanes}f32.p0", Cell(self.zeros())
        args = self.pointer(address), INT32(BYTES), mask, self.vector(0.0)
        with self._unless_whole(mask, lambda: loaded.set(self.load(address))):
            loaded.set(Register(self, self.call(name, self.vector, *args)))
        return loaded.get()

    def store(self, value: Register, address: Register, mask: Any = None) -> None:
        if mask is None:
            self.builder.store(value.value, self.pointer(address), align=BYTES)
        else:
            args = value.value, self.pointer(address), INT32(BYTES), mask
            with self._unless_whole(mask, lambda: self.store(value, address)):
                self.call(f"llvm.masked.store.v{self.lanes}f32.p0", VOID, *args)

    @contextmanager
    def _unless_whole(self, mask: Any, move_whole: Callable[[], None]) -> Iterator[None]:
        """Where a masked move goes a lane at a time, a whole vector takes a shorter way."""
        if VECTORS[self.lanes].masks != "none":
            yield
            return
        last_lane = self.builder.extract_element(mask, INT32(self.lanes - 1))
        with self.builder.if_else(last_lane, likely=True) as (whole, part):
            with whole:
                move_whole()
            with part:
                yield

    def prefetch(self, address: Register) -> None:
        self.call("llvm.prefetch.p0", VOID, self.pointer(address), INT32(0), INT32(3), INT32(1))

    def shuffle(self, left: Any, right: Any, order: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(left, right, ir.VectorType(INT32, len(order))(order))

    def _splat(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, self.lanes)(ir.Undefined)
        first = self.builder.insert_element(empty, scalar, INT32(0))
        return self.shuffle(first, empty, [0] * self.lanes)

    def broadcast(self, address: Register) -> Register:
        return Register(self, self._splat(self.load_as(FLOAT, address).value))

    def first_lanes(self, count: Register) -> Any:
        """A mask of the first `count` lanes."""
        limit = self._splat(self.builder.trunc(count.value, INT32))
        return self.builder.icmp_signed("<", limit.type(list(range(self.lanes))), limit)

    def add_lanes(self, *vectors: Register) -> Register:
        """A short vector with the sum of each of `vectors`, whose number is a power of two."""
        values, run = [vector.value for vector in vectors], self.lanes
        while run := run // 2:
            # Join the vectors in pairs while there are several, and add the halves of each run.
            pairs = list(zip(values[::2], values[1::2], strict=False)) or [(values[0], values[0])]
            count = values[0].type.count * min(len(values), 2)
            halves = [[i for i in range(count) if i // run % 2 == half] for half in (0, 1)]
            values = [self.builder.fadd(*(self.shuffle(*p, h) for h in halves)) for p in pairs]
        while len(values) > 1:  # there were more vectors than lanes
            both = list(range(2 * values[0].type.count))
            values = [self.shuffle(*p, both) for p in zip(values[::2], values[1::2], strict=True)]
        return Register(self, values[0])
