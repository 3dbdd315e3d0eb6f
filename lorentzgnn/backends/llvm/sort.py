"""Copying edges, comparing them, and grouping them by the row that they write to."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..reference import Groups
from .compiler import made_once
from .language import Array, Kernel, Value, Variable
from .launch import Compiled

LOOK_AHEAD = 12  # slots that kernels prefetch; ``column`` and ``edge`` are padded by as many zeros
_HEADER = 2  # the numbers of rows and of edges


class Csr(NamedTuple):
    """A sorted graph, within a kernel. Slot k holds the edge ``edge[k]``, from ``column[k]``."""

    ptr: Array
    column: Array
    edge: Array


def declare_csr(kernel: Kernel) -> Csr:
    """The next argument is what :func:`sort_edges` gives."""
    whole = kernel.array(torch.int32)
    return _parts(whole, whole[0], whole[1])


def _parts(whole: Array, rows: Value, edges: Value) -> Csr:
    column = whole + (rows + (_HEADER + 2))
    return Csr(whole + _HEADER, column, column + (edges + LOOK_AHEAD))


def sort_edges(edge_index: Tensor, transpose: bool, rows: int, lasting: bool) -> Tensor:
    """A CSR in one buffer, which is quicker to make and to pass than three."""
    edges = edge_index.size(1)
    return _sorted(edge_index, *((edges, 0) if transpose else (0, edges)), rows, edges)


def sort_groups(groups: Groups) -> Tensor:
    """A CSR whose edges are the groups' members."""
    return _sorted(groups.index, 0, 0, groups.size, groups.num_edges)


def _sorted(index: Tensor, columns_at: int, rows_at: int, rows: int, edges: int) -> Tensor:
    csr = torch.empty(
        _HEADER + rows + 2 + 2 * (edges + LOOK_AHEAD), dtype=torch.int32, device="cpu"
    )
    _counting_sort()(0, 0, csr, index, columns_at, rows_at, rows, edges)
    return csr


def copy_edges(edge_index: Tensor, sources: int, targets: int) -> Tensor | None:
    """A contiguous int32 copy; or ``None`` if an index is out of range."""
    edges = edge_index.size(1)
    copy = torch.empty(2, edges, dtype=torch.int32, device="cpu")
    arguments = edge_index, *edge_index.stride(), 0, copy, edges, sources, targets
    return None if _pass_over(edge_index.dtype, True).answer(edges, 4, *arguments) else copy


def edges_differ(edge_index: Tensor, flip: bool, copy: Tensor) -> bool:
    """Whether ``edge_index`` differs from this ``copy`` of it, or of its ``flip``."""
    edges = edge_index.size(1)
    arguments = edge_index, *edge_index.stride(), flip, copy, edges, 0, 0
    return _pass_over(edge_index.dtype, False).answer(edges, 1, *arguments) > 0


@made_once
def _pass_over(dtype: torch.dtype, copies: bool) -> Compiled:
    kernel, lanes = Kernel(), 8
    given, side_stride, stride, flip = kernel.array(dtype), *(kernel.integer() for _ in range(3))
    copy, edges = kernel.array(torch.int32), kernel.integer()
    sizes, flag = (kernel.integer(), kernel.integer()), kernel.answer()
    # Contiguous edges go a register at a time, and any others one by one.
    whole = stride.equals(1).select((kernel.stop - kernel.start) & -lanes, 0) + kernel.start
    found = Variable(kernel.start.like(0))
    for start, stop, n in ((kernel.start, whole, lanes), (whole, kernel.stop, 1)):
        with kernel.loop(start, stop, n) as e:
            for side, size in enumerate(sizes):
                nodes = given.load((flip ^ side) * side_stride + e * stride, n)
                own = copy + edges * side
                if copies:
                    own[e] = nodes
                # An int32 loads without its sign, and so a negative one is too large.
                wrong = (nodes < 0) | (nodes >= size) if copies else nodes.differs(own.load(e, n))
                found.set(found.get() | wrong.bits())
    with kernel.when(found.get().differs(0)):
        flag[0] = kernel.start.like(1)
    return kernel.compile()


@made_once
def _counting_sort() -> Compiled:
    """Fill a CSR, stably. While it is filled, ``ptr`` has two more entries than there are rows."""
    kernel = Kernel()
    whole, index = kernel.array(torch.int32), kernel.array(torch.int32)
    column_of, row_of = index + kernel.integer(), index + kernel.integer()
    whole[0], whole[1] = rows, edges = kernel.integer(), kernel.integer()
    ptr, column, edge = _parts(whole, rows, edges)
    kernel.zero(ptr, rows + 2)
    kernel.zero(column + edges, LOOK_AHEAD)
    kernel.zero(edge + edges, LOOK_AHEAD)
    with kernel.loop(0, edges) as e:
        ptr[row_of[e] + 2] += 1
    with kernel.loop(0, rows) as row:
        ptr[row + 2] += ptr[row + 1]
    with kernel.loop(0, edges) as e:
        cursor = row_of[e] + 1
        slot = ptr[cursor]
        ptr[cursor], column[slot], edge[slot] = slot + 1, column_of[e], e
    return kernel.compile()
