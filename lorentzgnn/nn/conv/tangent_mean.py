"""HGCN's mean in a tangent space, for sparse and dense adjacencies alike."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...geometry import Geometry
from ...geometry.rows import Row, at_least, head, per_mass, prepend, tail
from ...manifolds import Manifold


def _with_mass(geometry: Geometry, v: Row) -> Row:
    return prepend(1.0, v)


def _log_with_mass(geometry: Geometry, x: Row, y: Row) -> Row:
    return prepend(1.0, geometry.to_frame(x, geometry.logmap(x, y)))


def _exp_of_mean(geometry: Geometry, total: Row) -> Row:
    return geometry.from_euclidean(per_mass(tail(total), head(total)))


def _exp_of_mean_at(geometry: Geometry, x: Row, total: Row) -> Row:
    return geometry.boost(_exp_of_mean(geometry, total), x)


AT_THE_ORIGIN = _with_mass, _exp_of_mean  # the mean of tangent vectors there, for aggregate


def with_mass(manifold: Manifold, v: Tensor) -> Tensor:
    """``[1, v]``: a weighted sum of these carries its total weight along."""
    return manifold.map_rows(_with_mass, v)


def exp_of_mean(manifold: Manifold, total: Tensor, dtype: torch.dtype) -> Tensor:
    """Follow, from the origin, the mean that a sum of :func:`with_mass` rows stands for."""
    return manifold.map_rows(_exp_of_mean, total, dtype=dtype)


def log_with_mass(manifold: Manifold, x: Tensor, y: Tensor) -> Tensor:
    """:func:`with_mass` of the log at x of y, carried to the origin."""
    return manifold.map_rows(_log_with_mass, x, y, cancels=True)


def exp_of_mean_at(manifold: Manifold, x: Tensor, total: Tensor) -> Tensor:
    """Follow, from x, the mean that a sum of :func:`log_with_mass` rows stands for."""
    return manifold.map_rows(_exp_of_mean_at, x, total, cancels=True)


def _log_factor(geometry: Geometry, sqchord: Row) -> Row:
    return geometry.log_factor(at_least(sqchord, 0.0))


def _step(geometry: Geometry, x: Row, total: Row, mass: Row) -> Row:
    return geometry.step(x, per_mass(total, mass))


def mean_at_nodes(
    manifold: Manifold,
    target: Tensor,
    sqchord: Tensor,
    mass: Tensor,
    weighted_sum: Callable[[Tensor], Tensor],
) -> Tensor:
    """exp at each target of the mean of its neighbours' logs, with no log ever formed.

    A log is the neighbour's lift, times a factor of the distance, projected onto the tangent
    space. Projection is linear, so it can wait until after ``weighted_sum(factor)``.
    """
    factor = manifold.map_rows(_log_factor, sqchord.unsqueeze(-1)).squeeze(-1)
    total = weighted_sum(factor)
    return manifold.map_rows(
        _step, target, total, mass.unsqueeze(-1), dtype=target.dtype, cancels=True
    )


def by_factor(function: Callable[..., Tensor], manifold: Manifold, *points: Tensor) -> Tensor:
    """The points ``function(factor, *own_points)``, side by side. Logs weigh each factor anew."""
    each = zip(manifold.factors, *map(manifold.split, points), strict=True)
    parts = [function(*own) for own in each]
    return torch.cat(parts, -1) if len(parts) > 1 else parts[0]


def check_place(at: str) -> str:
    if at not in ("origin", "node"):
        raise ValueError(f"'at' must be 'origin' or 'node', not {at!r}")
    return at
