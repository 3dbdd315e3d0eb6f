"""Exponentially decaying sums along packed sequences, in linear time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..backends import reference
from ..backends.dispatch import choose
from ..backends.reference.scan import steps_from_start
from .call import Call, Tensors
from .compiled import run


def decaying_sum(
    x: Tensor, ptr: Tensor, decay: Tensor | float, *, past: bool = True, future: bool = True
) -> Tensor:
    """``out[i] = Σ decay ** |i - j| * x[j]``, over the rows j of the segment of row i.

    Args:
        x: ``[rows, width]``.
        ptr: Checked segment bounds: int64, from 0 up to ``rows``, on the device of ``x``.
        decay: A number from 0 to 1. A tensor may require a gradient.
        past: Include the rows before i.
        future: Include the rows after i.
    """
    learnt = decay if isinstance(decay, Tensor) else None
    backend = choose("scan", x, ptr, learnt)
    if backend is None:
        return reference.decaying_sum(x, ptr, decay, past, future)
    if learnt is None:
        return run(_Scan, backend, None, (decay, past, future), x, ptr, None)
    if past and future:  # the decay's gradient needs the two sides apart
        return (
            decaying_sum(x, ptr, decay, future=False) + decaying_sum(x, ptr, decay, past=False) - x
        )
    return run(_LearntScan, backend, None, (None, past, future), x, ptr, learnt)


class _Scan(Call):
    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        (x, ptr, learnt), (decay, *sides) = tensors, self.settings
        return (self.backend.decaying_sum(x, ptr, decay if learnt is None else learnt, *sides),)

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (tensors[0].new_empty(tensors[0].shape),)

    def kept(self, tensors: Tensors, needed: Sequence[bool]) -> Tensors:
        return tensors[1:]

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        decay, past, future = self.settings
        return decaying_sum(grad, saved[0], decay, past=future, future=past), None, None


class _LearntScan(_Scan):
    keeps_output = True

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        (ptr, decay, out), (_, past, future) = saved, self.settings
        grad_x, grad_decay = decaying_sum(grad, ptr, decay, past=future, future=past), None
        if needed[2]:
            carried = (grad_x * out.roll(-1 if future else 1, 0)).sum(1)
            grad_decay = torch.where(steps_from_start(ptr, len(out), future) > 0, carried, 0).sum()
        return grad_x, None, grad_decay
