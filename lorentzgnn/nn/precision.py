"""In which dtype a centroid's sum must be stored."""

import torch
from torch import Tensor

from ..manifolds import Manifold
from ..ops.jit import kernels_apply

# The CPU kernel adds in float64, so only the rounding of its input and output counts. That moves a
# centroid by at most 2 eps cosh²(radius), which is 3.4e-5 here.
_FLOAT32_UP_TO_COSH = 12.0


def lift_for_sum(
    manifold: Manifold, *points: Tensor, fresh: bool = False, sums: int = 1
) -> list[Tensor]:
    """Lift sets of points to one dtype: float32 where that is exact enough, else float64.

    ``fresh`` points come straight from a manifold's map, so their time needs no recomputing.
    The errors of several ``sums`` in a row add up.
    """
    if all(x.dtype == torch.float32 for x in points) and kernels_apply(*points):
        lifts = [x if fresh and manifold.time_dims else manifold.lift(x) for x in points]
        if manifold.is_flat or all(_is_near(manifold, h, sums) for h in lifts):
            return lifts
    return [manifold.lift(x, torch.float64) for x in points]


def _is_near(manifold: Manifold, h: Tensor, sums: int) -> bool:
    if not h.numel():
        return True
    latest, c = float(h.detach().numpy()[..., 0].max()), manifold.curvature()
    cosh_squared = (c if isinstance(c, float) else c.item()) * latest * latest
    return sums * cosh_squared <= _FLOAT32_UP_TO_COSH**2
