"""A learnt curvature that stays within bounds and never sticks to them."""

import math

from torch import Tensor

MIN_C, MAX_C = 1e-4, 1e4
_PERIOD = math.log(MAX_C / MIN_C)


def bounded_curvature(log_c: Tensor) -> Tensor:
    """exp(log_c), with log_c reflected at the bounds: unlike a clamp, that keeps its gradient."""
    bounces = (log_c.detach() / _PERIOD).round()
    return ((log_c - bounces * _PERIOD) * (1 - 2 * (bounces % 2))).exp()
