"""Buffers, and layouts in memory, for the kernels."""

import ctypes
import math
import mmap
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np
import psutil
import torch
import torch.nn.functional as F
from torch import Tensor

# Bytes. malloc hands larger blocks back to the system, and then faults them in again.
POOLED_FROM = 1 << 18
MOST_IDLE, IDLE_SECONDS = psutil.virtual_memory().total // 8, 10.0
_HUGE_PAGE = 1 << 21
_CPU = torch.device("cpu")
_POOLED = {torch.float32: np.float32, torch.float64: np.float64, torch.int32: np.int32}
_madvise = ctypes.CDLL(None).madvise if sys.platform == "linux" else None


class Pool:
    """Blocks whose tensors have died, kept for the next ones: page faults can outlast a kernel.

    A tensor holds its block through a NumPy view of exactly its size, so a block returns only when
    nothing can reach it, and saving a tensor never writes what lay beyond it.
    """

    def __init__(self) -> None:
        self._idle: deque[tuple[np.ndarray, float]] = deque()  # oldest first
        self._leases: dict[int, weakref.ref] = {}
        self.idle_bytes = self._busy_bytes = self._most_busy = 0
        self.new_lock()

    def new_lock(self) -> None:
        self._lock = threading.RLock()  # a collection may free a tensor at any moment

    def take(self, shape: Sequence[int], dtype: torch.dtype, size: int) -> Tensor:
        with self._lock:
            block = self._reuse(size)
            self._busy_bytes += size if block is None else len(block)
            self._most_busy = max(self._most_busy, self._busy_bytes)
            self._trim(self._most_busy * 3 // 2 - self._busy_bytes)
            if block is None:
                self._busy_bytes -= size
                block = _new_block(size + size // 16)  # the next batch may be a little larger
                self._busy_bytes += len(block)
        lease = np.ndarray(shape, _POOLED[dtype], block)
        self._leases[id(block)] = weakref.ref(lease, partial(self._give_back, block))
        return torch.from_numpy(lease)

    def _reuse(self, size: int) -> np.ndarray | None:
        """The block that was freed last, of those that fit: it may still be in the cache."""
        for place in range(len(self._idle) - 1, -1, -1):
            block = self._idle[place][0]
            if size <= len(block) <= size * 3 // 2:
                del self._idle[place]
                self.idle_bytes -= len(block)
                return block
        return None

    def _give_back(self, block: np.ndarray, _: weakref.ref) -> None:
        with self._lock:
            self._busy_bytes -= len(block)
            if self.idle_bytes + len(block) <= MOST_IDLE:
                self.idle_bytes += len(block)
                self._idle.append((block, time.monotonic()))
            del self._leases[id(block)]

    def _trim(self, most: int) -> None:
        stale = time.monotonic() - IDLE_SECONDS
        while self._idle and (self.idle_bytes > most or self._idle[0][1] < stale):
            self.idle_bytes -= len(self._idle.popleft()[0])

    def clear(self) -> None:
        with self._lock:
            self._trim(0)
            self._most_busy = 0


def _new_block(size: int) -> np.ndarray:
    block = torch.empty(size, dtype=torch.uint8, device=_CPU)
    if _madvise is not None and size >= 2 * _HUGE_PAGE:
        skipped = -block.data_ptr() % mmap.PAGESIZE
        start, length = ctypes.c_void_p(block.data_ptr() + skipped), ctypes.c_size_t(size - skipped)
        _madvise(start, length, mmap.MADV_HUGEPAGE)
    return block.numpy()


pool = Pool()
if os.name == "posix":
    os.register_at_fork(after_in_child=pool.new_lock)


def empty_cache() -> None:
    """Hand back the freed CPU buffers that are kept for later results."""
    pool.clear()


def empty(shape: Sequence[int], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """``torch.empty``, from the pool if it is large."""
    dtype = dtype or like.dtype
    size = math.prod(shape) * dtype.itemsize
    if size >= POOLED_FROM and dtype in _POOLED:
        return pool.take(shape, dtype, size)
    return torch.empty(*shape, dtype=dtype, device=_CPU)


def panels(x: Tensor, size: int) -> Tensor:
    """``[..., rows, width]`` as ``[..., panels, width, size]``, padded with zeros."""
    padded = F.pad(x, (0, 0, 0, -x.size(-2) % size))
    return padded.unflatten(-2, (padded.size(-2) // size, size)).transpose(-1, -2).contiguous()
