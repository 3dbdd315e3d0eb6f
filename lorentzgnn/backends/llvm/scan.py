"""Exponentially decaying sums along packed segments."""

import torch
from torch import Tensor

from .compiler import made_once
from .language import F64, Kernel, Variable, chunks
from .launch import Compiled
from .memory import empty


def decaying_sum(x: Tensor, ptr: Tensor, decay: Tensor | float, past: bool, future: bool) -> Tensor:
    if past and future:
        both = decaying_sum(x, ptr, decay, True, False).add_(
            decaying_sum(x, ptr, decay, False, True)
        )
        return both.sub_(x)
    segments, out = len(ptr) - 1, empty(x.shape, x)
    _scan(x.dtype, x.size(1), future)(
        segments, x.numel() // max(segments, 1), ptr, x.contiguous(), out, float(decay)
    )
    return out


@made_once
def _scan(dtype: torch.dtype, width: int, reverse: bool) -> Compiled:
    """out[i] = x[i] + decay out[i - 1] within each segment of ``ptr``, or from the other end."""
    kernel = Kernel()
    ptr, x, out = kernel.array(torch.int64), kernel.array(dtype), kernel.array(dtype)
    decay = kernel.real()
    with kernel.rows() as segment:
        start, stop = ptr[segment], ptr[segment + 1]
        states = [(at, Variable(kernel.constant(0, F64, n))) for at, n in chunks(width)]
        with kernel.loop(start, stop) as step:
            row = (start + stop - 1 - step if reverse else step) * width
            for at, state in states:
                carried = state.get() * decay
                state.set(carried.accumulate(x.load(row + at, carried.lanes).to(F64)))
                out[row + at] = state.get()
    return kernel.compile()
