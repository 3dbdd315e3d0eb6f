"""A stand-in for a tensor: a row formula run on it leaves a record that can be differentiated."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from functools import wraps
from itertools import count
from typing import Any, TypeVar, cast

import torch

Pullback = Callable[["TracedRow"], "TracedRow"]
Method = TypeVar("Method", bound=Callable[..., "TracedRow"])
_clock = count()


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
    """One step of a formula: ``op`` applied to ``args``. A row of width 1 is a column.

    A compiler must know these ops:

    - ``input``, whose ``value`` says where to read it, and ``constant``, whose ``value`` it is;
    - ``add``, ``sub``, ``mul``, ``div``, ``lt``, ``le``, ``gt``, ``where``, ``sqrt``, ``exp`` and
      ``log``, for each coordinate, with columns broadcast;
    - ``accumulate``, an addition that may fuse with a product, unlike ``add``;
    - ``same``, its argument broadcast to this width and converted to this precision;
    - ``sum``, ``head``, ``tail`` and ``prepend``.
    """

    def __init__(
        self, op: str, args: Sequence[TracedRow], width: int, is_double: bool, value: Any = None
    ) -> None:
        self.op, self.args, self.width, self.value = op, args, width, value
        self.is_double = is_double
        self.time = next(_clock)
        self.parents: Sequence[tuple[TracedRow, Pullback]] = ()
        self.results: dict[Any, TracedRow] = {}

    def _coerce(self, other: TracedRow | float) -> TracedRow:
        if isinstance(other, TracedRow):
            return other
        return TracedRow("constant", (), 1, self.is_double, float(other))

    def _map(self, op: str, *others: TracedRow) -> TracedRow:
        args = (self, *others)
        width = max(x.width for x in args)
        for x in args:
            if x.width not in (1, width):
                raise ValueError(f"Rows of {x.width} and of {width} coordinates do not match")
        numbers = others if op == "where" else args
        return TracedRow(op, args, width, any(x.is_double for x in numbers))

    def _from(self, *parents: tuple[TracedRow, Pullback]) -> TracedRow:
        self.parents = parents
        return self

    def _as(self, width: int, is_double: bool) -> TracedRow:
        return TracedRow("same", (self,), width, is_double)

    def __bool__(self) -> bool:
        raise NotImplementedError("A row formula cannot branch on its rows: use torch.where")

    def full(self, number: float) -> TracedRow:
        return self._coerce(number)._as(self.width, self.is_double)

    def detach(self) -> TracedRow:
        return self._as(self.width, self.is_double)

    @_once
    def _in_precision(self, is_double: bool) -> TracedRow:
        if is_double == self.is_double:
            return self
        return self._as(self.width, is_double)._from((self, lambda g: g))

    def double(self) -> TracedRow:
        return self._in_precision(True)

    def type_as(self, other: TracedRow) -> TracedRow:
        return self._in_precision(other.is_double)

    def accumulate(self, other: TracedRow) -> TracedRow:
        """A sum that is not differentiated, and so is free to round once less."""
        return self._map("accumulate", other)

    @_once
    def __add__(self, other: TracedRow | float) -> TracedRow:
        b = self._coerce(other)
        return self._map("add", b)._from((self, lambda g: g), (b, lambda g: g))

    @_once
    def __sub__(self, other: TracedRow | float) -> TracedRow:
        b = self._coerce(other)
        return self._map("sub", b)._from((self, lambda g: g), (b, lambda g: -g))

    @_once
    def __mul__(self, other: TracedRow | float) -> TracedRow:
        b = self._coerce(other)
        if b is self:
            return self._map("mul", b)._from((self, lambda g: (g + g) * self))
        return self._map("mul", b)._from((self, lambda g: g * b), (b, lambda g: g * self))

    @_once
    def __truediv__(self, other: TracedRow | float) -> TracedRow:
        b = self._coerce(other)
        if self.width > 1 and b.width == 1:  # one division for the whole row
            return self * (1.0 / b)
        out = self._map("div", b)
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
        return self._map("lt", self._coerce(other))

    @_once
    def __le__(self, other: TracedRow | float) -> TracedRow:
        return self._map("le", self._coerce(other))

    @_once
    def __gt__(self, other: TracedRow | float) -> TracedRow:
        return self._map("gt", self._coerce(other))

    def __ge__(self, other: TracedRow | float) -> TracedRow:
        return self._coerce(other) <= self

    @_once
    def _where(self, yes: TracedRow | float, no: TracedRow | float) -> TracedRow:
        like = next((x for x in (yes, no) if isinstance(x, TracedRow)), self)
        a, b = like._coerce(yes), like._coerce(no)
        return self._map("where", a, b)._from(
            (a, lambda g: self._where(g, 0.0)), (b, lambda g: self._where(0.0, g))
        )

    @_once
    def sqrt(self) -> TracedRow:
        out = self._map("sqrt")
        return out._from((self, lambda g: g * (0.5 / out)))

    # A GPU's float32 exp and log are rough, and sinh and asinh cancel, so all go through float64.

    def exp(self) -> TracedRow:
        out = self.double()._map("exp").type_as(self)
        return out._from((self, lambda g: g * out))

    def expm1(self) -> TracedRow:
        return (self.double().exp() - 1.0).type_as(self)

    def log(self) -> TracedRow:
        return self.double()._map("log").type_as(self)._from((self, lambda g: g / self))

    def sigmoid(self) -> TracedRow:
        out = (1.0 / (1.0 + (-self).exp())).detach()
        return out._from((self, lambda g: g * out * (1.0 - out)))

    def sinh(self) -> TracedRow:
        """For arguments above 0.1: formulas take a series below that, for their gradient's sake."""
        e = self.double().exp()
        return (0.5 * e - 0.5 / e).type_as(self)

    def asinh(self) -> TracedRow:
        """For arguments above 0.1, like :meth:`sinh`."""
        z = self.double()
        return (z + (1.0 + z * z).sqrt()).log().type_as(self)

    def sum(self, dim: int, keepdim: bool = False) -> TracedRow:
        if dim != -1 or not keepdim:
            raise NotImplementedError("A row formula sums with sum(-1, keepdim=True) only")
        return self._total()

    @_once
    def _total(self) -> TracedRow:
        if self.width == 1:
            return self
        out = TracedRow("sum", (self,), 1, self.is_double)
        return out._from((self, lambda g: g._as(self.width, g.is_double)))

    @_once
    def __getitem__(self, index: tuple[Any, slice]) -> TracedRow:
        if self.width > 1 and index == (..., slice(None, 1)):
            return self._head()._from((self, lambda g: g._prepend_to(self._tail().full(0.0))))
        if self.width > 1 and index == (..., slice(1, None)):
            return self._tail()._from((self, lambda g: g._coerce(0.0)._prepend_to(g)))
        raise NotImplementedError("Row formulas take [..., :1] and [..., 1:] of wider rows only")

    def _head(self) -> TracedRow:
        return TracedRow("head", (self,), 1, self.is_double)

    def _tail(self) -> TracedRow:
        return TracedRow("tail", (self,), self.width - 1, self.is_double)

    def _prepend_to(self, tail: TracedRow) -> TracedRow:
        out = TracedRow("prepend", (self, tail), tail.width + 1, self.is_double or tail.is_double)
        return out._from((self, lambda g: g._head()), (tail, lambda g: g._tail()))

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


