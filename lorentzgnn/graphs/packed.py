"""Sequences or graphs packed end to end, and adjacencies over them that are never stored."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ..ops.checks import require


class PackedOperator(ABC):
    """An ``[N, N]`` adjacency that links rows of the same segment only. Use it as ``adj @ h``.

    Args:
        ptr: ``[segments + 1]`` bounds, from 0 up to N.
        size: N, if it is known; reading it from ``ptr`` waits for the device.
    """

    def __init__(self, ptr: Tensor, size: int | None = None) -> None:
        if ptr.dim() != 1 or not len(ptr) or ptr.is_floating_point():
            raise ValueError(
                f"'ptr' must be a 1-D integer tensor, not {ptr.dtype} {list(ptr.shape)}"
            )
        self.ptr = ptr.to(torch.int64, copy=True)
        self.size = int(ptr[-1]) if size is None else size
        self.lengths = self.ptr.diff()
        require(
            (ptr[0] == 0) & (ptr[-1] == self.size) & (self.lengths >= 0).all(),
            f"'ptr' must rise from 0 to the number of rows, {self.size}",
        )

    def for_each_row(self, per_segment: Tensor) -> Tensor:
        """Repeat each segment's value for its rows."""
        return per_segment.repeat_interleave(self.lengths, dim=0, output_size=self.size)

    def __matmul__(self, h: Tensor) -> Tensor:
        if h.dim() != 2 or len(h) != self.size:
            raise ValueError(f"'ptr' covers {self.size} rows, but the input is {list(h.shape)}")
        return self._apply(h)

    @abstractmethod
    def _apply(self, h: Tensor) -> Tensor:
        """The product with ``[N, width]``."""
