"""LeakyReLU and dropout in one pass."""

import torch
from torch import Tensor

from .compiler import made_once
from .language import FLOATS, I32, Kernel
from .launch import Compiled
from .memory import empty


def dropout(x: Tensor, sign: Tensor | None, key: int, p: float, slope: float) -> Tensor:
    """Drop what ``key`` selects, and apply ``slope`` where ``sign``, or else x, is not positive."""
    x, out, size = x.contiguous(), empty(x.shape, x), x.numel()
    arguments = x, x if sign is None else sign, out, size, key, int(p * 2**31)
    _dropout(x.dtype)(-(-size // FLOATS), FLOATS, *arguments, 1 / (1 - p), slope / (1 - p))
    return out


@made_once
def _dropout(dtype: torch.dtype) -> Compiled:
    """out = x, times one of two factors by the sign of ``sign``, or times 0 where it is dropped.

    The mask is a keyed hash of the position, so the backward pass makes it again instead of
    storing it. There are at least ``FLOATS`` elements, and fewer than 2³¹.
    """
    kernel = Kernel()
    x, sign, out = (kernel.array(dtype) for _ in range(3))
    size, key, threshold = (kernel.integer() for _ in range(3))
    positive, negative = kernel.real(), kernel.real()
    with kernel.rows() as block:
        at = (block * FLOATS).minimum(size - FLOATS)
        noise = kernel.ramp(FLOATS) + at.to(I32) + key.to(I32)
        noise = ((noise ^ (noise >> 16)) * 0x7FEB352D) ^ (key >> 32).to(I32)
        noise = (noise ^ (noise >> 15)) * 0x2C1B3C6D
        noise = (noise ^ (noise >> 16)) * 0x297A2D39
        values = x.load(at, FLOATS)
        up, down = (values.like(factor.to(values.element)) for factor in (positive, negative))
        factor = (sign.load(at, FLOATS) > 0.0).select(up, down)
        out[at] = values * ((noise >> 1) >= threshold.to(I32)).select(factor, 0.0)
    return kernel.compile()
