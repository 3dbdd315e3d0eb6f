"""Distances from differences: for all pairs of rows, or along edges."""

import torch
import triton.language as tl
from torch import Tensor

from ..trace import TracedRow
from .compiler import kernel, launch, tile_side
from .sparse import along_edges

_TILE, _THREADS = 32, 128


def scaled_edge_distance(edge_index: Tensor, x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    return along_edges(_scaled_distance, edge_index, x, y, dtype)


def _scaled_distance(x: TracedRow, y: TracedRow) -> TracedRow:
    gap = x[..., 1:] - y[..., 1:]
    return (gap * gap).sum(-1, keepdim=True).sqrt() * (x[..., :1] * y[..., :1])


def scaled_cdist(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    (batches, rows, width), columns = x.shape, y.size(1)
    out = x.new_empty((batches, rows, columns), dtype=dtype)
    tile = tile_side(max(rows, columns), _TILE)
    programs = batches * -(-rows // tile) * -(-columns // tile)
    arguments = x.mT.contiguous(), y.mT.contiguous(), out, rows, columns, width
    launch(_all_pairs, x, programs, _THREADS, *arguments, TILE=tile)
    return out


@kernel
def _all_pairs(
    x: tl.tensor,
    y: tl.tensor,
    out: tl.tensor,
    rows: tl.int64,
    columns: tl.int64,
    width: tl.int64,
    TILE: tl.constexpr,
) -> None:
    """``x`` and ``y`` come transposed, so that a tile reads each coordinate from one place."""
    down = (rows + TILE - 1) // TILE
    across = (columns + TILE - 1) // TILE
    program = tl.program_id(0).to(tl.int64)
    batch = program // (down * across)
    i = program // across % down * TILE + tl.arange(0, TILE)[:, None]
    j = program % across * TILE + tl.arange(0, TILE)[None, :]
    x += batch * width * rows + i
    y += batch * width * columns + j
    squared = tl.full([TILE, TILE], 0, tl.float64)
    k = tl.full([], 1, tl.int64)
    while k < width:
        gap = tl.load(x + k * rows, i < rows, 0.0) - tl.load(y + k * columns, j < columns, 0.0)
        squared = tl.fma(gap, gap, squared)
        k += 1
    scale = tl.load(x, i < rows, 0.0) * tl.load(y, j < columns, 0.0)
    valid = (i < rows) & (j < columns)
    tl.store(out + (batch * rows + i) * columns + j, tl.sqrt(squared) * scale, valid)
