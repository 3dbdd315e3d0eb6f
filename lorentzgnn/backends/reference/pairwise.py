"""Distances from differences, for all pairs of rows."""

from itertools import product

import torch
from torch import Tensor

# CUDA's cdist starts a block for each entry, and fails near 2³¹. Tiles also bound the float64 copy.
_ENTRIES_AT_ONCE = 1 << 24


def scaled_cdist(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    """``x[b, i, 0] * y[b, j, 0] * |x[b, i, 1:] - y[b, j, 1:]|``."""
    shape = batches, rows, columns = x.size(0), x.size(1), y.size(1)
    if batches * rows * columns <= _ENTRIES_AT_ONCE:
        plain = torch.cdist(x[..., 1:], y[..., 1:], compute_mode="donot_use_mm_for_euclid_dist")
        return (plain * x[..., :1] * y[..., :1].mT).to(dtype)
    across = min(columns, _ENTRIES_AT_ONCE)
    down = min(rows, _ENTRIES_AT_ONCE // across)
    steps = _ENTRIES_AT_ONCE // (down * across), down, across
    # Made from both inputs, so that under vmap it is batched if either is.
    out = (x[:1, :1, :1] + y[:1, :1, :1]).new_empty(shape, dtype=dtype)
    for b, i, j in product(*map(_slices, shape, steps, strict=True)):
        out[b, i, j] = scaled_cdist(x[b, i], y[b, j], dtype)
    return out


def _slices(size: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, size, step)]
