"""What a kernel is written with: values that overload operators, arrays, variables and loops."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from llvmlite import ir

from .compiler import load, new_name
from .launch import I64, KERNEL, POINTER, Compiled
from .target import TARGET

F32, F64 = ir.FloatType(), ir.DoubleType()
I16, I32 = ir.IntType(16), ir.IntType(32)
STORED_AS = {
    torch.float32: F32,
    torch.float64: F64,
    torch.bfloat16: I16,
    torch.int32: I32,
    torch.int64: I64,
}
LANES, FLOATS, REGISTERS = TARGET.lanes, 2 * TARGET.lanes, TARGET.registers
CACHE_LINE = 64
MAX_WIDTH = 2048  # some kernels are unrolled along a row, and take longer to compile


def _shaped(element: ir.Type, lanes: int | None) -> ir.Type:
    return element if lanes is None else ir.VectorType(element, lanes)


def _operator(real: str, integer: str, flags: tuple[str, ...] = ()) -> Callable[..., Value]:
    def apply(self: Value, other: Value | float) -> Value:
        emit = self.kernel.emit
        a, b = self.ir, self.like(other).ir
        result = getattr(emit, real)(a, b, flags=flags) if self.is_real else None
        return self.wrap(result or getattr(emit, integer)(a, b))

    return apply


def _comparison(symbol: str) -> Callable[..., Value]:
    def apply(self: Value, other: Value | float) -> Value:
        emit = self.kernel.emit
        compare = emit.fcmp_ordered if self.is_real else emit.icmp_signed
        if self.is_real and symbol == "!=":  # the one comparison that holds for a NaN
            compare = emit.fcmp_unordered
        return self.wrap(compare(symbol, self.ir, self.like(other).ir))

    return apply


class Value:
    """A number, or a short vector of numbers, in a register."""

    def __init__(self, kernel: Kernel, value: ir.Value) -> None:
        self.kernel, self.ir = kernel, value
        self.lanes: int | None = getattr(value.type, "count", None)
        self.element = value.type if self.lanes is None else value.type.element
        self.is_real = not isinstance(self.element, ir.IntType)

    __add__ = __radd__ = _operator("fadd", "add")
    __sub__ = _operator("fsub", "sub")
    __mul__ = __rmul__ = _operator("fmul", "mul", ("contract",))
    __truediv__ = _operator("fdiv", "sdiv")
    __and__, __or__, __xor__ = (_operator("", name) for name in ("and_", "or_", "xor"))
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals, differs = map(_comparison, ("==", "!="))
    # Only sums may fuse with a product. A fused a*b - a*b is not 0, and equal points need it to be.
    accumulate = _operator("fadd", "add", ("contract",))

    def wrap(self, value: ir.Value) -> Value:
        return Value(self.kernel, value)

    def like(self, other: Value | float) -> Value:
        """``other`` with this value's type and lanes."""
        if not isinstance(other, Value):
            return self.kernel.constant(other, self.element, self.lanes)
        return other.splat(self.lanes) if self.lanes and other.lanes is None else other

    def to(self, element: ir.Type) -> Value:
        if element == self.element:
            return self
        emit = self.kernel.emit
        if self.is_real:
            cast = emit.fpext if element == F64 else emit.fptrunc
        else:
            cast = emit.zext if element.width > self.element.width else emit.trunc
        return self.wrap(cast(self.ir, _shaped(element, self.lanes)))

    def view(self, element: ir.Type, lanes: int | None = None) -> Value:
        return self.wrap(self.kernel.emit.bitcast(self.ir, _shaped(element, lanes or self.lanes)))

    def select(self, a: Value, b: Value | float) -> Value:
        """``a`` where this condition holds, else ``b``."""
        return self.wrap(self.kernel.emit.select(self.ir, a.ir, a.like(b).ir))

    def minimum(self, other: Value | float) -> Value:
        return (self < other).select(self, other)

    def maximum(self, other: Value | float) -> Value:
        return (self > other).select(self, other)

    def bits(self) -> Value:
        """A vector of conditions as one integer, a bit for each lane."""
        return self.wrap(self.kernel.emit.bitcast(self.ir, ir.IntType(self.lanes))).to(I64)

    def __getitem__(self, lane: int) -> Value:
        return self.wrap(self.kernel.emit.extract_element(self.ir, I32(lane)))

    def replace(self, lane: int, value: Value) -> Value:
        return self.wrap(self.kernel.emit.insert_element(self.ir, value.ir, I32(lane)))

    def shuffle(self, lanes: Sequence[int], other: Value | float = 0) -> Value:
        """Pick ``lanes`` from this vector followed by ``other``."""
        mask = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return self.wrap(self.kernel.emit.shuffle_vector(self.ir, self.like(other).ir, mask))

    def splat(self, lanes: int) -> Value:
        return self.kernel.constant(0, self.element, lanes).replace(0, self).shuffle([0] * lanes)

    def first(self, lanes: int) -> Value:
        return self if lanes == self.lanes else self.shuffle(range(lanes))

    def widen(self, lanes: int) -> Value:
        """Append zeros up to ``lanes``."""
        assert self.lanes is not None
        if lanes == self.lanes:
            return self
        return self.shuffle([min(lane, self.lanes) for lane in range(lanes)])

    def intrinsic(self, name: str) -> Value:
        suffix = (f"v{self.lanes}" if self.lanes else "") + self.element.intrinsic_name
        return self.wrap(self.kernel.call(f"llvm.{name}.{suffix}", self.ir.type, self.ir))


