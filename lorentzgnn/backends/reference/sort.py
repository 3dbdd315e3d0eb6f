"""Grouping edges by the row that they write to."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor


class Csr(NamedTuple):
    """Edges grouped by row. Slot ``k`` holds the given edge ``edge[k]``, from ``column[k]``."""

    ptr: Tensor
    column: Tensor
    edge: Tensor


class Edges(Protocol):
    """What a back end needs of a graph. Its indices are int32, and have been checked."""

    edge_index: Tensor
    num_edges: int

    def ends(self, transpose: bool = False) -> tuple[Tensor, Tensor]: ...

    def num_rows(self, transpose: bool = False) -> int: ...

    def sorted_by[Sorted](
        self, sort: Callable[[Tensor, bool, int, bool], Sorted], transpose: bool = False
    ) -> Sorted: ...


def sort_edges(edge_index: Tensor, transpose: bool, rows: int, lasting: bool) -> Csr:
    """A stable sort. If the result is ``lasting``, a back end may spend more on making it."""
    column_of, row_of = edge_index[int(transpose)], edge_index[int(not transpose)]
    ptr, edge = group_by(row_of, rows)
    return Csr(ptr, column_of.index_select(0, edge), edge.int())


def group_by(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Where each of ``size`` groups starts among the members, and the members in that order."""
    in_order, members = index.sort(stable=True)
    starts = torch.arange(size + 1, dtype=index.dtype, device=index.device)
    return torch.searchsorted(in_order, starts, out_int32=True), members
