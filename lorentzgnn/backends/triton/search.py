"""Listing the close rows of each row within packed segments, with no wait for the device."""

import torch
import triton.language as tl
from torch import Tensor

from .compiler import kernel, launch, tile_side
from .segments import segment_bounds

_TILE, _THREADS = 32, 256


def list_outputs(x: Tensor, capacity: int) -> list[Tensor]:
    rows = x.size(0)
    bounds = [x.new_empty(rows, dtype=torch.int64) for _ in range(2)]
    return [*bounds, x.new_empty(rows * (capacity + 1), dtype=torch.int32)]


def close_lists(x: Tensor, ptr: Tensor, radius: Tensor, capacity: int) -> list[Tensor]:
    """The parts of ``Lists``: the columns are ``capacity`` slots for each row, then 0, 1, 2, ...

    A row with more close rows than slots is given its whole segment, within that second part.
    """
    (rows, width), outputs = x.shape, list_outputs(x, capacity)
    tile = tile_side(rows, _TILE)
    arguments = x.T.contiguous(), radius, segment_bounds(ptr, rows), *outputs, rows, width, capacity
    launch(_close_rows, x, -(-rows // tile), _THREADS, *arguments, TILE=tile)
    return outputs


@kernel
def _close_rows(
    x: tl.tensor,
    radii: tl.tensor,
    bounds: tl.tensor,
    starts: tl.tensor,
    stops: tl.tensor,
    columns: tl.tensor,
    rows: tl.int64,
    width: tl.int64,
    capacity: tl.int64,
    TILE: tl.constexpr,
) -> None:
    """``x`` comes transposed. A tile is left once its first coordinates rule out every pair."""
    i = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)[:, None]
    start = tl.load(bounds + i, i < rows, 0)
    stop = tl.load(bounds + rows + i, i < rows, 0)
    radius = tl.load(radii + i, i < rows, 0.0)
    found = tl.full([TILE, 1], 0, tl.int32)
    first = tl.min(tl.where(i < rows, start, rows))
    last = tl.max(stop)
    while first < last:
        j = first + tl.arange(0, TILE)[None, :]
        close = ((j >= start) & (j < stop) & (j != i) & (found <= capacity)).to(tl.int32)
        squared = tl.full([TILE, TILE], 0, tl.float32)
        k = tl.full([], 0, tl.int64)
        left = tl.max(close)
        while (left > 0) & (k < width):
            pause = tl.minimum(k + 16, width)
            while k < pause:
                own = tl.load(x + k * rows + i, i < rows, 0.0)
                gap = own - tl.load(x + k * rows + j, j < rows, 0.0)
                squared = tl.fma(gap, gap, squared)
                k += 1
            close = tl.where(squared <= radius * radius, close, 0)
            left = tl.max(close)
        if left > 0:
            slot = found + tl.cumsum(close, 1) - 1
            tl.store(columns + i * capacity + slot, j.to(tl.int32), (close > 0) & (slot < capacity))
            found += tl.sum(close, 1, keep_dims=True)
        first += TILE
    everyone = rows * capacity
    tl.store(columns + everyone + i, i.to(tl.int32), i < rows)
    tl.store(starts + i, tl.where(found > capacity, everyone + start, i * capacity), i < rows)
    tl.store(stops + i, tl.where(found > capacity, everyone + stop, i * capacity + found), i < rows)
