"""Sums and selections within segments that are packed end to end."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..backends import reference
from ..backends.dispatch import choose
from .call import Call, Tensors
from .checks import can_read, require
from .compiled import run
from .numbers import as_size
from .scan import decaying_sum


def checked_ptr(ptr: Tensor, rows: int, device: torch.device, *, least: int = 0) -> Tensor:
    """A copy of ``ptr`` on ``device``, as the functions of segments take it. It waits for no GPU.

    Args:
        ptr: ``[segments + 1]`` bounds, which must rise from 0 to ``rows``.
        rows: The number of rows.
        device: Where the rows are.
        least: The fewest rows that a segment may have.
    """
    require_integers(ptr)
    rows, least = as_size("rows", rows), as_size("least", least)
    ptr = ptr.to(torch.int64, copy=True)
    rising = ((ptr[0] == 0) & (ptr[-1] == rows)) & (ptr.diff() >= least).all()
    message = "The bounds in 'ptr' do not fit the rows: ptr must rise from 0 to their number"
    message += f", {rows}" if can_read(ptr) else ""
    require(rising, message + (f", by at least {least} at each step" if least else ""))
    return ptr.to(device, non_blocking=ptr.is_cpu)


def require_integers(ptr: Tensor) -> None:
    if ptr.dim() != 1 or not len(ptr) or ptr.is_floating_point():
        raise ValueError(f"'ptr' must be a 1-D integer tensor, not {ptr.dtype} {list(ptr.shape)}")


def segment_totals(x: Tensor, ptr: Tensor) -> Tensor:
    """For each row of ``x`` ``[rows, width]``, the sum over its segment.

    Args:
        x: The rows.
        ptr: From :func:`checked_ptr`.
    """
    if x.dim() != 2:
        raise ValueError(f"'x' must be [rows, width], not {list(x.shape)}")
    require_integers(ptr)
    ptr = ptr.long()
    if choose("segment_totals", x, ptr) is None:
        return reference.segment_totals(x, ptr)
    return decaying_sum(x, ptr, 1.0)  # a GPU's index_add has no fixed order


def segment_top(x: Tensor, ptr: Tensor, counts: Tensor) -> Tensor:
    """True for the highest entries of each segment. A NaN is higher than any number.

    Args:
        x: ``[rows]``.
        ptr: From :func:`checked_ptr`.
        counts: ``[segments]``: how many to choose from each, or all if it has fewer.

    Example:
        >>> segment_top(torch.tensor([1.0, 3, 2, 0]), torch.tensor([0, 3, 4]), torch.tensor([2, 1]))
        tensor([False,  True,  True,  True])
    """
    if x.dim() != 1 or ptr.dim() != 1 or counts.shape != (len(ptr) - 1,):
        raise ValueError("segment_top takes x [rows], ptr [segments + 1] and counts [segments]")
    if not len(x):
        return torch.zeros_like(x, dtype=torch.bool)
    x, ptr, counts = x.detach(), ptr.long(), counts.long()
    backend = choose("segment_top", x, ptr, counts)
    if backend is None:
        return reference.segment_top(x, ptr, counts)
    return run(_Top, backend, None, (), x, ptr, counts)


class _Top(Call):
    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (self.backend.segment_top(*tensors),)

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (tensors[0].new_empty(tensors[0].shape, dtype=torch.bool),)
