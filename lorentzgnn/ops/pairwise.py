"""All-pairs distances from differences, so that close pairs lose nothing, and close-pair search."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .jit import dense_kernels, kernels_apply
from .jit.dense_kernels import FLOATS, PANEL, SKETCH_WIDTH, STRIP
from .jit.dispatch import MAX_WIDTH

_TILE = 1 << 18  # entries of a float64 temporary that stays in cache
_DEVICE_TILE = 1 << 24


def scaled_cdist(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    """``x[i, 0] * y[j, 0] * |x[i, 1:] - y[j, 1:]|`` for float64 ``[..., rows, 1 + width]``."""
    batch = torch.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    x, y = (z.expand(*batch, -1, -1).reshape(batch.numel(), *z.shape[-2:]) for z in (x, y))
    out = _ScaledCdist.apply(x.double(), y.double(), dtype)
    return out.reshape(*batch, *out.shape[1:])


def _panels(x: Tensor, size: int) -> Tensor:
    """``[..., rows, width]`` as ``[..., panels, width, size]``, padded with zeros."""
    padded = F.pad(x, (0, 0, 0, -x.size(-2) % size))
    return padded.unflatten(-2, (padded.size(-2) // size, size)).transpose(-1, -2).contiguous()


class _ScaledCdist(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
        if not kernels_apply(x, y):
            plain = torch.cdist(x[..., 1:], y[..., 1:], compute_mode="donot_use_mm_for_euclid_dist")
            return (plain * x[..., :1] * y[..., :1].mT).to(dtype)
        (batch, count, width), others = x.shape, _panels(y, PANEL)
        strips, panels = -(-count // STRIP), others.size(1)
        out = x.new_empty((batch, count, panels * PANEL), dtype=dtype)
        cost = min(count, STRIP) * PANEL * width // 8
        dense_kernels.scaled_distances(dtype)(
            batch * strips * panels, cost, x.contiguous(), others, out, count, width, strips, panels
        )
        return out[..., : y.size(1)].contiguous()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2], output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, y, out = ctx.saved_tensors
        if out.numel() == 0:
            return torch.zeros_like(x), torch.zeros_like(y), None
        moments_x, moments_y = _moments(x), _moments(y)
        pulls_x, stretches_x, pull_y, stretch_y = [], [], 0, 0
        step = max((_TILE if x.is_cpu else _DEVICE_TILE) // (len(y) * y.size(1)), 128)
        strips = (z.split(step, 1) for z in (grad, out, moments_x))
        for g, length, moments in zip(*strips, strict=True):
            tension = (g / length.masked_fill(length == 0, torch.inf)).double()
            stretch = g * length
            pulls_x.append(tension @ moments_y)
            stretches_x.append(stretch.sum(2))
            pull_y = pull_y + tension.mT @ moments
            stretch_y = stretch_y + stretch.sum(1)
        grad_x = _gradient(x, torch.cat(pulls_x, 1), torch.cat(stretches_x, 1))
        return grad_x, _gradient(y, pull_y, stretch_y), None


def _moments(x: Tensor) -> Tensor:
    mass = x[..., :1].square()
    return torch.cat([mass, mass * x[..., 1:]], -1)


def _gradient(x: Tensor, pull: Any, stretch: Any) -> Tensor:
    scale, position = x[..., :1], x[..., 1:]
    away = position * pull[..., :1] - pull[..., 1:]
    return torch.cat([stretch.unsqueeze(-1) / scale, scale.square() * away], -1)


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
    if not (kernels_apply(x, end) and 0 < x.size(1) <= MAX_WIDTH):
        return _close_pairs_with_torch(x.double(), end, radius, capacity)
    with torch.autocast("cpu", enabled=False):
        sketch = _panels(x @ _projection(x.size(1)), FLOATS)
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


@cache
def _projection(width: int) -> Tensor:
    """Onto fixed orthonormal directions, which can only shorten a distance."""
    with torch.inference_mode(False):
        generator = torch.Generator().manual_seed(0)
        basis = torch.randn(max(width, SKETCH_WIDTH), SKETCH_WIDTH, generator=generator)
        return torch.linalg.qr(basis.float()).Q[:width].contiguous()


def _close_pairs_with_torch(
    x: Tensor, end: Tensor, radius: float, capacity: int
) -> tuple[Tensor, Tensor]:
    index = torch.arange(len(x), device=x.device)
    counts, pairs = torch.zeros_like(index), [index.new_empty(2, 0)]
    side = int(_DEVICE_TILE**0.5)
    for rows, columns in tiles(index + 1, end, side // 2, 2 * side):
        later = (index[columns] > index[rows, None]) & (index[columns] < end[rows, None])
        close = (torch.cdist(x[rows], x[columns]) <= radius) & later
        counts[rows] += close.sum(1)
        i, j = (close & (counts[rows, None] < capacity)).nonzero(as_tuple=True)
        pairs.append(torch.stack([i + rows.start, j + columns.start]))
    listed, crowded = torch.cat(pairs, 1), counts >= capacity
    return listed[:, ~crowded[listed[0]]], crowded.nonzero().squeeze(1)