def gradients(
    seeds: Iterable[tuple[TracedRow, TracedRow | None]], inputs: Iterable[TracedRow]
) -> list[TracedRow | None]:
    """Pull each (result, seed) back to ``inputs``; ``None`` for one that no result depends on."""
    grads: dict[TracedRow, TracedRow] = {}
    pending: set[TracedRow] = set()

    def add(row: TracedRow, grad: TracedRow) -> None:
        grad = (grad._total() if grad.width > row.width else grad).type_as(row)
        grads[row] = grad.accumulate(grads[row]) if row in grads else grad
        pending.add(row)

    for result, seed in seeds:
        if seed is not None:
            add(result, seed)
    while pending:
        row = max(pending, key=lambda row: row.time)
        pending.remove(row)
        for parent, pullback in row.parents:
            add(parent, pullback(grads[row]))
    return [grads.get(x) for x in inputs]


def in_order(
    results: Iterable[TracedRow],
    known: Container[TracedRow] = (),
    operands: Callable[[TracedRow], Sequence[TracedRow]] = lambda row: row.args,
) -> list[TracedRow]:
    """The steps that ``results`` need beyond those ``known``, in the order of their making."""
    found, pending = set(), list(results)
    while pending:
        row = pending.pop()
        if row not in found and row not in known:
            found.add(row)
            pending += operands(row)
    return sorted(found, key=lambda row: row.time)
