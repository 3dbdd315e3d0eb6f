"""Exponentially decaying sums along packed sequences, in linear time."""

from typing import Any

import torch
from torch import Tensor

from .jit import dense_kernels, empty, kernels_apply
from .jit.dispatch import MAX_WIDTH


def decaying_scan(x: Tensor, ptr: Tensor, decay: Tensor, *, reverse: bool = False) -> Tensor:
    """``out[i] = x[i] + decay * out[i - 1]`` within each segment, or from its other end.

    Args:
        x: ``[rows, width]``.
        ptr: Checked segment bounds: int64, from 0 up to ``rows``.
        decay: A number from 0 to 1, which may require a gradient.
        reverse: Run from each segment's last row to its first.
    """
    fits = x.dtype in (torch.float32, torch.float64) and 0 < x.size(1) <= MAX_WIDTH
    if fits and kernels_apply(x, ptr, decay):
        return _Scan.apply(x, decay, ptr, reverse)
    room = _steps_from_start(ptr, len(x), reverse).unsqueeze(1)
    for doubling in range(max(len(x) - 1, 0).bit_length()):
        step = 1 << doubling
        x = x + decay**step * torch.where(room >= step, x.roll(-step if reverse else step, 0), 0)
    return x


def _steps_from_start(ptr: Tensor, rows: int, reverse: bool) -> Tensor:
    index = torch.arange(rows, device=ptr.device)
    origin = (ptr[1:] - 1 if reverse else ptr[:-1]).repeat_interleave(ptr.diff(), output_size=rows)
    return (index - origin).abs()


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, decay: Tensor, ptr: Tensor, reverse: bool) -> Tensor:
        segments, out = len(ptr) - 1, empty(x.shape, x.dtype)
        dense_kernels.scan(x.dtype, x.size(1), reverse)(
            segments, x.numel() // max(segments, 1), ptr, x.contiguous(), out, float(decay)
        )
        ctx.reverse = reverse
        ctx.save_for_backward(decay, ptr, out if ctx.needs_input_grad[1] else None)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        decay, ptr, out = ctx.saved_tensors
        grad_x, grad_decay = decaying_scan(grad, ptr, decay, reverse=not ctx.reverse), None
        if out is not None:
            carried = (grad_x * out.roll(-1 if ctx.reverse else 1, 0)).sum(1)
            grad_decay = carried[_steps_from_start(ptr, len(out), ctx.reverse) > 0].sum()
        return grad_x, grad_decay, None, None
