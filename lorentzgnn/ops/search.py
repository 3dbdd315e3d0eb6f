"""Finding close pairs of rows within packed segments, in bounded memory."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from .jit import dense_kernels, kernels_apply
from .jit.dense_kernels import FLOATS, SKETCH_WIDTH, panels
from .jit.dispatch import MAX_WIDTH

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


@torch.no_grad()
def close_pairs(x: Tensor, end: Tensor, radius: float, capacity: int) -> tuple[Tensor, Tensor]:
    """Find the pairs ``i < j < end[i]`` whose rows of ``x`` may lie within ``radius``.

    No such pair is missed; a few that lie just outside may be included.

    Returns:
        The pairs ``[2, count]`` of rows that have fewer than ``capacity`` of them, and the other,
        crowded rows, whose pairs are not listed.
    """
    x = x.float().contiguous()
    if len(x):  # room for float32's rounding, here and in the making of x
        radius = radius * (1 + 1e-3) + 1e-5 * x.size(1) ** 0.5 * _magnitude(x)
    if not (kernels_apply(x, end) and x.numel() and x.size(1) <= MAX_WIDTH):
        return _close_pairs_with_torch(x.double(), end, radius, capacity)
    with torch.autocast("cpu", enabled=False):
        sketch = panels(x @ _projection(x), FLOATS)
    found, counts = end.new_empty((len(x), capacity)), torch.empty_like(end)
    dense_kernels.close_pairs(x.size(1))(
        len(x), 512, x, sketch, end.contiguous(), found, counts, capacity, radius * radius
    )
    crowded = counts == capacity
    rows = (counts * ~crowded).nonzero().squeeze(1)
    listed, slot = (torch.arange(capacity) < counts[rows, None]).nonzero(as_tuple=True)
    return torch.stack([rows[listed], found[rows[listed], slot]]), crowded.nonzero().squeeze(1)


def _magnitude(x: Tensor) -> float:
    low, high = x.aminmax()
    return float(torch.maximum(-low, high).nan_to_num(torch.inf))


def _projection(x: Tensor) -> Tensor:
    """Onto orthonormal directions, which can only shorten a distance, along which the rows vary."""
    first = torch.arange(SKETCH_WIDTH) * len(x) // SKETCH_WIDTH
    second = (first + min(len(x) // SKETCH_WIDTH, 50)).clamp(max=len(x) - 1)
    basis = torch.linalg.qr((x[first] - x[second]).nan_to_num(0, 0, 0).T.double()).Q.float()
    return F.pad(basis, (0, SKETCH_WIDTH - basis.size(1)))


def _close_pairs_with_torch(
    x: Tensor, end: Tensor, radius: float, capacity: int
) -> tuple[Tensor, Tensor]:
    index = torch.arange(len(x), device=x.device)
    counts, pairs = torch.zeros_like(index), [index.new_empty(2, 0)]
    for rows, columns in tiles(index + 1, end, *_TILE):
        later = (index[columns] > index[rows, None]) & (index[columns] < end[rows, None])
        close = (torch.cdist(x[rows], x[columns]) <= radius) & later
        counts[rows] += close.sum(1)
        i, j = (close & (counts[rows, None] < capacity)).nonzero(as_tuple=True)
        pairs.append(torch.stack([i + rows.start, j + columns.start]))
    listed, crowded = torch.cat(pairs, 1), counts >= capacity
    return listed[:, ~crowded[listed[0]]], crowded.nonzero().squeeze(1)
