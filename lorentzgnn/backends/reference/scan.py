"""Exponentially decaying sums along packed segments."""

import torch
from torch import Tensor


def decaying_sum(x: Tensor, ptr: Tensor, decay: Tensor | float, past: bool, future: bool) -> Tensor:
    """Each pass doubles the number of rows that a sum covers."""
    if past and future:
        return (
            decaying_sum(x, ptr, decay, True, False) + decaying_sum(x, ptr, decay, False, True) - x
        )
    room = steps_from_start(ptr, len(x), future).unsqueeze(1)
    for doubling in range(max(len(x) - 1, 0).bit_length()):
        step = 1 << doubling
        x = x + decay**step * torch.where(room >= step, x.roll(-step if future else step, 0), 0)
    return x


def steps_from_start(ptr: Tensor, rows: int, reverse: bool) -> Tensor:
    """How far each row is from the first of its segment, or with ``reverse`` from the last."""
    index = torch.arange(rows, device=ptr.device)
    origin = (ptr[1:] - 1 if reverse else ptr[:-1]).repeat_interleave(ptr.diff(), output_size=rows)
    return (index - origin).abs()
