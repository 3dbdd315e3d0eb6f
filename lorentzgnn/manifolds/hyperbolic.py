"""The two models of hyperbolic space."""

import math

import numpy as np
import torch
from torch import Tensor

from ..geometry import HyperbolicGeometry
from ..geometry.lorentz import LorentzGeometry
from ..geometry.poincare import PoincareGeometry
from ..geometry.rows import Row, dot, head, tail
from .base import LOOSELY, Manifold, sample_of
from .curvature import MAX_C, MIN_C, checked_curvature

_EPS = 2.0**-23  # float32 points may have been converted to float64
_OTHER_FROM = 0.01  # curvatures that differ by less count as the same


def _in_doubt(c: Row, x: Row) -> Row:
    """0 for what layers nearly always get: a near point that fits ``c`` closely. Else 1."""
    time, s = head(x), tail(x)
    misfit, rounding = c * (time * time - dot(s, s)) - 1.0, 16 * _EPS * c * time * time
    fits = misfit * misfit + rounding * rounding < (_OTHER_FROM / 2) ** 2
    return torch.where(fits, torch.where(time > 0.0, 0.0, 1.0), 1.0)


def _near_rim(c: Row, x: Row) -> Row:
    return torch.where(c * dot(x, x) < 1 - 2 * _EPS, 0.0, 1.0)


class Hyperbolic(Manifold):
    """Hyperbolic space of curvature ``-c``.

    Args:
        c: Minus the curvature, above 0.
        learnable: Make ``c`` a parameter. It then stays between 1e-4 and 1e4.
    """

    family = "hyperbolic"

    def __init__(self, c: float = 1.0, *, learnable: bool = False) -> None:
        super().__init__(checked_curvature(c, learnable, "minus the curvature"), learnable)

    def to_klein(self, x: Tensor) -> Tensor:
        """The same points in the Klein ball of radius 1/√c, where geodesics are straight."""
        return self._verb("to_klein", x)

    def from_klein(self, k: Tensor) -> Tensor:
        """The inverse of :meth:`to_klein`. In float32 that ball resolves radii up to 8/√c."""
        return self.map_rows("from_klein", k)


class Lorentz(Hyperbolic):
    """The hyperboloid ⟨x, x⟩ = -1/c. A point of width n has n + 1 coordinates, time first.

    Args:
        c: Minus the curvature, above 0.
        learnable: Make ``c`` a parameter. It then stays between 1e-4 and 1e4.

    Example:
        >>> import torch
        >>> manifold = Lorentz()
        >>> x, y = manifold.from_euclidean(torch.eye(2))
        >>> manifold.dist(x, y)
        tensor(1.5134)
    """

    name = "Lorentz"
    geometry = LorentzGeometry
    time_dims = 1
    doubt = staticmethod(_in_doubt)

    def features(self, x: Tensor) -> Tensor:
        """What linear layers read: the point, with its time scaled to be 1 at the origin."""
        if self.is_learnt:  # the stored time may be that of an earlier c
            return self.map_rows(HyperbolicGeometry.features, x)
        return x if self._fixed_c == 1 else super().features(x)

    def why_not_points(self, rows: np.ndarray, dtype: torch.dtype) -> str | None:
        points, c = _times_and_squares(sample_of(rows)), self._fixed_c
        if self.is_learnt:  # a point made under an earlier c is as good as a new one
            low, high = 1 / MAX_C, 1 / MIN_C
        else:
            low = high = 1 / c
            if not (points and 16 * _EPS * points[0][0] * points[0][0] <= _OTHER_FROM / c):
                # So far out all curvatures round alike, but the innermost row may tell them apart.
                times = rows[:, 0]
                innermost = np.where(times > 0, times, np.inf).argmin()
                points = _times_and_squares(rows[innermost, None]) + points
            if points and (other := _other_curvature(points, c)):
                return f"they have c={other:.3g}. Carry them over with ChangeManifold"
        for t, q in points:
            if t < (1 - LOOSELY) * math.sqrt(low + q) or t > (1 + LOOSELY) * math.sqrt(high + q):
                return "their first coordinate is not the time that the others imply"
        return None


def _squared_norms(rows: np.ndarray) -> list[float]:
    rows = rows.astype(np.float64)
    return (rows[:, None] @ rows[..., None]).ravel().tolist()


def _times_and_squares(rows: np.ndarray) -> list[tuple[float, float]]:
    """Each row's time, and the squared norm of its space part; but not of rows of zeros."""
    pairs = zip(rows[:, 0].tolist(), _squared_norms(rows[:, 1:]), strict=True)
    return [pair for pair in pairs if pair != (0, 0)]


def _other_curvature(points: list[tuple[float, float]], c: float) -> float | None:
    """The curvature that all these (time, squared space norm) fit to the last bits, if not ``c``.

    Points that were merely rounded, say to half precision, fit no single one.
    """
    time, square = points[0]
    gap = time * time - square
    if not (gap > 0 and abs(gap - 1 / c) > max(_OTHER_FROM / c, 16 * _EPS * time * time)):
        return None
    fit = all(abs(t * t - q - gap) <= 8 * _EPS * t * t for t, q in points)
    return 1 / gap if fit and len(set(points)) > 1 else None


class Poincare(Hyperbolic):
    """The Poincaré ball of radius 1/√c. A point of width n has n coordinates.

    In float32 it holds points out to 15.2/√c from the origin, and maps stop there. Coordinates
    outside the ball are no point, and give NaN.

    Args:
        c: Minus the curvature, above 0.
        learnable: Make ``c`` a parameter. It then stays between 1e-4 and 1e4.
    """

    name = "Poincare"
    geometry = PoincareGeometry
    is_bounded = True
    doubt = staticmethod(_near_rim)

    def why_not_points(self, rows: np.ndarray, dtype: torch.dtype) -> str | None:
        c = self.c.item() if self.is_learnt else self._fixed_c
        # Our maps stop 8 eps short of the rim, where rows of unit length lie. Half precision
        # rounds points beyond it.
        limit = 1 + LOOSELY if dtype.itemsize < 4 else 1 - torch.finfo(dtype).eps
        if not any(c * q >= limit for q in _squared_norms(sample_of(rows))):
            return None
        moved = ". A learnt c moves the rim, so store points on Lorentz, or as tangent vectors"
        return f"they lie on or beyond the ball's rim{moved if self.is_learnt else ''}"
