"""A stand-in for a tensor: a row formula run on it leaves a record that can be differentiated."""

import math
import numbers
import types
from collections.abc import Callable, Sequence
from functools import partial, wraps
from itertools import accumulate, count
from typing import Any, cast

import numpy as np
import torch

from . import circular

Pullback = Callable[["TracedRow"], "TracedRow"]
_clock = count()

_COMPARISONS = ("lt", "le", "gt", "eq", "ne")
_SERIES_BELOW = 1e-6  # in x²; four terms are then exact to float64
_SQUARE_OVERFLOWS = 1e150


def _once[Method: Callable[..., TracedRow]](method: Method) -> Method:
    """Record a repeated operation once, so that its gradient is pulled back once too."""

    @wraps(method)
    def remembering(self: TracedRow, *args: Any) -> TracedRow:
        key = method, *(a.time if isinstance(a, TracedRow) else repr(a) for a in args)
        if key not in self.results:
            self.results[key] = method(self, *args)
        return self.results[key]

    return cast(Method, remembering)


class TracedRow:
    """One step of a formula: ``op`` applied to ``args``. A row of width 1 is a column.

    A compiler must know these ops:

    - ``input``, whose ``value`` says where to read it, and ``constant``, whose ``value`` it is;
    - ``add``, ``sub``, ``mul``, ``div``, ``lt``, ``le``, ``gt``, ``eq``, ``ne``, ``where``,
      ``sqrt``, ``exp`` and ``log``, for each coordinate, with columns broadcast;
    - ``accumulate``, an addition that may fuse with a product, unlike ``add``;
    - ``same``, its argument broadcast to this width and converted to this precision;
    - ``sum``; ``slice``, which starts at its ``value``; and ``join``.
    """

    args: Sequence[TracedRow]
    is_condition: bool

    __array_ufunc__ = None  # so that NumPy's scalars leave their operators to this class

    def __init__(
        self, op: str, args: Sequence[TracedRow], width: int, is_double: bool, value: Any = None
    ) -> None:
        if [x.is_condition for x in args] != [op == "where" and not k for k in range(len(args))]:
            raise NotImplementedError(
                "In a row formula a comparison is torch.where's first argument, and nothing else"
            )
        self.op, self.args, self.width, self.value = op, args, width, value
        self.is_double, self.is_condition = is_double, op in _COMPARISONS
        # True for a tensor's own float32 numbers, before any arithmetic.
        self.is_stored_float: bool = op == "slice" and args[0].is_stored_float
        self.time = next(_clock)
        self.parents: Sequence[tuple[TracedRow, Pullback]] = ()
        self.results: dict[Any, TracedRow] = {}
        self.factors: tuple[TracedRow, TracedRow | float] | None = None  # see rescaled

    def _coerce(self, other: TracedRow | float) -> TracedRow:
        if isinstance(other, TracedRow):
            return other
        if not isinstance(other, numbers.Real):  # a tensor's value would be frozen into the kernel
            raise NotImplementedError(
                f"A row formula takes rows and numbers, not {type(other).__name__}: "
                "pass each tensor as an argument"
            )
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

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Row formulas cannot use .{name}")

    def _in_place(self, other: Any) -> TracedRow:
        raise NotImplementedError("A row formula cannot work in place: write x = x + y for x += y")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _in_place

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

    def rescaled(self, factor: TracedRow | float) -> TracedRow:
        """This row times a column. Its products with others follow from this row's own."""
        out = self._map("mul", column := self._coerce(factor))
        out.factors = self, column
        return out._from((self, lambda g: g * column), (column, lambda g: g * self))

    def dot_with(self, other: TracedRow | float) -> TracedRow:
        """The sum of the products, with the factors of rescaled rows taken out of it."""
        if self.factors is not None:
            row, factor = self.factors
            if other is self:
                return row.dot_with(row) * factor * factor
            return row.dot_with(other) * factor
        if isinstance(other, TracedRow) and other.factors is not None:
            return other.dot_with(self)
        return (self * other)._total()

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
        if not isinstance(exponent, numbers.Real) or exponent not in (0.5, -0.5, 2):
            raise NotImplementedError("Row formulas take the powers 2, 0.5 and -0.5 only")
        return self * self if exponent == 2 else self.sqrt() if exponent > 0 else 1.0 / self.sqrt()

    def _comparand(self, other: TracedRow | float) -> TracedRow:
        """torch rounds a number to the tensor's dtype, so a float32 0.1 equals 0.1."""
        if self.is_stored_float and isinstance(other, numbers.Real):
            with np.errstate(over="ignore"):
                other = float(np.float32(other))
        return self._coerce(other)

    @_once
    def __lt__(self, other: TracedRow | float) -> TracedRow:
        return self._map("lt", self._comparand(other))

    @_once
    def __le__(self, other: TracedRow | float) -> TracedRow:
        return self._map("le", self._comparand(other))

    @_once
    def __gt__(self, other: TracedRow | float) -> TracedRow:
        return self._map("gt", self._comparand(other))

    def __ge__(self, other: TracedRow | float) -> TracedRow:
        return self._comparand(other) <= self

    def __eq__(self, other: Any) -> Any:
        return self._map("eq", self._comparand(other))

    def __ne__(self, other: Any) -> Any:
        return self._map("ne", self._comparand(other))

    __hash__ = object.__hash__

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

    def _near_zero(self, far: TracedRow, terms: Sequence[float]) -> TracedRow:
        """``far``, which cancels near 0, or there the series x (1 + a x + b x² + c x³)."""
        x, (a, b, c) = self.double(), terms
        series = x * (1.0 + x * (a + x * (b + x * c)))
        return (x * x < _SERIES_BELOW)._where(series, far).type_as(self).detach()

    def expm1(self) -> TracedRow:
        e = self.double().exp()
        out = self._near_zero(e - 1.0, (1 / 2, 1 / 6, 1 / 24))
        return out._from((self, lambda g: g * e.type_as(self)))

    def log(self) -> TracedRow:
        return self.double()._map("log").type_as(self)._from((self, lambda g: g / self))

    def sigmoid(self) -> TracedRow:
        out = (1.0 / (1.0 + (-self).exp())).detach()
        return out._from((self, lambda g: g * out * (1.0 - out)))

    def far_sinh(self) -> TracedRow:
        """:meth:`sinh` for sizes above 0.001, which need no series."""
        e = self.double().exp()
        rising, falling = 0.5 * e, 0.5 / e
        out = (rising - falling).type_as(self).detach()
        return out._from((self, lambda g: g * (rising + falling).type_as(self)))

    def sinh(self) -> TracedRow:
        far = self.far_sinh()
        return self._near_zero(far, (0.0, 1 / 6, 0.0))._from(*far.parents)

    def far_asinh(self) -> TracedRow:
        """:meth:`asinh` for arguments above 0.001 whose square is finite."""
        z = self.double()
        root = (1.0 + z * z).sqrt()
        out = (z + root).log().type_as(self).detach()
        return out._from((self, lambda g: g / root.type_as(self)))

    def asinh(self) -> TracedRow:
        z = self.double()
        sign = (z < 0.0)._where(-1.0, 1.0)
        size = sign * z
        is_huge = size > _SQUARE_OVERFLOWS
        far = is_huge._where(size.log() + math.log(2), size.far_asinh())
        root = is_huge._where(size, (1.0 + size * size).sqrt())
        out = self._near_zero(sign * far, (0.0, -1 / 6, 0.0))
        return out._from((self, lambda g: g / root.type_as(self)))

    def sin(self) -> TracedRow:
        out = circular.sine(self.double()).type_as(self).detach()
        return out._from((self, lambda g: g * circular.cosine(self.double()).type_as(self)))

    def atan(self) -> TracedRow:
        out = circular.arctangent(self.double()).type_as(self).detach()
        return out._from((self, lambda g: g / (1.0 + self * self)))

    def sum(self, dim: int | None = None, keepdim: bool = False) -> TracedRow:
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
        match index:
            case (types.EllipsisType(), slice(step=None) as span):
                start, stop, _ = span.indices(self.width)
                if start < stop:
                    return self._slice(start, stop - start)
        raise NotImplementedError("Row formulas take slices such as [..., 1:] only, and none empty")

    def _slice(self, start: int, width: int) -> TracedRow:
        if width == self.width:
            return self
        for at, piece in self.pieces():
            if at <= start and start + width <= at + piece.width:
                return piece._slice(start - at, width).type_as(self)

        def padded(g: TracedRow) -> TracedRow:
            before, after = (
                [g._coerce(0.0)._as(n, g.is_double)] if n else []
                for n in (start, self.width - start - width)
            )
            return _join([*before, g, *after])

        out = TracedRow("slice", (self,), width, self.is_double, start)
        return out._from((self, padded))

    def pieces(self) -> list[tuple[int, TracedRow]]:
        """What this row was joined from, if it was, and where each starts."""
        starts = accumulate((x.width for x in self.args), initial=0)
        return list(zip(starts, self.args, strict=False)) if self.op == "join" else []

    @property
    def shape(self) -> tuple[int]:
        return (self.width,)

    @classmethod
    def __torch_function__(
        cls, function: Any, kinds: Any, args: Any = (), kwargs: Any = None
    ) -> TracedRow:
        first, *rest = args
        if function is torch.where and len(rest) == 2 and not kwargs and isinstance(first, cls):
            return first._where(*rest)
        if function is torch.full_like and len(rest) == 1 and not kwargs and isinstance(first, cls):
            return first.full(*rest)
        is_along_row = function is torch.cat and [*rest, *(kwargs or {}).values()] == [-1]
        if is_along_row and all(isinstance(x, cls) for x in first):
            return _join(first)
        raise NotImplementedError(f"Row formulas cannot use {function.__name__} in this way")


def _join(rows: Sequence[TracedRow]) -> TracedRow:
    if len(rows) == 1:
        return rows[0]
    out = TracedRow("join", rows, sum(x.width for x in rows), any(x.is_double for x in rows))
    return out._from(
        *((x, partial(TracedRow._slice, start=at, width=x.width)) for at, x in out.pieces())
    )
