"""The two models of hyperbolic space."""

import math

from torch import Tensor

from ..geometry.lorentz import LorentzGeometry
from ..geometry.poincare import PoincareGeometry
from .base import Manifold
from .curvature import MAX_C, MIN_C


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
        return x if not self.is_learnt and self._fixed_c == 1 else super().features(x)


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
