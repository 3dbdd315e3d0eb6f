"""The two models of hyperbolic space."""

import math

import numpy as np
import torch
from torch import Tensor

from ..geometry import HyperbolicGeometry
from ..geometry.lorentz import LorentzGeometry
from ..geometry.poincare import PoincareGeometry
from .base import LOOSELY, Manifold, sample_of
from .curvature import MAX_C, MIN_C

_EPS = 2.0**-23  # float32 points may have been converted to float64


class Hyperbolic(Manifold):
    """Hyperbolic space of curvature ``-c``.

    Args:
        c: Minus the curvature, above 0.
        learnable: Make ``c`` a parameter. It then stays between 1e-4 and 1e4.
    """

    def __init__(self, c: float = 1.0, *, learnable: bool = False) -> None:
        c = float(c)
        if not 0 < c < math.inf:
            raise ValueError(f"'c' is minus the curvature, and must be above 0, not {c}")
        if learnable and not MIN_C <= c <= MAX_C:
            raise ValueError(f"A learnable 'c' must start between {MIN_C} and {MAX_C}, not {c}")
        super().__init__(c, learnable)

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

    def features(self, x: Tensor) -> Tensor:
        """What linear layers read: the point, with its time scaled to be 1 at the origin."""
        if self.is_learnt:  # the stored time may be that of an earlier c
            return self.map_rows(HyperbolicGeometry.features, x)
        return x if self._fixed_c == 1 else super().features(x)

    def why_not_points(self, rows: np.ndarray, dtype: torch.dtype) -> str | None:
        # Far out, all curvatures round to the same coordinates, so add the innermost row.
        times = rows[:, 0]
        if not times[innermost := times.argmin()] > 0:
            innermost = np.where(times > 0, times, np.inf).argmin()
        sample = np.concatenate([rows[innermost, None], sample_of(rows)], dtype=np.float64)
        squares = np.einsum("ij,ij->i", sample[:, 1:], sample[:, 1:]).tolist()
        points = [(t, q) for t, q in zip(sample[:, 0].tolist(), squares, strict=True) if t or q]
        if not points:
            return None
        # A point that was made under an earlier value of a learnt c is as good as a new one.
        low, high = (1 / MAX_C, 1 / MIN_C) if self.is_learnt else (1 / self._fixed_c,) * 2
        if not self.is_learnt and (other := _other_curvature(points, self._fixed_c)):
            return f"they have c={other:.3g}. Carry them over with ChangeManifold"
        for t, q in points:
            if t < (1 - LOOSELY) * math.sqrt(low + q) or t > (1 + LOOSELY) * math.sqrt(high + q):
                return "their first coordinate is not the time that the others imply"
        return None


def _other_curvature(points: list[tuple[float, float]], c: float) -> float | None:
    """The curvature that all these (time, squared space norm) fit to the last bits, if not ``c``.

    Points that were merely rounded, say to half precision, fit no single one.
    """
    time, square = points[0]
    gap = time * time - square
    if not (gap > 0 and abs(gap - 1 / c) > max(0.01 / c, 16 * _EPS * time * time)):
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

    def why_not_points(self, rows: np.ndarray, dtype: torch.dtype) -> str | None:
        sample = sample_of(rows).astype(np.float64)
        c = self.c.item() if self.is_learnt else self._fixed_c
        # Our maps stop 8 eps short of the rim, where rows of unit length lie. Half precision
        # rounds points beyond it.
        limit = 1 + LOOSELY if dtype.itemsize < 4 else 1 - torch.finfo(dtype).eps
        if not any(c * q >= limit for q in np.einsum("ij,ij->i", sample, sample).tolist()):
            return None
        moved = ". A learnt c moves the rim, so store points on Lorentz, or as tangent vectors"
        return f"they lie on or beyond the ball's rim{moved if self.is_learnt else ''}"
