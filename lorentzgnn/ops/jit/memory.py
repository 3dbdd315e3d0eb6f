"""Output buffers for the kernels."""

import ctypes
import mmap
import sys
from collections.abc import Sequence

import torch
from torch import Tensor

_CPU = torch.device("cpu")
_HUGE_FROM = 1 << 25  # bytes; glibc maps a block this large afresh every time
_madvise = ctypes.CDLL(None).madvise if sys.platform == "linux" else None


def empty(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """``torch.empty``, on huge pages: faulting in small ones can outlast the kernel itself."""
    out = torch.empty(shape, dtype=dtype, device=_CPU)
    if _madvise is not None and out.nbytes >= _HUGE_FROM:
        skipped = -out.data_ptr() % mmap.PAGESIZE
        start, size = out.data_ptr() + skipped, out.nbytes - skipped
        _madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return out
