"""Finding the close pairs of rows within packed segments, a tile of distances at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor

_TILE = 2048, 8192


def tiles(start: Tensor, end: Tensor, height: int, width: int) -> Iterator[tuple[slice, slice]]:
    """Cover, with tiles of bounded size, columns ``start[i]`` to ``end[i]`` of each row ``i``.

    Both bounds must not decrease with ``i``.
    """
    count = start.numel()
    lasts = torch.arange(height - 1, count + height - 1, height, device=end.device)
    bounds = zip(start[::height].tolist(), end[lasts.clamp(max=count - 1)].tolist(), strict=True)
    for top, (left, right) in zip(range(0, count, height), bounds, strict=True):
        for first in range(left, right, width):
            yield slice(top, min(top + height, count)), slice(first, min(first + width, right))


def close_pairs(x: Tensor, end: Tensor, radius: float, capacity: int) -> tuple[Tensor, Tensor]:
    x, index = x.double(), torch.arange(len(x), device=x.device)
    counts, pairs = torch.zeros_like(index), [index.new_empty(2, 0)]
    for rows, columns in tiles(index + 1, end, *_TILE):
        later = (index[columns] > index[rows, None]) & (index[columns] < end[rows, None])
        close = (torch.cdist(x[rows], x[columns]) <= radius) & later
        counts[rows] += close.sum(1)
        i, j = (close & (counts[rows, None] < capacity)).nonzero(as_tuple=True)
        pairs.append(torch.stack([i + rows.start, j + columns.start]))
    listed, crowded = torch.cat(pairs, 1), counts >= capacity
    return listed[:, ~crowded[listed[0]]], crowded.nonzero().squeeze(1)
