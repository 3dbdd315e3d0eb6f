"""Grouping edges by the row that they write to."""

import torch
from torch import Tensor

from ..reference import Csr, Groups
from .compiler import made_once
from .language import Array, Kernel
from .launch import Compiled

LOOK_AHEAD = 12  # slots that kernels prefetch; ``column`` and ``edge`` are padded by as many zeros


def sort_edges(column_of: Tensor, row_of: Tensor, rows: int, lasting: bool) -> Csr:
    edges = row_of.numel()
    sizes = [rows + 1, 1, *(edges, LOOK_AHEAD) * 2]
    ptr, _, column, _, edge, _ = row_of.new_zeros(sum(sizes)).split_with_sizes(sizes)
    _counting_sort()(0, 0, ptr, column, edge, row_of, column_of, rows, edges)
    return Csr(ptr, column, edge)


def sort_groups(groups: Groups) -> tuple[Tensor, Tensor]:
    """Where each group starts among the members, and the members in that order."""
    ptr, _, members = sort_edges(groups.index, groups.index, groups.size, False)
    return ptr, members


def declare_csr(kernel: Kernel) -> tuple[Array, Array, Array]:
    return kernel.array(torch.int32), kernel.array(torch.int32), kernel.array(torch.int32)


@made_once
def _counting_sort() -> Compiled:
    """Fill a CSR, stably. ``ptr`` comes zeroed, with two more entries than there are rows."""
    kernel = Kernel()
    ptr, column, edge = declare_csr(kernel)
    row_of, column_of = kernel.array(torch.int32), kernel.array(torch.int32)
    rows, edges = kernel.integer(), kernel.integer()
    with kernel.loop(0, edges) as e:
        ptr[row_of[e] + 2] += 1
    with kernel.loop(0, rows) as row:
        ptr[row + 2] += ptr[row + 1]
    with kernel.loop(0, edges) as e:
        cursor = row_of[e] + 1
        slot = ptr[cursor]
        ptr[cursor], column[slot], edge[slot] = slot + 1, column_of[e], e
    return kernel.compile()
