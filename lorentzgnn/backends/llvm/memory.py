"""Buffers, and layouts in memory, for the kernels."""

import ctypes
import mmap
import sys
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

_CPU = torch.device("cpu")
_HUGE_FROM = 1 << 25  # bytes; glibc maps a block this large afresh every time
_madvise = ctypes.CDLL(None).madvise if sys.platform == "linux" else None


def empty(shape: Sequence[int], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """``torch.empty``, on huge pages: faulting in small ones can outlast the kernel itself."""
    out = torch.empty(*shape, dtype=dtype or like.dtype, device=_CPU)
    if _madvise is not None and out.nbytes >= _HUGE_FROM:
        skipped = -out.data_ptr() % mmap.PAGESIZE
        start, size = out.data_ptr() + skipped, out.nbytes - skipped
        _madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return out


def panels(x: Tensor, size: int) -> Tensor:
    """``[..., rows, width]`` as ``[..., panels, width, size]``, padded with zeros."""
    padded = F.pad(x, (0, 0, 0, -x.size(-2) % size))
    return padded.unflatten(-2, (padded.size(-2) // size, size)).transpose(-1, -2).contiguous()
