"""Layers that move between Euclidean features and points, or between manifolds."""

from collections.abc import Callable

from torch import Tensor

from ..geometry import Geometry
from ..geometry.rows import Row, cap_norm
from ..manifolds import Manifold, resolve_manifold
from .base import ManifoldModule
from .checks import check_points


def _from_capped(geometry: Geometry, v: Row, max_norm: Row) -> Row:
    return geometry.from_euclidean(cap_norm(v, max_norm))


def _from_default_cap(geometry: Geometry, v: Row) -> Row:
    return _from_capped(geometry, v, 10.0 * geometry.unit)


class ToManifold(ManifoldModule):
    """Map Euclidean features v to the point at distance ``|v|`` from the origin.

    Args:
        manifold: Where to.
        max_norm: Longer features are shortened to this, and keep the gradient of their direction.
            ``'auto'`` is 10/√c in hyperbolic space, the radius to which float32 centroids are
            tested, and no cap in flat space. ``None`` leaves only the manifold's own limit.

    Shapes:
        - input: ``[..., n]``
        - output: ``[..., ambient_dim(n)]``
    """

    def __init__(self, manifold: Manifold, *, max_norm: float | str | None = "auto") -> None:
        super().__init__(manifold)
        if max_norm not in ("auto", None) and (isinstance(max_norm, str) or not max_norm > 0):
            raise ValueError(f"'max_norm' must be above 0, 'auto' or None, not {max_norm!r}")
        self.max_norm = max_norm

    def forward(self, x: Tensor) -> Tensor:
        """Map features to points."""
        if self.max_norm is None or (self.max_norm == "auto" and self.manifold.is_flat):
            return self.manifold.from_euclidean(x)
        if self.max_norm == "auto":
            return self.manifold.map_rows(_from_default_cap, x)
        return self.manifold.map_rows(_from_capped, x, float(self.max_norm))


class ToEuclidean(ManifoldModule):
    """Map points to the n-wide vectors that lead to them from the origin.

    Args:
        manifold: Where the points lie.
    """

    def forward(self, x: Tensor) -> Tensor:
        """Map points to features."""
        check_points(self, self.manifold, x)
        return self.manifold.to_euclidean(x)


class ChangeManifold(ManifoldModule):
    """Carry points to another manifold or curvature, as ``source.convert`` does.

    Args:
        source: Where the input lies.
        target: Where the output lies; it is this layer's ``.manifold``.
    """

    def __init__(self, source: Manifold, target: Manifold) -> None:
        super().__init__(target)
        self.source = resolve_manifold(source)

    def forward(self, x: Tensor) -> Tensor:
        """Map points to points."""
        check_points(self, self.source, x)
        return self.source.convert(x, self.manifold)


class Renormalize(ManifoldModule):
    """Turn a mean of points back into a point, after ``to_hetero`` or ``HeteroConv``.

    With ``aggr='mean'`` the result is the relations' centroid on ``Lorentz`` and ``Euclidean``.
    In the ball a mean is a point already, though not the centroid, and passes unchanged.

    Args:
        manifold: Where the points lay.
    """

    def forward(self, x: Tensor) -> Tensor:
        """Map means of points to points."""
        return self.manifold.map_rows("renormalize", x, cancels=True)


class SpaceWise(ManifoldModule):
    """Apply any Euclidean activation, dropout or norm to the space part of each point.

    From Bdeir et al. 2024, "Fully Hyperbolic Convolutional Neural Networks for Computer Vision".

    Args:
        module: What to apply. Further arguments of ``forward`` go to it.
        manifold: Where the points lie.
    """

    def __init__(self, module: Callable[..., Tensor], manifold: Manifold) -> None:
        super().__init__(manifold)
        self.module = module

    def forward(self, x: Tensor, *args: object, **kwargs: object) -> Tensor:
        """Map points to points."""
        check_points(self, self.manifold, x)
        space = self.manifold.space(x)
        if getattr(self.module, "inplace", False):
            space = space.clone()
        return self.manifold.from_space(self.module(space, *args, **kwargs))
