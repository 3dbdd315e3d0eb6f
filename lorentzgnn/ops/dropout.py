"""LeakyReLU and dropout in one pass, with no mask stored."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .jit import dense_kernels, empty, kernels_apply
from .jit.dense_kernels import FLOATS

_DTYPES = (torch.float32, torch.float64, torch.bfloat16)


def dropout(x: Tensor, p: float, training: bool = True, negative_slope: float = 1.0) -> Tensor:
    """``F.dropout(F.leaky_relu(x, negative_slope), p, training)``, seeded by torch's generator."""
    if not 0 <= p <= 1:
        raise ValueError(f"A dropout probability must be between 0 and 1, not {p}")
    if training and 0 < p < 1 and negative_slope >= 0 and _fits_kernel(x):
        return _Dropout.apply(x, None, int(torch.randint(2**62, ())), p, negative_slope)
    x = x if negative_slope == 1 else F.leaky_relu(x, negative_slope)
    return F.dropout(x, p) if training and p else x


def _fits_kernel(x: Tensor) -> bool:
    return kernels_apply(x) and x.dtype in _DTYPES and FLOATS <= x.numel() < 2**31


class _Dropout(torch.autograd.Function):
    """Linear once the signs are fixed, so its gradient is itself, given the forward's signs."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, sign: Tensor | None, key: int, p: float, slope: float
    ) -> Tensor:
        x, out, size = x.contiguous(), empty(x.shape, x.dtype), x.numel()
        arguments = x, x if sign is None else sign, out, size, key, int(p * 2**31)
        kernel = dense_kernels.dropout(x.dtype)
        kernel(-(-size // FLOATS), FLOATS, *arguments, 1 / (1 - p), slope / (1 - p))
        ctx.settings = key, p, slope
        # The output has the input's sign wherever that matters, and the next layer keeps it anyway.
        ctx.save_for_backward(None if slope == 1 else out if sign is None else sign)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (sign,) = ctx.saved_tensors
        sign = sign if sign is None else sign.detach()
        if kernels_apply(grad):
            return _Dropout.apply(grad, sign, *ctx.settings), None, None, None, None
        ones = torch.ones(grad.shape, dtype=grad.dtype)
        return grad * _Dropout.apply(ones, sign, *ctx.settings), None, None, None, None
