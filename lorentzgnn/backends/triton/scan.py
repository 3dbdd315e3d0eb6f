"""Exponentially decaying sums along packed segments, a chunk of rows to each thread.

One launch finds what each chunk passes on. In a second, each chunk collects that from the chunks
before it, and sums its own rows. So one long segment keeps as many threads busy as many short ones.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from .compiler import block_rows, kernel, launch, next_power_of_2
from .segments import segment_bounds

_LEAST_CHUNK, _THREADS = 16, 128


def decaying_sum(x: Tensor, ptr: Tensor, decay: Tensor | float, past: bool, future: bool) -> Tensor:
    (rows, width), out = x.shape, x.new_empty(x.shape)
    chunk = max(next_power_of_2(math.isqrt(rows)) // 8, _LEAST_CHUNK)
    chunks = -(-rows // chunk)
    passed = x.new_empty((2, chunks, width), dtype=torch.float64)
    tensor, number = (decay, 1.0) if isinstance(decay, Tensor) else (None, decay)
    arrays = x.contiguous(), segment_bounds(ptr, rows), passed, out, tensor
    block = block_rows(chunks * width, _THREADS)
    programs = -(-chunks * width // block)
    constants = {"WIDTH": width, "CHUNK": chunk, "PAST": past, "FUTURE": future, "BLOCK": block}
    for last in (False, True):
        launch(_scan, x, programs, _THREADS, *arrays, number, rows, LAST=last, **constants)
    return out


@kernel
def _scan(
    x: tl.tensor,
    bounds: tl.tensor,
    passed: tl.tensor,
    out: tl.tensor,
    decay_tensor: tl.tensor,
    decay_number: tl.float64,
    rows: tl.int64,
    WIDTH: tl.constexpr,
    CHUNK: tl.constexpr,
    PAST: tl.constexpr,
    FUTURE: tl.constexpr,
    LAST: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    decay = tl.full([BLOCK], decay_number, tl.float64)
    if decay_tensor is not None:
        decay *= tl.load(decay_tensor).to(tl.float64)
    unit = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    if PAST:
        _sweep(x, bounds, passed, out, decay, unit, rows, WIDTH, CHUNK, False, False, LAST)
    if FUTURE:
        tl.debug_barrier()
        _sweep(x, bounds, passed, out, decay, unit, rows, WIDTH, CHUNK, True, PAST, LAST)


@triton.jit
def _sweep(
    x: tl.tensor,
    bounds: tl.tensor,
    passed: tl.tensor,
    out: tl.tensor,
    decay: tl.tensor,
    unit: tl.tensor,
    rows: tl.int64,
    WIDTH: tl.constexpr,
    CHUNK: tl.constexpr,
    REVERSE: tl.constexpr,
    ADD: tl.constexpr,
    LAST: tl.constexpr,
) -> None:
    """Sum one coordinate over one chunk. With ``ADD``, ``out`` has the other side's sum already."""
    chunks = (rows + CHUNK - 1) // CHUNK
    own = unit // WIDTH
    coordinate = unit % WIDTH
    exists = own < chunks
    direction = -1 if REVERSE else 1
    row = own * CHUNK
    if REVERSE:
        row = tl.minimum(row + CHUNK, rows) - 1
        bounds += rows
        passed += chunks * WIDTH
    total = tl.full(unit.shape, 0, tl.float64)
    if LAST:
        across = decay
        span = tl.full([], CHUNK, tl.int32)
        while span > 1:
            across *= across
            span = span // 2
        earlier = _origin(bounds, row, exists, REVERSE) // CHUNK
        distance = tl.where(exists, (own - earlier) * direction, 0)
        remaining = tl.max(distance)
        while remaining > 0:
            at = passed + (own - remaining * direction) * WIDTH + coordinate
            total = tl.fma(total, across, tl.load(at, remaining <= distance, 0.0))
            remaining -= 1
    step = tl.full([], 0, tl.int64)
    while step < CHUNK:
        valid = exists & (row >= own * CHUNK) & (row < rows)
        at = row * WIDTH + coordinate
        carried = tl.where(_origin(bounds, row, valid, REVERSE) == row, 0.0, total * decay)
        total = tl.where(valid, carried + tl.load(x + at, valid, 0.0), total)
        if LAST:
            tl.store(out + at, carried + tl.load(out + at, valid, 0.0) if ADD else total, valid)
        row += direction
        step += 1
    if not LAST:
        tl.store(passed + unit, total, exists)


@triton.jit
def _origin(
    bounds: tl.tensor, row: tl.tensor, valid: tl.tensor, REVERSE: tl.constexpr
) -> tl.tensor:
    """The row at which the sweep enters this row's segment."""
    return tl.load(bounds + row, valid, 0) - (1 if REVERSE else 0)
