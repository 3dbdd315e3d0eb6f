"""Bounds and selections within packed segments."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .bisect import count_up_to
from .compiler import block_rows, kernel, launch

_THREADS, _LANES = 128, 256


def segment_bounds(ptr: Tensor, rows: int) -> Tensor:
    """``[2, rows]``: where the segment of each row starts, and where it stops."""
    bounds, block = ptr.new_empty(2, rows), block_rows(rows, _THREADS)
    arguments = ptr.contiguous(), len(ptr), bounds, rows
    launch(_bounds, ptr, -(-rows // block), _THREADS, *arguments, BLOCK=block)
    return bounds


@kernel
def _bounds(
    ptr: tl.tensor, size: tl.int64, bounds: tl.tensor, rows: tl.int64, BLOCK: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    after = count_up_to(ptr, size, row)
    # On a GPU the check of ptr is asynchronous. Clamping keeps a wrong one from causing reads out
    # of bounds meanwhile.
    start = tl.maximum(tl.load(ptr + after - 1, after > 0, 0), 0)
    stop = tl.minimum(tl.load(ptr + after, after < size, 0), rows)
    tl.store(bounds + row, start, row < rows)
    tl.store(bounds + rows + row, stop, row < rows)


def segment_top(x: Tensor, ptr: Tensor, counts: Tensor) -> Tensor:
    chosen, block = x.new_empty(len(x), dtype=torch.bool), block_rows(len(counts), 1, _LANES)
    arguments = x.contiguous(), len(x), ptr.contiguous(), counts.contiguous(), len(counts), chosen
    constants = {"BITS": 8 * x.itemsize, "BLOCK": block, "LANES": _LANES}
    launch(_top, x, -(-len(counts) // block), _THREADS, *arguments, **constants)
    return chosen


@kernel
def _top(
    x: tl.tensor,
    rows: tl.int64,
    ptr: tl.tensor,
    counts: tl.tensor,
    segments: tl.int64,
    chosen: tl.tensor,
    BITS: tl.constexpr,
    BLOCK: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Find the lowest chosen value a bit at a time, with no sort. Of equal ones the first count."""
    segment = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    start = tl.maximum(tl.load(ptr + segment, segment < segments, 0), 0)
    length = tl.minimum(tl.load(ptr + segment + 1, segment < segments, 0), rows) - start
    wanted = tl.load(counts + segment, segment < segments, 0)
    longest = tl.max(length)
    bit = tl.full([], 1 << (BITS - 2), tl.int64)
    lowest = tl.full([BLOCK, 1], 0, tl.int64)
    enough = _count_above(x + start, length, longest, lowest - 1, BITS, LANES) >= wanted
    lowest = tl.where(enough, lowest, -2 * bit)
    while bit > 0:
        enough = _count_above(x + start, length, longest, lowest + bit - 1, BITS, LANES) >= wanted
        lowest = tl.where(enough, lowest + bit, lowest)
        bit = bit // 2
    ties = wanted - _count_above(x + start, length, longest, lowest, BITS, LANES)
    at = tl.full([], 0, tl.int64)
    while at < longest:
        place = at + tl.arange(0, LANES)[None, :]
        key = _key(tl.load(x + start + place, place < length, 0.0), BITS)
        tied = ((place < length) & (key == lowest)).to(tl.int64)
        is_chosen = (key > lowest) | ((tied == 1) & (tl.cumsum(tied, 1) <= ties))
        tl.store(chosen + start + place, is_chosen, place < length)
        ties -= tl.sum(tied, 1, keep_dims=True)
        at += LANES


@triton.jit
def _count_above(
    x: tl.tensor,
    length: tl.tensor,
    longest: tl.int64,
    bound: tl.tensor,
    BITS: tl.constexpr,
    LANES: tl.constexpr,
) -> tl.tensor:
    count = tl.full([length.shape[0], LANES], 0, tl.int32)
    at = tl.full([], 0, tl.int64)
    while at < longest:
        place = at + tl.arange(0, LANES)[None, :]
        key = _key(tl.load(x + place, place < length, 0.0), BITS)
        count += ((place < length) & (key > bound)).to(tl.int32)
        at += LANES
    return tl.sum(count, 1, keep_dims=True)


@triton.jit
def _key(value: tl.tensor, BITS: tl.constexpr) -> tl.tensor:
    """An integer that sorts as the value does, with NaN above all else."""
    bits = value.to(tl.int64 if BITS == 64 else tl.int32, bitcast=True).to(tl.int64)
    highest = tl.full([], (1 << (BITS - 1)) - 1, tl.int64)
    return tl.where(value == value, tl.where(bits < 0, bits ^ highest, bits), highest)
