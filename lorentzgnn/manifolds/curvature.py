"""A learnt curvature that stays within bounds and never sticks to them."""

import math

from torch import Tensor

MIN_C, MAX_C = 1e-4, 1e4
_PERIOD = math.log(MAX_C / MIN_C)


def bounded_curvature(log_c: Tensor) -> Tensor:
    """exp(log_c), with log_c reflected at the bounds: unlike a clamp, that keeps its gradient."""
    bounces = (log_c.detach() / _PERIOD).round()
    return ((log_c - bounces * _PERIOD) * (1 - 2 * (bounces % 2))).exp()


def checked_curvature(c: float, learnable: bool, meaning: str) -> float:
    c = float(c)
    if not 0 < c < math.inf:
        raise ValueError(f"'c' is {meaning}, and must be above 0, not {c}")
    if learnable and not MIN_C <= c <= MAX_C:
        raise ValueError(f"A learnable 'c' must start between {MIN_C} and {MAX_C}, not {c}")
    return c
