"""Sequences or graphs packed end to end, and adjacencies over them that are never stored."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ..ops.checks import can_read
from ..ops.numbers import as_size
from ..ops.segments import checked_ptr, require_integers

MAX_REACH = 2048


def checked_window(window: int | None) -> int | None:
    if window is not None and not 1 <= (window := as_size("window", window)) <= MAX_REACH:
        raise ValueError(f"'window' must be from 1 to {MAX_REACH} steps, not {window}")
    return window


class PackedOperator(ABC):
    """An ``[N, N]`` adjacency that links rows of the same segment only. Use it as ``adj @ h``.

    Args:
        ptr: ``[segments + 1]`` bounds, from 0 up to N, on any device. They follow ``h``.
        size: N, if it is known.
    """

    def __init__(self, ptr: Tensor, size: int | None = None) -> None:
        require_integers(ptr)
        if size is None and can_read(ptr):
            size = int(ptr[-1])
        # Reading N from a GPU would wait for it, so the first product tells it instead.
        self._size = size
        self.ptr = (
            ptr.to(torch.int64, copy=True) if size is None else checked_ptr(ptr, size, ptr.device)
        )

    @property
    def size(self) -> int:
        """N."""
        if self._size is None:
            self._settle(int(self.ptr[-1]))
        assert self._size is not None
        return self._size

    @property
    def lengths(self) -> Tensor:
        """The number of rows in each segment."""
        return self.ptr.diff()

    def for_each_row(self, per_segment: Tensor) -> Tensor:
        """Repeat each segment's value for its rows."""
        lengths = self.lengths.to(per_segment.device)
        return per_segment.repeat_interleave(lengths, dim=0, output_size=self.size)

    def __matmul__(self, h: Tensor) -> Tensor:
        if self._size is None and h.dim() == 2:
            self._settle(h.size(0))
        if h.dim() != 2 or h.size(0) != self.size:
            raise ValueError(f"'ptr' covers {self.size} rows, but the input is {list(h.shape)}")
        self._follow(h)
        return self._apply(h)

    def _nearby_pairs(self, reach: int, device: torch.device) -> Tensor:
        """``[2, pairs]``: an earlier and a later row of one segment, at most ``reach`` apart."""
        rows = torch.arange(self.size, device=self.ptr.device)
        links = (self.for_each_row(self.ptr[1:]) - rows - 1).clamp(max=reach)  # to later rows
        count, links = int(links.sum()), links.to(device)
        early = torch.repeat_interleave(links, output_size=count)
        step = torch.arange(1, count + 1, device=device) - (links.cumsum(0) - links)[early]
        return torch.stack([early, early + step])

    def _settle(self, size: int) -> None:
        self.ptr, self._size = checked_ptr(self.ptr, size, self.ptr.device), size

    def _follow(self, h: Tensor) -> None:
        if self.ptr.device != h.device:
            self.ptr = self.ptr.to(h.device, non_blocking=self.ptr.is_cpu)

    @abstractmethod
    def _apply(self, h: Tensor) -> Tensor:
        """The product with ``[N, width]``."""
