"""Distances between stored points, with NumPy alone and however far out the points lie."""

from typing import Literal

import numpy as np

ManifoldName = Literal["lorentz", "poincare", "euclidean", "sphere"]
HYPERBOLIC = ("lorentz", "poincare")
Index = int | slice | np.ndarray


def detour_limit(manifold: str) -> float:
    """How much further from a node than the origin is, its ancestors may lie."""
    return 1.0 if manifold in HYPERBOLIC else 1e-9


class Points:
    """Points of curvature -1, 0 or 1.

    Attributes:
        radius: Each one's distance from the origin.
        place: In hyperbolic space its direction from the origin, and otherwise the point itself.
    """

    def __init__(self, points: np.ndarray, manifold: str) -> None:
        self.manifold, self.place = manifold, points
        space = points[:, 1:] if manifold in ("lorentz", "sphere") else points
        self.radius = norm = np.linalg.norm(space, axis=1)
        if manifold == "sphere":
            self.radius = np.arctan2(norm, points[:, 0])
        elif manifold in HYPERBOLIC:
            self.radius = np.arcsinh(norm) if manifold == "lorentz" else 2 * np.arctanh(norm)
            self.place = space / np.where(norm > 0, norm, 1)[:, None]

    def distance(self, first: Index, second: Index) -> np.ndarray:
        gap = np.linalg.norm(self.place[first] - self.place[second], axis=-1)
        if self.manifold == "sphere":
            return 2 * np.arcsin(np.minimum(gap / 2, 1))
        if self.manifold == "euclidean":
            return gap
        r, s = self.radius[first], self.radius[second]
        # The law of cosines in half angles, where no term is negative and so none cancels.
        return 2 * np.arcsinh(
            np.hypot(np.sinh((r - s) / 2), np.sqrt(np.sinh(r) * np.sinh(s)) * gap / 2)
        )

    def is_a(self, child: Index, ancestor: Index, distance: np.ndarray) -> np.ndarray:
        own = self.radius[child]
        return (self.radius[ancestor] < own) & (distance < own + detour_limit(self.manifold))
