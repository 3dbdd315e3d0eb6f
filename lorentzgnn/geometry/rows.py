"""The verbs of row formulas. None adds an epsilon, and all let a NaN through."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_exporting

# A tensor, its stand-in while a kernel is written, or (for per-row numbers) a Python float.
Row = Any

_SERIES_BELOW = 1e-2  # the series below are exact to float64 up to here
_SINHC = [1 / math.factorial(2 * n + 1) for n in range(6)]
_ASINHC = [(-1) ** n * math.comb(2 * n, n) / 4**n / (2 * n + 1) for n in range(8)]


def dot(a: Row, b: Row) -> Row:
    """The Euclidean product of two rows, as a column."""
    if not isinstance(a, torch.Tensor) and hasattr(a, "dot_with"):
        return a.dot_with(b)
    return (a * b).sum(-1, keepdim=True)


def rescaled(v: Row, factor: Row) -> Row:
    """``v`` times a column. A kernel then has the result's norm from that of v, with no sum."""
    return v * factor if isinstance(v, torch.Tensor) else v.rescaled(factor)


def head(x: Row) -> Row:
    """The first coordinate, as a column."""
    return x[..., :1]


def tail(x: Row) -> Row:
    """All coordinates but the first."""
    return x[..., 1:]


def prepend(column: Row, x: Row) -> Row:
    """Put a column, or a Python float, before the coordinates of ``x``."""
    if isinstance(column, float):
        column = torch.full_like(x.sum(-1, keepdim=True), column)
    return torch.cat([column, x], -1)


def join(*rows: Row) -> Row:
    """Rows side by side. Their leading dimensions broadcast."""
    if isinstance(rows[0], torch.Tensor):
        batch = torch.broadcast_shapes(*(x.shape[:-1] for x in rows))
        rows = tuple(x.expand(*batch, -1) for x in rows)
    return torch.cat(rows, -1)


def at_least(q: Row, floor: Row) -> Row:
    """The larger of two columns."""
    return torch.where(q < floor, floor, q)


def per_mass(total: Row, mass: Row) -> Row:
    """A weighted sum over its total weight. An empty sum stays zero."""
    return total / torch.where(mass <= 0.0, 1.0, mass)


def sqrt0(q: Row) -> Row:
    """The square root, with value and gradient 0 where ``q <= 0``."""
    zero = q <= 0.0
    return torch.where(zero, 0.0, torch.where(zero, 1.0, q).sqrt())


def _series(q: Row, coefficients: Sequence[float]) -> Row:
    result = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        result = result * q + coefficient
    return result


def _far(z: Row, function: str) -> Row:
    """A function of z > 0.1, for which a kernel has a shorter form."""
    if not isinstance(z, torch.Tensor):
        return getattr(z, f"far_{function}")()
    if is_exporting():  # onnxruntime has neither function in float64
        return (z.exp() - (-z).exp()) / 2 if function == "sinh" else (z + (1 + z * z).sqrt()).log()
    return getattr(z, function)()


def _atan(z: Row) -> Row:
    if not is_exporting():
        return z.atan()
    guess = z.float().atan().to(z.dtype)  # all that onnxruntime has; a Newton step completes it
    return guess + guess.cos() * (z * guess.cos() - guess.sin())


def sinhc(q: Row) -> Row:
    """sinh(z) / z as a smooth function of q = z²."""
    small = q < _SERIES_BELOW
    z = torch.where(small, 1.0, q).sqrt()
    return torch.where(small, _series(torch.where(small, q, 0.0), _SINHC), _far(z, "sinh") / z)


def asinhc(q: Row) -> Row:
    """asinh(z) / z as a smooth function of q = z²."""
    small = q < _SERIES_BELOW
    z = torch.where(small, 1.0, q).sqrt()
    return torch.where(small, _series(torch.where(small, q, 0.0), _ASINHC), _far(z, "asinh") / z)


def sinc(q: Row) -> Row:
    """sin(z) / z as a smooth function of q = z²."""
    small = q < _SERIES_BELOW
    z = torch.where(small, 1.0, q).sqrt()
    return torch.where(small, _series(-torch.where(small, q, 0.0), _SINHC), z.sin() / z)


def angle(sine: Row, cosine: Row) -> Row:
    """From 0 to π, for a point of the unit circle whose ``sine`` is not negative."""
    is_wide = cosine < 0.0
    acute = 2.0 * _atan(sine / (1.0 + torch.where(is_wide, -cosine, cosine)))
    return torch.where(is_wide, math.pi - acute, acute)


def angle_per_sine(q: Row, cosine: Row) -> Row:
    """z / sin(z) as a smooth function of q = sin²(z), and of cos(z)."""
    small = torch.where(cosine < 0.0, 1.0, q) < _SERIES_BELOW
    sine = torch.where(small, 1.0, q).sqrt()
    series = _series(-torch.where(small, q, 0.0), _ASINHC)
    return torch.where(small, series, angle(sine, cosine) / sine)


def cap_norm(v: Row, limit: Row) -> Row:
    """``v``, shortened to ``limit`` where it is longer."""
    q = dot(v, v)
    over = q > limit * limit
    return rescaled(v, torch.where(over, limit / torch.where(over, q, 1.0).sqrt(), 1.0))


def with_norm(v: Row, norm: Row) -> Row:
    """``v`` rescaled to ``norm``. A zero row has no direction: it stays zero, and can learn."""
    q = dot(v, v)
    return rescaled(v, norm / torch.where(q < 1e-24, 1.0, q).sqrt())
