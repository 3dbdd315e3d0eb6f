"""Neighbourhoods that are used once, and so are cheaper to describe than to prepare as a graph."""

import torch
from torch import Tensor


class Groups:
    """Source k sends to the target ``index[k]`` alone."""

    def __init__(self, index: Tensor, size: int) -> None:
        self.index, self.size, self.num_edges = index, size, index.size(0)

    def parts(self) -> tuple[list[Tensor], list[int]]:
        return [self.index], [self.size]

    def num_rows(self, transpose: bool = False) -> int:
        return self.num_edges if transpose else self.size

    def ends(self) -> tuple[Tensor, Tensor]:
        return torch.arange(self.num_edges, device=self.index.device), self.index


class Lists:
    """Row i hears from the rows ``column[start[i]:stop[i]]``, other than itself.

    Of two rows that send each other anything but zeros, each must list the other.
    """

    def __init__(self, start: Tensor, stop: Tensor, column: Tensor) -> None:
        self.start, self.stop, self.column, self.num_edges = start, stop, column, column.size(0)

    def parts(self) -> tuple[list[Tensor], list[int]]:
        return [self.start, self.stop, self.column], []

    def num_rows(self, transpose: bool = False) -> int:
        return self.start.size(0)

    def ends(self) -> tuple[Tensor, Tensor]:
        lengths = self.stop - self.start
        target = torch.repeat_interleave(lengths)
        slots = torch.arange(len(target), device=target.device)
        source = self.column[slots + (self.stop - lengths.cumsum(0))[target]]
        return source[source != target], target[source != target]
