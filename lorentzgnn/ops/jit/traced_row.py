"""A stand-in for a tensor: a row formula run on it writes a kernel, and that kernel's gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import count
from typing import Any, TypeVar, cast

import torch

from .elementary import exp, log
from .language import F64, LANES, Array, Value, pack, sum_lanes, total

Pullback = Callable[["TracedRow"], "TracedRow"]
Method = TypeVar("Method", bound=Callable[..., "TracedRow"])
_clock = count()


def _padding(width: int) -> int:
    return -width % LANES


def _once(method: Method) -> Method:
    """Record a repeated operation once, so that its gradient is pulled back once too."""

    @wraps(method)
    def remembering(self: TracedRow, *args: Any, **kwargs: Any) -> TracedRow:
        key = method, *(a if isinstance(a, TracedRow) else repr(a) for a in args)
        if key not in self.results:
            self.results[key] = method(self, *args, **kwargs)
        return self.results[key]

    return cast(Method, remembering)


class TracedRow:
    """A block of consecutive rows, in float64 registers.

    A column (width 1) is one register with a lane per row, so that scalar maths is vectorised too.
    A wider row is a list of registers, padded at the front, so that dropping or adding the time
    coordinate moves no data.
    """

    def __init__(
        self,
        width: int,
        data: Any,
        block: int,
        parents: Sequence[tuple[TracedRow, Pullback]] = (),
    ) -> None:
        self.width, self.data, self.block, self.parents = width, data, block, parents
        self.time = next(_clock)
        self.results: dict[Any, TracedRow] = {}

    @classmethod
    def load(cls, rows: Sequence[Array], width: int) -> TracedRow:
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

    def gradients(self, seed: TracedRow, inputs: Sequence[TracedRow]) -> list[TracedRow]:
        """Reverse-mode differentiation: pull ``seed`` back from this result to ``inputs``."""
        grads, pending = {self: seed}, {self}
        while pending:
            node = max(pending, key=lambda row: row.time)
            pending.remove(node)
            for parent, pullback in node.parents:
                grad = pullback(grads[node])
                if grad.width > parent.width:
                    grad = grad.sum(-1, keepdim=True)
                grads[parent] = (
                    grad._map(Value.accumulate, grads[parent]) if parent in grads else grad
                )
                pending.add(parent)
        return [grads[x] if x in grads else x.full(0.0) for x in inputs]

    def _registers(self, width: int) -> list[list[Value]]:
        """The layout of a row of ``width``; a column is broadcast to it."""
        if self.width == width:
            return self.data
        if self.width != 1:
            raise ValueError(f"Rows of {self.width} and of {width} coordinates do not match")
        return [[self.data.shuffle([k] * LANES)] * -(-width // LANES) for k in range(self.block)]

    def _any(self) -> Value:
        return self.data if self.width == 1 else self.data[0][0]

    def _coerce(self, other: TracedRow | float) -> TracedRow:
        if isinstance(other, TracedRow):
            return other
        return TracedRow(1, self._any().kernel.constant(other, F64, self.block), self.block)

    def _map(self, function: Callable[..., Value], *others: TracedRow) -> TracedRow:
        operands = (self, *others)
        width = max(x.width for x in operands)
        if width == 1:
            return TracedRow(1, function(*(x.data for x in operands)), self.block)
        rows = zip(*(x._registers(width) for x in operands), strict=True)
        return TracedRow(width, [list(map(function, *row)) for row in rows], self.block)

    def _from(self, *parents: tuple[TracedRow, Pullback]) -> TracedRow:
        self.parents = parents
        return self

    def full(self, number: float) -> TracedRow:
        return self._map(lambda v: v.like(number))

    def detach(self) -> TracedRow:
        return TracedRow(self.width, self.data, self.block)

    @_once
    def __add__(self, other: TracedRow | float) -> TracedRow:
        b = self._coerce(other)
        return self._map(Value.__add__, b)._from((self, lambda g: g), (b, lambda g: g))

    @_once
    def __sub__(self, other: TracedRow | float) -> TracedRow:
        b = self._coerce(other)
        return self._map(Value.__sub__, b)._from((self, lambda g: g), (b, lambda g: -g))

    @_once
    def __mul__(self, other: TracedRow | float) -> TracedRow:
        b = self._coerce(other)
        if b is self:
            return self._map(Value.__mul__, b)._from((self, lambda g: (g + g) * self))
        return self._map(Value.__mul__, b)._from((self, lambda g: g * b), (b, lambda g: g * self))

    @_once
    def __truediv__(self, other: TracedRow | float) -> TracedRow:
        b = self._coerce(other)
        if self.width > b.width:  # one division a row
            return self * (1.0 / b)
        out = self._map(Value.__truediv__, b)
        return out._from((self, lambda g: g / b), (b, lambda g: -(g / b) * out))

    __radd__, __rmul__ = __add__, __mul__

    @_once
    def __rsub__(self, other: float) -> TracedRow:
        return self._coerce(other) - self

    @_once
    def __rtruediv__(self, other: float) -> TracedRow:
        return self._coerce(other) / self

    def __neg__(self) -> TracedRow:
        return self * -1.0

    def __pow__(self, exponent: float) -> TracedRow:
        if abs(exponent) != 0.5:
            raise NotImplementedError("Row formulas take the powers 0.5 and -0.5 only")
        return self.sqrt() if exponent > 0 else 1.0 / self.sqrt()

    @_once
    def __lt__(self, other: TracedRow | float) -> TracedRow:
        return self._map(Value.__lt__, self._coerce(other))

    @_once
    def __le__(self, other: TracedRow | float) -> TracedRow:
        return self._map(Value.__le__, self._coerce(other))

    @_once
    def __gt__(self, other: TracedRow | float) -> TracedRow:
        return self._map(Value.__gt__, self._coerce(other))

    @_once
    def _where(self, yes: TracedRow | float, no: TracedRow | float) -> TracedRow:
        a, b = self._coerce(yes), self._coerce(no)
        return self._map(Value.select, a, b)._from(
            (a, lambda g: self._where(g, 0.0)), (b, lambda g: self._where(0.0, g))
        )

    @_once
    def sqrt(self) -> TracedRow:
        out = self._map(lambda v: v.intrinsic("sqrt"))
        return out._from((self, lambda g: g * (0.5 / out)))

    def exp(self) -> TracedRow:
        out = self._map(exp)
        return out._from((self, lambda g: g * out))

    def log(self) -> TracedRow:
        return self._map(log)._from((self, lambda g: g / self))

    def sigmoid(self) -> TracedRow:
        out = (1.0 / (1.0 + (-self).exp())).detach()
        return out._from((self, lambda g: g * out * (1.0 - out)))

    def sinh(self) -> TracedRow:
        """For arguments above 0.1: formulas take a series below that, for their gradient's sake."""
        e = self.exp()
        return 0.5 * e - 0.5 / e

    def asinh(self) -> TracedRow:
        """For arguments above 0.1, like :meth:`sinh`."""
        return (self + (1.0 + self * self).sqrt()).log()

    @_once
    def sum(self, dim: int, keepdim: bool) -> TracedRow:
        if self.width == 1:
            return self
        pad = _padding(self.width)
        unpadded = [LANES] * pad + [*range(pad, LANES)]
        partial = [total([row[0].shuffle(unpadded), *row[1:]]) for row in self.data]
        return TracedRow(1, sum_lanes(partial), self.block)._from(
            (self, lambda g: TracedRow(self.width, g._registers(self.width), self.block))
        )

    @_once
    def __getitem__(self, index: tuple[Any, slice]) -> TracedRow:
        if self.width > 1 and index == (..., slice(None, 1)):
            return self._lane(0)._from((self, lambda g: g._prepend_to(self._tail().full(0.0))))
        if self.width > 1 and index == (..., slice(1, None)):
            return self._tail()._from((self, lambda g: g._coerce(0.0)._prepend_to(g)))
        raise NotImplementedError("Row formulas take [..., :1] and [..., 1:] of wider rows only")

    def _lane(self, position: int) -> TracedRow:
        chunk, lane = divmod(_padding(self.width) + position, LANES)
        return TracedRow(1, pack([row[chunk][lane] for row in self.data]), self.block)

    def _tail(self) -> TracedRow:
        if self.width == 2:
            return self._lane(1)
        emptied = int(self.width % LANES == 1)
        return TracedRow(self.width - 1, [row[emptied:] for row in self.data], self.block)

    def _prepend_to(self, tail: TracedRow) -> TracedRow:
        width = tail.width + 1
        rows = tail.data if tail.width > 1 else tail._registers(width)
        if tail.width % LANES == 0:
            rows = [[row[0].like(0.0), *row] for row in rows]
        lane = _padding(width)
        data = [[row[0].replace(lane, self.data[k]), *row[1:]] for k, row in enumerate(rows)]
        return TracedRow(width, data, self.block)._from(
            (self, lambda g: g._lane(0)), (tail, lambda g: g._tail())
        )

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> TracedRow:
        if function is torch.where:
            return args[0]._where(*args[1:])
        if function is torch.full_like:
            return args[0].full(args[1])
        if function is torch.cat and args[0][0].width == 1:
            head, tail = args[0]
            return head._prepend_to(tail)
        raise NotImplementedError(f"Row formulas cannot use {function.__name__} in this way")