def total(values: Sequence[Value]) -> Value:
    """A sum as a tree, whose additions do not wait for one another."""
    half = len(values) // 2
    return total(values[:half]).accumulate(total(values[half:])) if half else values[0]


def sum_lanes(vectors: Sequence[Value]) -> Value:
    """One vector whose lane k is the sum of ``vectors[k]``. All sizes are powers of two."""
    count, vectors = len(vectors), list(vectors)
    while len(vectors) > 1 or vectors[0].lanes != count:
        lanes = (vectors[0].lanes or 1) * min(len(vectors), 2)
        even, odd = range(0, lanes, 2), range(1, lanes, 2)
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        vectors = [a.shuffle(even, b) + a.shuffle(odd, b) for a, b in pairs]
    return vectors[0]


def sum_of_lanes(vector: Value) -> Value:
    """The sum of a vector whose size is a power of two."""
    while half := (vector.lanes or 1) // 2:
        vector = vector.first(half) + vector.shuffle(range(half, 2 * half))
    return vector[0]


def chunks(width: int, lanes: int = LANES) -> list[tuple[int, int]]:
    """A row as the (offset, lanes) of its registers."""
    return [(start, min(lanes, width - start)) for start in range(0, width, lanes)]


def inner_product(a: Sequence[Value], b: Sequence[Value]) -> Value:
    """The products of two rows of registers, summed down to one register."""
    lanes = 1 << ((a[0].lanes or 1) - 1).bit_length()
    return total([(p * q).widen(lanes) for p, q in zip(a, b, strict=True)])


class Array:
    """A tensor's memory. Integers load as 64 bits, and bfloat16 as float32."""

    def __init__(self, kernel: Kernel, address: ir.Value, dtype: torch.dtype) -> None:
        self.kernel, self.address, self.dtype = kernel, address, dtype
        self.element = STORED_AS[dtype]

    def __add__(self, offset: Value | int) -> Array:
        if isinstance(offset, int) and not offset:
            return self
        index = offset.ir if isinstance(offset, Value) else I64(offset)
        address = self.kernel.emit.gep(self.address, [index], source_etype=self.element)
        return Array(self.kernel, address, self.dtype)

    def load(self, offset: Value | int, lanes: int | None = None) -> Value:
        kind, address = _shaped(self.element, lanes), (self + offset).address
        loaded = self.kernel.emit.load(address, typ=kind, align=self.dtype.itemsize)
        value = Value(self.kernel, loaded)
        if self.dtype == torch.bfloat16:
            return (value.to(I32) << 16).view(F32)
        return value if value.is_real else value.to(I64)

    def store(self, offset: Value | int, value: Value) -> None:
        if self.dtype == torch.bfloat16:
            value = value.to(F32)
            bits = value.view(I32)
            nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
            value = (value <= float("inf")).select(nearest_even, 0x7FC0)  # NaN stays NaN
        address = (self + offset).address
        self.kernel.emit.store(value.to(self.element).ir, address, align=self.dtype.itemsize)

    __getitem__, __setitem__ = load, store

    def is_given(self) -> Value:
        """False for an argument that was ``None``."""
        return Value(self.kernel, self.kernel.emit.ptrtoint(self.address, I64)).differs(0)

    def prefetch(self, count: int, whole: bool = True) -> None:
        """Ask for the next ``count`` numbers early; unless ``whole``, a later call gets the end."""
        starts = range(0, count, CACHE_LINE // self.dtype.itemsize)
        for offset in sorted({*starts, count - 1}) if whole else starts:
            address = (self + offset).address
            self.kernel.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))


