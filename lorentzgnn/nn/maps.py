"""Layers that move between Euclidean features and points, or between manifolds."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..backends._compat import can_bypass
from ..geometry import Geometry
from ..geometry.rows import Row, cap_norm, dot, rescaled
from ..manifolds import Manifold, resolve_manifold
from ..ops.numbers import plain_numbers
from .base import ManifoldModule, in_dtype_of
from .checks import check_points, check_sums

_KEPT = 0.6  # of a geometry's reach: shorter features keep their length


def _from_capped(geometry: Geometry, v: Row, max_norm: Row) -> Row:
    return geometry.from_euclidean(cap_norm(v, max_norm))


def _clipped(geometry: Geometry, v: Row) -> Row:
    reach = geometry.reach
    return geometry.from_euclidean(v if reach is None else cap_norm(v, reach * geometry.unit))


def _compressed(geometry: Geometry, v: Row) -> Row:
    """The radius nears its limit by the log of the norm, so rows of any scale keep their order."""
    if (reach := geometry.reach) is None:
        return geometry.from_euclidean(v)
    q, kept, room = geometry.c * dot(v, v), _KEPT * reach, reach - _KEPT * reach
    is_long = q > kept**2
    norm = torch.where(is_long, q, kept**2).sqrt()
    radius = reach - room / (1.0 + (norm - (kept - 1.0)).log() / room)
    return geometry.from_euclidean(rescaled(v, torch.where(is_long, radius / norm, 1.0)))


def _on_factors(geometry: Geometry, formula: Callable[..., Row], v: Row) -> Row:
    return geometry.on_factors(formula, v)


_BY_NAME = {"auto": _compressed, "clip": _clipped}


class ToManifold(ManifoldModule):
    """Map Euclidean features v to the point at distance ``|v|``, or nearer if they are long.

    Args:
        manifold: Where to.
        max_norm: What becomes of long features. ``'auto'`` keeps lengths up to 6/√c, and squeezes
            all longer ones, in their order, below 10/√c: the radius to which float32 centroids are
            tested. ``'clip'`` shortens to 10/√c, and a number to itself, which loses the length.
            ``None`` leaves only the manifold's own limit. In flat space only a number counts,
            and on a sphere the two radii are 1.8/√c and 3/√c.

    A state dict records whether it was ``'auto'`` or ``'clip'``, and sets that when it is loaded.

    Shapes:
        - input: ``[..., n]``
        - output: ``[..., ambient_dim(n)]``
    """

    clips = None  # torch.distributed.checkpoint looks up each entry of a state dict

    @plain_numbers
    def __init__(self, manifold: Manifold, *, max_norm: float | str | None = "auto") -> None:
        super().__init__(manifold)
        if not (max_norm > 0 if isinstance(max_norm, float) else max_norm in (*_BY_NAME, None)):
            raise ValueError(
                f"'max_norm' must be above 0, 'auto', 'clip' or None, not {max_norm!r}"
            )
        self.max_norm, self._format = max_norm, 2

    def forward(self, x: Tensor) -> Tensor:
        """Map features to points."""
        manifold, limit = self.manifold, self.max_norm
        if limit is None or (isinstance(limit, str) and manifold.is_flat):
            return manifold.from_euclidean(x)
        # In float64, as the squared norm of long features overflows float32.
        if isinstance(limit, str):
            return manifold.map_rows(_on_factors, _BY_NAME[limit], x, cancels=True)
        return manifold.map_rows(_from_capped, x, float(limit), cancels=True)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        clips = float(self.max_norm == "clip")
        destination[prefix + "clips"] = torch.tensor(clips, device=self.manifold.device)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        clips = state_dict.pop(prefix + "clips", True)  # format 1 has no entry, and always clipped
        if isinstance(self.max_norm, str) and not getattr(clips, "is_meta", False):
            self.max_norm = "clip" if clips else "auto"
        super()._load_from_state_dict(state_dict, prefix, *args)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_format" not in state:  # a whole model, pickled in format 1
            self.max_norm, self._format = "clip" if self.max_norm == "auto" else self.max_norm, 2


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
    """Turn a mean of points back into a point, as after ``HeteroConv``.

    With ``aggr='mean'`` the result is the relations' centroid on ``Lorentz`` and ``Euclidean``.
    In the ball a mean is a point already, though not the centroid, and passes unchanged.

    Args:
        manifold: Where the points lay.
    """

    def forward(self, x: Tensor) -> Tensor:
        """Map means of points to points."""
        for factor, own in zip(self.manifold.factors, self.manifold.split(x), strict=True):
            if factor.is_bounded:  # a sum that has left the ball would be put on its rim
                check_points(self, factor, own)
            else:
                check_sums(self, factor, own, "it takes a sum or a mean of points")
        return self.manifold.map_rows("renormalize", x, cancels=True)


def _rectified(geometry: Geometry, x: Row, slope: Row) -> Row:
    s = geometry.space(x)
    return geometry.from_space(torch.where(s <= 0.0, 0.0 if slope is None else s * slope, s))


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
        module = self.module
        if not (args or kwargs):  # the commonest activations need no pass of their own
            if module is torch.relu or module is F.relu or can_bypass(module, torch.nn.ReLU):
                return self.manifold.map_rows(_rectified, x, None)
            if can_bypass(module, torch.nn.LeakyReLU):
                return self.manifold.map_rows(_rectified, x, float(module.negative_slope))
        space = in_dtype_of(module, self.manifold.space(x))
        if getattr(module, "inplace", False):
            space = space.clone()
        return self.manifold.from_space(module(space, *args, **kwargs))
