"""The steps of a formula's record, as lines of Triton."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

import torch

from ..trace import TracedRow, in_order, spans
from .compiler import next_power_of_2

_FOR_EACH_COORDINATE = {
    "add": "{} + {}",
    "accumulate": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "lt": "{} < {}",
    "le": "{} <= {}",
    "gt": "{} > {}",
    "eq": "{} == {}",
    "ne": "{} != {}",
    "where": "tl.where({}, {}, {})",
    "sqrt": "tl.sqrt({})",
    "exp": "tl.exp({})",
    "log": "tl.log({})",
}
# In float32, the plain forms are approximate on a GPU.
_ROUNDED = {"div": "tl.div_rn({}, {})", "sqrt": "tl.sqrt_rn({})"}

_MIN_LANES, _MAX_LANES = 8, 256  # a row's threads: a whole sector of memory; a quarter of a program
_VARIABLE = re.compile(r"\bv\d+\b")


class Array(NamedTuple):
    """A tensor among a kernel's parameters. A stride of 0 repeats one row."""

    name: str
    dtype: torch.dtype
    width: int
    stride: int


class Place(NamedTuple):
    """The variables that hold a block's row numbers, and whether each exists."""

    row: str
    mask: str


def operands(step: TracedRow) -> Sequence[TracedRow]:
    """A step's arguments, with the factors in place of a product that fuses into it."""
    return (*step.args[0].args, *step.args[1:]) if _is_fused(step) else step.args


def _is_fused(step: TracedRow) -> bool:
    if step.op not in ("sum", "accumulate"):
        return False
    return step.args[0].op == "mul" and step.args[0].is_double == step.is_double


def _type(step: TracedRow) -> str:
    return "tl.float64" if step.is_double else "tl.float32"


def _full(lanes: int, number: float | str, like: TracedRow) -> str:
    """A bare literal would be rounded to float32 in some of Triton's operations."""
    literal = number if isinstance(number, str) or math.isfinite(number) else f'float("{number}")'
    return f"tl.full([BLOCK, {lanes}], {literal}, {_type(like)})"


