"""Finding close pairs of rows within packed segments, in bounded memory."""

from typing import Any

import torch
from torch import Tensor

from ..backends import reference
from ..backends.dispatch import choose


@torch.no_grad()
def close_pairs(x: Tensor, end: Tensor, radius: float, capacity: int) -> tuple[Tensor, Tensor]:
    """Find the pairs ``i < j < end[i]`` whose rows of ``x`` may lie within ``radius``.

    No such pair is missed; a few that lie just outside may be included.

    Returns:
        The pairs ``[2, count]`` of rows that have fewer than ``capacity`` of them, and the other,
        crowded rows, whose pairs are not listed.
    """
    x = x.float().contiguous()
    if len(x):
        low, high = x.aminmax()
        magnitude = float(torch.maximum(-low, high).nan_to_num(torch.inf))
        radius = _with_margin(radius, magnitude, x.size(1))
    return (choose("close_pairs", x, end) or reference).close_pairs(x, end, radius, capacity)


def _with_margin(radius: float, magnitude: Tensor | float, width: int) -> Any:
    """Room for float32's rounding, in the search and in the making of its rows."""
    return radius * (1 + 1e-3) + 1e-5 * width**0.5 * magnitude
