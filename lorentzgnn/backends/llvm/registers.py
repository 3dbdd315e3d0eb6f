"""The steps of a formula's record, on a block of consecutive rows in float64 registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..trace import TracedRow
from .elementary import exp, log
from .language import F64, LANES, Array, Kernel, Value, pack, sum_lanes, total

_FOR_EACH_COORDINATE: dict[str, Callable[..., Value]] = {
    "add": Value.__add__,
    "sub": Value.__sub__,
    "mul": Value.__mul__,
    "div": Value.__truediv__,
    "lt": Value.__lt__,
    "le": Value.__le__,
    "gt": Value.__gt__,
    "eq": Value.equals,
    "ne": Value.differs,
    "accumulate": Value.accumulate,
    "where": Value.select,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "exp": exp,
    "log": log,
    "same": lambda x: x,
}


def evaluate(kernel: Kernel, step: TracedRow, args: Sequence[Block], rows: int) -> Block:
    """Emit one step, other than an input."""
    if step.op == "constant":
        return Block(1, kernel.constant(step.value, F64, rows), rows)
    if step.op not in _FOR_EACH_COORDINATE:
        return getattr(Block, step.op)(*args)
    function = _FOR_EACH_COORDINATE[step.op]
    if step.width == 1:
        return Block(1, function(*(x.data for x in args)), rows)
    each_row = zip(*(x.spread(step.width) for x in args), strict=True)
    return Block(step.width, [list(map(function, *row)) for row in each_row], rows)


def _padding(width: int) -> int:
    return -width % LANES


class Block:
    """A few consecutive rows.

    A column (width 1) is one register with a lane per row, so that scalar maths is vectorised too.
    A wider row is a list of registers, padded at the front, so that dropping or adding the time
    coordinate moves no data.
    """

    def __init__(self, width: int, data: Any, rows: int) -> None:
        self.width, self.data, self.rows = width, data, rows

    @classmethod
    def load(cls, rows: Sequence[Array], width: int) -> Block:
        if width == 1:
            return cls(1, pack([row[0] for row in rows]).to(F64), len(rows))
        pad, data = _padding(width), []
        for row in rows:
            first = row.load(0, LANES - pad).shuffle([LANES - pad] * pad + [*range(LANES - pad)])
            rest = [row.load(start, LANES) for start in range(LANES - pad, width, LANES)]
            data.append([chunk.to(F64) for chunk in (first, *rest)])
        return cls(width, data, len(rows))

    def store(self, rows: Sequence[Array]) -> None:
        pad = _padding(self.width)
        for k, row in enumerate(rows):
            if self.width == 1:
                row[0] = self.data[k]
                continue
            row[0] = self.data[k][0].shuffle(range(pad, LANES))
            for j, chunk in enumerate(self.data[k][1:], 1):
                row[j * LANES - pad] = chunk

    def spread(self, width: int) -> list[list[Value]]:
        """The registers of rows of ``width``; a column is broadcast to them."""
        if self.width == width:
            return self.data
        return [[self.data.shuffle([k] * LANES)] * -(-width // LANES) for k in range(self.rows)]

    def sum(self) -> Block:
        pad = _padding(self.width)
        unpadded = [LANES] * pad + [*range(pad, LANES)]
        partial = [total([row[0].shuffle(unpadded), *row[1:]]) for row in self.data]
        return Block(1, sum_lanes(partial), self.rows)

    def _column(self, position: int) -> Block:
        chunk, lane = divmod(_padding(self.width) + position, LANES)
        return Block(1, pack([row[chunk][lane] for row in self.data]), self.rows)

    def head(self) -> Block:
        return self._column(0)

    def tail(self) -> Block:
        if self.width == 2:
            return self._column(1)
        emptied = int(self.width % LANES == 1)
        return Block(self.width - 1, [row[emptied:] for row in self.data], self.rows)

    def prepend(self, tail: Block) -> Block:
        width = tail.width + 1
        rows = tail.data if tail.width > 1 else tail.spread(width)
        if tail.width % LANES == 0:
            rows = [[row[0].like(0.0), *row] for row in rows]
        lane = _padding(width)
        data = [[row[0].replace(lane, self.data[k]), *row[1:]] for k, row in enumerate(rows)]
        return Block(width, data, self.rows)