class Layout:
    """How the rows of one kernel lie in its threads.

    Each body of a row is cut into chunks of ``lanes`` numbers, so 65 numbers need no block of 128.
    Each thread holds one number of every chunk. Few lanes are best, as each of a row's threads
    repeats its scalar maths; registers set the limit, which is ``most_chunks``.
    """

    def __init__(
        self,
        steps: Sequence[TracedRow],
        alike: Iterable[tuple[TracedRow, TracedRow]],
        most_chunks: int,
    ) -> None:
        self.spans = spans(steps, alike)
        widest = max(width for parts in self.spans.values() for _, width in parts)
        least = min(next_power_of_2(widest), _MIN_LANES)
        self.lanes = min(max(next_power_of_2(widest // most_chunks), least), _MAX_LANES)

    def parts(self, row: TracedRow) -> list[tuple[int, int | None]]:
        """Where each part of a row starts, and its length; ``None`` for a column."""
        while row.width > 1 and row not in self.spans:  # a fold's steps are made later
            row = max(row.args, key=lambda x: x.width)
        return [
            (at, min(self.lanes, start + width - at) if width > 1 else None)
            for start, width in self.spans.get(row, [(0, 1)])
            for at in range(start, start + width, self.lanes)
        ]


class Printer:
    """A kernel's body. Each step that it has printed is a list of variables, one for each part."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.lines = layout, [f"lane = tl.arange(0, {layout.lanes})[None, :]"]
        self.values: dict[TracedRow, list[str]] = {}
        self._indent = ""
        self._names: dict[str, str] = {}
        self._words: dict[str, int] = {}  # of 32 bits, that each variable takes in a thread
        self._loops: list[tuple[int, int]] = []

    def write(self, *lines: str) -> None:
        self.lines += [self._indent + line for line in lines]

    def _declare(self, expression: str, is_double: bool) -> str:
        name = f"v{len(self._words)}"
        self._words[name] = 1 + is_double
        self.write(f"{name} = {expression}")
        return name

    def _assign(self, expression: str, is_double: bool) -> str:
        """A variable that holds ``expression``, and that is never updated."""
        if expression not in self._names:
            self._names[expression] = self._declare(expression, is_double)
        return self._names[expression]

    @contextmanager
    def loop(self, lengths: str) -> Iterator[None]:
        """Count ``step`` up to the greatest of ``lengths``. A row is ``active`` up to its own."""
        self.write("step = 0", f"steps = tl.max({lengths})", "while step < steps:")
        first, outside = len(self.lines), (dict(self.values), dict(self._names))
        self._indent = "    "
        self.write(f"active = step < {lengths}")
        yield
        self.write("step += 1")
        self._loops.append((first, len(self.lines)))
        (self.values, self._names), self._indent = outside, ""

    def start(self, state: TracedRow, number: float) -> None:
        """Declare the variables that a loop updates."""
        fills = (_full(self.layout.lanes if n else 1, number, state) for _, n in self._parts(state))
        self.values[state] = [self._declare(fill, state.is_double) for fill in fills]

    def update(self, states: Sequence[TracedRow], results: Sequence[TracedRow]) -> None:
        for state, result in zip(states, results, strict=True):
            for name, new in zip(self.values[state], self._as(result, state), strict=True):
                self.write(f"{name} = tl.where(active, {new}, {name})")

    def evaluate(self, results: Iterable[TracedRow]) -> None:
        """Print the steps that ``results`` need, and that are not yet at hand."""
        for step in in_order(results, self.values, operands):
            self.values[step] = self._evaluate(step)

    def store(self, array: Array, place: Place, row: TracedRow) -> None:
        # The interpreter converts to half precision from float32 only.
        narrow = ".to(tl.float32)" if array.dtype.itemsize < 4 else ""
        for (address, mask), name in zip(
            self._addresses(array, place, row), self.values[row], strict=True
        ):
            self.write(f"tl.store({address}, {name}{narrow}, {mask})")

    def store_sum(self, array: Array, place: Place, row: TracedRow) -> None:
        """Store the sum over the block's rows, as the one row of ``place``."""
        for (at, length), name in zip(self._parts(row), self.values[row], strict=True):
            lanes = "lane" if length else "tl.full([1, 1], 0, tl.int32)"
            total = f"tl.sum(tl.where({place.mask}, {name}, 0.0), 0, keep_dims=True)"
            address = f"{array.name} + {place.row} * {array.stride} + {at} + {lanes}"
            self.write(f"tl.store({address}, {total}, {lanes} < {length or 1})")

    def _parts(self, row: TracedRow) -> list[tuple[int, int | None]]:
        return self.layout.parts(row)

    def _addresses(self, array: Array, place: Place, row: TracedRow) -> list[tuple[str, str]]:
        """The address and the mask of each part of a row."""
        first = self._assign(f"{array.name} + {place.row} * {array.stride}", True)
        found = []
        for at, length in self._parts(row):
            base, mask = first, place.mask
            if length is not None:
                base = self._assign(f"{first} + lane", True)
                mask += self._within(length, " & ({})")
            found.append((f"{base} + {at}" if at else base, mask))
        return found

    def _within(self, length: int, template: str) -> str:
        return template.format(f"lane < {length}") if length < self.layout.lanes else ""

    def _load(self, step: TracedRow) -> list[str]:
        if isinstance(step.value, str):  # a number among the parameters
            return [self._assign(_full(1, step.value, step), step.is_double)]
        array, place = step.value
        cast = ".to(tl.float32)" if array.dtype.itemsize < 4 else ""
        if step.is_double != (array.dtype == torch.float64):
            cast += f".to({_type(step)})"
        addresses = self._addresses(array, place, step)
        loads = (f"tl.load({at}, {mask}, 0.0){cast}" for at, mask in addresses)
        return [self._assign(load, step.is_double) for load in loads]

    def _as(self, row: TracedRow, like: TracedRow, shape: TracedRow | None = None) -> list[str]:
        """The parts of ``row``, in the precision of ``like``, and broadcast to its ``shape``."""
        cast = "" if row.is_double == like.is_double else f".to({_type(like)})"
        names = [name + cast for name in self.values[row]]
        return self._spread(names, like if shape is None else shape)

    def _spread(self, names: list[str], shape: TracedRow) -> list[str]:
        return names * len(self._parts(shape)) if len(names) == 1 else names

    def _evaluate(self, step: TracedRow) -> list[str]:
        args = operands(step)
        match step.op:
            case "input":
                return self._load(step)
            case "constant":
                return [self._assign(_full(1, step.value, step), step.is_double)]
            case "slice":
                first = [at for at, _ in self._parts(args[0])].index(step.value)
                return self.values[args[0]][first : first + len(self._parts(step))]
            case "join":
                return [name for x in args for name in self._as(x, step, x)]
            case "same":
                return self._same(step)
            case "sum":
                return [self._sum(step, [self._as(x, step, step.args[0]) for x in args])]
        template = _FOR_EACH_COORDINATE[step.op]
        if _is_fused(step):
            template = "tl.fma({}, {}, {})"
        elif not step.is_double:
            template = _ROUNDED.get(step.op, template)
        each = [self._as(x, step) for x in args]
        if step.op == "where":
            each[0] = self._spread(self.values[args[0]], step)
        return [self._assign(template.format(*x), step.is_double) for x in zip(*each, strict=True)]

    def _same(self, step: TracedRow) -> list[str]:
        names = self._as(step.args[0], step)
        if step.args[0].width == step.width:
            return [n if n.isidentifier() else self._assign(n, step.is_double) for n in names]
        # A chunk has all its lanes, or a sum over them would miss some.
        chunk = self._assign(f"tl.broadcast_to({names[0]}, [BLOCK, {self.layout.lanes}])", False)
        return [names[0] if length is None else chunk for _, length in self._parts(step)]

    def _sum(self, step: TracedRow, factors: list[list[str]]) -> str:
        """Add up the chunks within each thread, then across threads, and then add the columns."""
        each = [*zip((n for _, n in self._parts(step.args[0])), *factors, strict=True)][::-1]
        total = None
        for is_chunk in (True, False):
            terms = [(length, names) for length, *names in each if bool(length) == is_chunk]
            for length, names in terms:
                term = " * ".join(names)
                if short := self._within(length or self.layout.lanes, "tl.where({}, "):
                    term, names = f"{short}{term}, 0.0)", []
                if total is not None:
                    fused = f"tl.fma({', '.join(names)}, {total})"
                    term = fused if names[1:] else f"{term} + {total}"
                total = self._assign(term, step.is_double)
            if is_chunk and terms:
                total = self._assign(f"tl.sum({total}, 1, keep_dims=True)", step.is_double)
        assert total is not None
        return total

    def registers(self) -> int:
        """The most that a thread holds at once, if the lines run in this order."""
        spans: dict[str, list[int]] = {}
        for number, line in enumerate(self.lines):
            for name in _VARIABLE.findall(line):
                span = spans.setdefault(name, [number, number])
                # A variable that is set before a loop and read in it lives until the loop ends.
                span[1] = next((b for a, b in self._loops if span[0] < a <= number < b), number)
        changes = [0] * (len(self.lines) + 1)
        for name, (first, last) in spans.items():
            changes[first] += self._words[name]
            changes[last] -= self._words[name]
        return max(accumulate(changes))