class Variable:
    """A value that a loop updates."""

    def __init__(self, initial: Value) -> None:
        self._kernel, self._type = initial.kernel, initial.ir.type
        with self._kernel.emit.goto_entry_block():
            self._slot = self._kernel.emit.alloca(self._type)
        self.set(initial)

    def get(self) -> Value:
        return Value(self._kernel, self._kernel.emit.load(self._slot, typ=self._type))

    def set(self, value: Value) -> None:
        self._kernel.emit.store(value.ir, self._slot)

    def add(self, value: Value) -> None:
        self.set(self.get().accumulate(value))


class Kernel:
    """A kernel being written. Declare its arguments in the order in which they are passed."""

    def __init__(self) -> None:
        self._module = ir.Module()
        self._function = ir.Function(self._module, KERNEL, new_name())
        self._function.attributes.add("nounwind")
        self.emit = ir.IRBuilder(self._function.append_basic_block())
        self._signature, self._is_tiled = "", False
        self._dtypes: dict[int, torch.dtype] = {}
        self._block = Array(self, self._function.args[0], torch.int64)
        self.start, self.stop, self.task = (Value(self, x) for x in self._function.args[1:])

    def _argument(self, code: str, kind: ir.Type) -> Any:
        slot = self._block + len(self._signature)
        self._signature += code
        return self.emit.load(slot.address, typ=kind)

    def array(self, dtype: torch.dtype) -> Array:
        self._dtypes[len(self._signature)] = dtype
        return Array(self, self._argument("Q", POINTER), dtype)

    def scratch(self, count: int, element: ir.Type = F32) -> Array:
        """Room for ``count`` numbers, on each thread's stack."""
        with self.emit.goto_entry_block():
            address = self.emit.alloca(element, count)
        address.align, address.type = CACHE_LINE, POINTER
        return Array(self, address, torch.float32 if element == F32 else torch.float64)

    def answer(self) -> Array:
        """The next argument is the address of one integer, which is 0 unless the kernel sets it."""
        return Array(self, self._argument("Q", POINTER), torch.int64)

    def zero(self, array: Array, count: Value | int) -> None:
        size = self.start.like(count) * array.dtype.itemsize
        arguments = array.address, ir.IntType(8)(0), size.ir, ir.IntType(1)(0)
        self.call("llvm.memset.p0.i64", ir.VoidType(), *arguments)

    def integer(self) -> Value:
        return Value(self, self._argument("q", I64))

    def real(self) -> Value:
        return Value(self, self._argument("d", F64))

    def ramp(self, lanes: int) -> Value:
        """0, 1, 2, ... as 32-bit integers."""
        return Value(self, ir.Constant(ir.VectorType(I32, lanes), list(range(lanes))))

    def constant(self, number: float, element: ir.Type = F64, lanes: int | None = None) -> Value:
        number = int(number) if isinstance(element, ir.IntType) else float(number)
        content = [number] * lanes if lanes and number else number if number else None
        return Value(self, ir.Constant(_shaped(element, lanes), content))

    def call(self, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
        if name not in self._module.globals:
            ir.Function(self._module, ir.FunctionType(result, [a.type for a in args]), name)
        return self.emit.call(self._module.globals[name], args)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.emit.if_then(condition.ir):
            yield

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        emit, start = self.emit, self.start.like(start)
        before, (test, body, after) = emit.block, (emit.append_basic_block() for _ in range(3))
        emit.branch(test)
        emit.position_at_end(test)
        index = emit.phi(I64)
        index.add_incoming(start.ir, before)
        emit.cbranch((Value(self, index) < stop).ir, body, after)
        emit.position_at_end(body)
        yield Value(self, index)
        index.add_incoming((Value(self, index) + step).ir, emit.block)
        emit.branch(test)
        emit.position_at_end(after)

    def rows(self, step: int = 1) -> AbstractContextManager[Value]:
        """The loop over the rows that this thread has been given."""
        self._is_tiled = step > 1
        return self.loop(self.start, self.stop, step)

    def along(
        self, width: int, lanes: int = FLOATS, unrolled: int = 4
    ) -> Iterator[tuple[Value | int, int]]:
        """Like :func:`chunks`; but of more than ``unrolled`` whole ones, one stands for a loop."""
        looped = width // lanes * lanes if width // lanes > unrolled else 0
        if looped:
            with self.loop(0, looped, lanes) as at:
                yield at, lanes
        yield from ((looped + at, n) for at, n in chunks(width - looped, lanes))

    def compile(self) -> Compiled:
        self.emit.ret_void()
        address = load(self._module, self._function.name)
        return Compiled(address, self._signature, self._dtypes, self._is_tiled)
