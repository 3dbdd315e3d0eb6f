"""The space of positive curvature."""

import numpy as np
import torch
from torch import Tensor

from ..geometry.rows import Row, dot
from ..geometry.sphere import SphereGeometry
from ..ops.pairwise import arcs
from ..ops.rowwise import working_dtype
from .base import LOOSELY, Manifold, sample_of
from .curvature import checked_curvature


def _in_doubt(c: Row, x: Row) -> Row:
    misfit = c * dot(x, x) - 1.0
    return torch.where(misfit * misfit < LOOSELY**2, 0.0, 1.0)


class Sphere(Manifold):
    """The sphere of radius 1/√c. A point of width n has n + 1 coordinates.

    The origin is the pole on the first axis. :meth:`space` projects from the opposite pole, so
    layers reach the whole sphere. Between opposite points, one of the geodesics is taken.

    Args:
        c: The curvature, above 0.
        learnable: Make ``c`` a parameter. It then stays between 1e-4 and 1e4.

    Example:
        >>> manifold = Sphere()
        >>> manifold.dist(*torch.eye(2))
        tensor(1.5708)
    """

    name = family = "Sphere"
    geometry = SphereGeometry
    time_dims = 1
    doubt = staticmethod(_in_doubt)

    def __init__(self, c: float = 1.0, *, learnable: bool = False) -> None:
        super().__init__(checked_curvature(c, learnable, "the curvature"), learnable)

    # Between nearly opposite points, a float32 chord has lost half of the distance's digits.

    def cdist(self, x: Tensor, y: Tensor) -> Tensor:
        """All distances from ``x`` ``[..., N, :]`` to ``y`` ``[..., M, :]``, as ``[..., N, M]``."""
        return arcs(self, self.chords(x, y, torch.float64)).to(working_dtype(x, y))

    def edge_dist(self, x: Tensor, y: Tensor, edge_index: Tensor) -> Tensor:
        """``dist(x[edge_index[0]], y[edge_index[1]])``, with no edges × width temporary."""
        return super().edge_dist(x.double(), y.double(), edge_index).to(working_dtype(x, y))

    def why_not_points(self, rows: np.ndarray, dtype: torch.dtype) -> str | None:
        norms = np.linalg.norm(sample_of(rows).astype(np.float64), axis=1)
        norms = norms[norms > 0]
        # Points made under an earlier c are as good as new ones, if they share their sphere.
        radii = norms[:1] if self.is_learnt else np.array([self._fixed_c**-0.5])
        is_off = len(norms) and (abs(norms - radii) > LOOSELY * radii).any()
        return "their norm is not its radius" if is_off else None
