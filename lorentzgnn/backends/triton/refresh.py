"""Keeping a prepared graph equal to its tensor, with no wait for the device.

torch's version counter misses an edit through ``.data``, DLPack or a CUDA graph, and the host
cannot look without waiting. So the device compares the edges with its copy at each use. If they
differ, one program sorts them again in place. That is slow, but rare: any edit that torch sees
makes a new graph.
"""

from functools import partial
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from .bisect import count_up_to
from .compiler import block_rows, kernel, launch
from .walk import Walk

_BLOCK, _THREADS = 1024, 256
_ONE_PROGRAM_UP_TO = 1 << 15  # edges; it compares these in less time than a second launch takes


def refresh(
    graph: Any, first: Tensor, second: Tensor, compressed: bool, flip: bool, *walks: Walk | None
) -> None:
    """Bring the graph's edges, and its ``walks`` by target and by source, up to date.

    ``first`` and ``second`` are the ends of the edges as they are now. A ``compressed`` first is
    the pointers of a sparse matrix. ``graph.stale`` has a flag for each walk, which lasts until
    that walk has been sorted.
    """
    edges = graph.num_edges
    block = block_rows(max(edges, graph.num_sources, graph.num_targets), _BLOCK)
    first = first.contiguous() if compressed else first
    arguments = (
        *(first, first.stride(0), len(first), second, second.stride(0)),
        *(graph.edge_index, graph.stale, edges, graph.num_sources, graph.num_targets),
        *(walk and walk.start for walk in walks),
    )

    def run(programs: int, **steps: bool) -> None:
        constants = {"COMPRESSED": compressed, "FLIP": flip, "BLOCK": block, **steps}
        launch(_refresh, second, programs, _THREADS, *arguments, **constants)

    if edges > _ONE_PROGRAM_UP_TO:
        run(-(-edges // block), COMPARE=True, SORT=False)
    if edges:
        run(1, COMPARE=edges <= _ONE_PROGRAM_UP_TO, SORT=True)


@partial(kernel, debug=True)  # which turns its assertion on
def _refresh(
    first: tl.tensor,
    first_stride: tl.int64,
    first_size: tl.int64,
    second: tl.tensor,
    second_stride: tl.int64,
    copy: tl.tensor,
    stale: tl.tensor,
    edges: tl.int64,
    sources: tl.int64,
    targets: tl.int64,
    by_target: tl.tensor,
    by_source: tl.tensor,
    COMPRESSED: tl.constexpr,
    FLIP: tl.constexpr,
    COMPARE: tl.constexpr,
    SORT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    if COMPARE:
        at = tl.program_id(0).to(tl.int64) * BLOCK
        while at < edges:
            edge = at + tl.arange(0, BLOCK)
            valid = edge < edges
            if COMPRESSED:
                one = count_up_to(first, first_size, edge) - 1
            else:
                one = tl.load(first + edge * first_stride, valid, 0).to(tl.int64)
            other = tl.load(second + edge * second_stride, valid, 0).to(tl.int64)
            _compare(other if FLIP else one, copy + edge, valid, sources, stale)
            _compare(one if FLIP else other, copy + edges + edge, valid, targets, stale)
            at += tl.num_programs(0).to(tl.int64) * BLOCK
    if SORT:
        tl.debug_barrier()
        if by_target is not None:
            _sort_if(stale, copy, copy + edges, edges, targets, by_target, BLOCK)
        if by_source is not None:
            _sort_if(stale + 1, copy + edges, copy, edges, sources, by_source, BLOCK)


@triton.jit
def _compare(
    node: tl.tensor, copy: tl.tensor, valid: tl.tensor, nodes: tl.int64, stale: tl.tensor
) -> None:
    edited = valid & (node != tl.load(copy, valid, 0))
    in_range = (node >= 0) & (node < nodes)
    tl.device_assert(in_range | ~edited, "'edge_index' was edited, and has an index out of range")
    tl.store(copy, node.to(tl.int32), edited & in_range)
    flags = stale + tl.full(node.shape, 0, tl.int32)
    tl.store(flags, 1, edited)
    tl.store(flags + 1, 1, edited)


@triton.jit
def _sort_if(
    stale: tl.tensor,
    column_of: tl.tensor,
    row_of: tl.tensor,
    edges: tl.int64,
    rows: tl.int64,
    ptr: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """A stable radix sort, a bit at a time, between the two arrays that follow ``ptr``."""
    if tl.load(stale) != 0:
        column = ptr + rows + 1
        edge = column + edges
        at = tl.full([], 0, tl.int64)
        while at < edges:
            slot = at + tl.arange(0, BLOCK)
            tl.store(edge + slot, slot.to(tl.int32), slot < edges)
            at += BLOCK
        bit = tl.full([], 1, tl.int64)
        while bit < rows:
            _partition(row_of, edge, column, edges, bit, BLOCK)
            _partition(row_of, column, edge, edges, 2 * bit, BLOCK)
            bit *= 4
        _gather(row_of, edge, column, edges, BLOCK)
        at = tl.full([], 0, tl.int64)
        while at <= rows:
            row = at + tl.arange(0, BLOCK)
            tl.store(ptr + row, count_up_to(column, edges, row - 1).to(tl.int32), row <= rows)
            at += BLOCK
        _gather(column_of, edge, column, edges, BLOCK)
        tl.store(stale, 0)


@triton.jit
def _partition(
    key: tl.tensor,
    order: tl.tensor,
    out: tl.tensor,
    size: tl.int64,
    bit: tl.int64,
    BLOCK: tl.constexpr,
) -> None:
    """Copy ``order``, with those first whose key lacks ``bit``. The first sweep counts them."""
    tl.debug_barrier()
    lacking = tl.full([], 0, tl.int64)
    for sweep in tl.static_range(2):
        at = tl.full([], 0, tl.int64)
        seen = tl.full([], 0, tl.int64)
        while at < size:
            slot = at + tl.arange(0, BLOCK)
            valid = slot < size
            item = tl.load(order + slot, valid, 0)
            lacks = (valid & ((tl.load(key + item) & bit) == 0)).to(tl.int64)
            if sweep == 1:
                before = seen + tl.cumsum(lacks, 0) - lacks
                tl.store(out + tl.where(lacks == 1, before, lacking + slot - before), item, valid)
            seen += tl.sum(lacks, 0)
            at += BLOCK
        lacking = seen


@triton.jit
def _gather(
    values: tl.tensor, order: tl.tensor, out: tl.tensor, size: tl.int64, BLOCK: tl.constexpr
) -> None:
    tl.debug_barrier()
    at = tl.full([], 0, tl.int64)
    while at < size:
        slot = at + tl.arange(0, BLOCK)
        tl.store(out + slot, tl.load(values + tl.load(order + slot, slot < size, 0)), slot < size)
        at += BLOCK
    tl.debug_barrier()
