"""In which dtype a centroid's sum must be stored."""

import math

import torch
from torch import Tensor

from ..backends.dispatch import Backend, choose
from ..geometry import Geometry
from .space import Space

# Rounding a sum's terms and its result to float32 moves a centroid by at most 2 eps cosh²(radius),
# in units of 1/√c, which is 3.4e-5 where cosh(radius) has this value.
_FLOAT32_UP_TO_COSH = 12.0
# Adding runs of so many terms in float32 makes that 7 eps cosh²(radius).
FLOAT32_RUN, _RUN_ERROR, _TOLERANCE = 8, 7 * 2.0**-23, 1e-4
# The greatest product of two points' times for a float32 inner product, which is then off by 6e-5.
_FLOAT32_UP_TO_TIMES = 256.0
_FLOAT32_FROM = 1 << 15  # numbers; for fewer, looking takes longer than float64 does


def lift_for_sum(space: Space, *points: Tensor, fresh: bool = False, sums: int = 1) -> list[Tensor]:
    """Lift sets of points to one dtype: float32 where that is exact enough, else float64.

    ``fresh`` points come straight from a manifold's map, so their time needs no recomputing.
    The errors of several ``sums`` in a row add up.
    """
    if backend := choose("float32_sums", *points):
        geometry, is_lifted = space.geometry, fresh and space.geometry.stores_lifts
        if can_be_near(geometry):
            lifts = [x if is_lifted else space.map_rows("lift", x) for x in points]
            if all(is_near(backend, geometry, h, space.curvature(), sums) for h in lifts):
                return lifts
    return [space.map_rows("lift", x, dtype=torch.float64) for x in points]


def lifts_for_product(space: Space, x: Tensor, duals: Tensor) -> Tensor | None:
    """Float32 lifts of ``x``, if their products with the rows of ``duals`` are exact enough."""
    backend = choose("float32_sums", x)
    if (
        backend is None
        or space.is_flat
        or not space.geometry.is_simple
        or x.numel() < _FLOAT32_FROM
    ):
        return None
    h = x if space.geometry.space_is_mild else space.map_rows("lift", x)
    longest = float(duals.detach()[:, 1:].norm(dim=1).max()) / 2
    # No coordinate exceeds a hyperbolic time, or a sphere's radius.
    limit = _FLOAT32_UP_TO_TIMES / max(longest, 1.0)
    is_exact = not backend.any_head_above(h, limit) and space.curvature() * limit**2 >= 1
    return h if is_exact and not torch.is_autocast_enabled("cpu") else None


def can_be_near(geometry: type[Geometry]) -> bool:
    """False for a product with a hyperbolic factor, whose times are not looked at."""
    return geometry.is_simple or not geometry.sums_cancel


def is_near(
    backend: Backend, geometry: type[Geometry], lifts: Tensor, c: Tensor | float, sums: int = 1
) -> bool:
    """Whether so many ``sums`` in a row of these lifts may be stored in float32."""
    if not geometry.sums_cancel:
        return True
    c = c if isinstance(c, float) else c.item()
    return not backend.any_head_above(lifts, _FLOAT32_UP_TO_COSH / math.sqrt(c * max(sums, 1)))


def float32_run(
    backend: Backend, geometry: type[Geometry], lifts: Tensor, c: Tensor | float
) -> int | None:
    """How many of these lifts may be added in float32; ``None`` if their sum needs float64."""
    unit = (c if isinstance(c, float) else c.item()) ** -0.5
    cosh = min(math.sqrt(_TOLERANCE / (_RUN_ERROR * unit)), _FLOAT32_UP_TO_COSH)
    if not backend.any_head_above(lifts, cosh * unit):
        return FLOAT32_RUN
    return 1 if is_near(backend, geometry, lifts, c) else None
