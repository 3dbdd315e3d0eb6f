"""Distances from differences, so that close pairs lose nothing: for all pairs, or along edges."""

from typing import Any

import torch
from torch import Tensor

from .graph import Graph
from .jit import dense_kernels, empty, kernels_apply, sparse_kernels
from .jit.dense_kernels import PANEL, STRIP
from .jit.dispatch import MAX_WIDTH
from .prepare import trusted
from .rows import Row, head, prepend, tail
from .rowwise import rowwise
from .sparse import spmm

_TILE = 1 << 18  # entries of a float64 temporary that stays in cache
_DEVICE_TILE = 1 << 24


def scaled_cdist(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    """``x[i, 0] * y[j, 0] * |x[i, 1:] - y[j, 1:]|`` for float64 ``[..., rows, 1 + width]``."""
    batch = torch.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    x, y = (z.expand(*batch, -1, -1).reshape(batch.numel(), *z.shape[-2:]) for z in (x, y))
    function = _ScaledCdist if torch.compiler.is_compiling() else _ScaledCdistWithJvp
    out = function.apply(x.double(), y.double(), dtype)
    return out.reshape(*batch, *out.shape[1:])


class _ScaledCdist(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
        if not kernels_apply(x, y):
            plain = torch.cdist(x[..., 1:], y[..., 1:], compute_mode="donot_use_mm_for_euclid_dist")
            return (plain * x[..., :1] * y[..., :1].mT).to(dtype)
        (batch, count, width), others = x.shape, dense_kernels.panels(y, PANEL)
        strips, panels = -(-count // STRIP), others.size(1)
        out = empty((batch, count, panels * PANEL), dtype)
        cost = min(count, STRIP) * PANEL * width // 8
        dense_kernels.scaled_distances(dtype)(
            batch * strips * panels, cost, x.contiguous(), others, out, count, width, strips, panels
        )
        return out[..., : y.size(1)].contiguous()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2], output)
        ctx.save_for_forward(*inputs[:2], output)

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
            tension = _per_length(g, length).double()
            stretch = g * length
            pulls_x.append(tension @ moments_y)
            stretches_x.append(stretch.sum(2))
            pull_y = pull_y + tension.mT @ moments
            stretch_y = stretch_y + stretch.sum(1)
        grad_x = _gradient(x, torch.cat(pulls_x, 1), torch.cat(stretches_x, 1))
        return grad_x, _gradient(y, pull_y, stretch_y), None


class _ScaledCdistWithJvp(_ScaledCdist):
    """Apart, because ``torch.compile`` refuses a function that has a jvp."""

    @staticmethod
    def jvp(ctx: Any, dx: Tensor, dy: Tensor, _: None) -> Tensor:
        x, y, out = ctx.saved_tensors

        def through(x: Tensor, dx: Tensor, y: Tensor, length: Tensor) -> Tensor:
            along = torch.cat([(x * dx)[..., 1:].sum(-1, keepdim=True), -dx[..., 1:]], -1)
            pull = (x[..., :1].square() * along) @ _moments(y).mT
            return _per_length(pull, length) + length * (dx[..., :1] / x[..., :1])

        return (through(x, dx, y, out) + through(y, dy, x, out.mT).mT).to(out.dtype)


def fits_edge_kernel(*points: Tensor) -> bool:
    return kernels_apply(*points) and all(x.size(-1) < MAX_WIDTH for x in points)


def scaled_edge_distance(
    graph: Graph, source: Tensor, target: Tensor, dtype: torch.dtype
) -> Tensor:
    """:func:`scaled_cdist` for the ends of each edge only, where :func:`fits_edge_kernel`."""
    if (len(source), len(target)) != (graph.num_sources, graph.num_targets):
        raise ValueError("The graph was prepared for other numbers of nodes")
    return _ScaledEdgeDistance.apply(source.double(), target.double(), trusted(graph), dtype)


class _ScaledEdgeDistance(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, graph: Graph, dtype: torch.dtype) -> Tensor:
        out, width = x.new_empty(graph.num_edges, dtype=dtype), x.size(1)
        kernel = sparse_kernels.scaled_distances(dtype, width)
        kernel(graph.num_edges, width + 8, *graph.ends(), x.contiguous(), y.contiguous(), out)
        ctx.graph = graph
        ctx.save_for_backward(x, y, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
        graph, (x, y, length) = ctx.graph, ctx.saved_tensors
        tension, stretch = _per_length(grad, length).double(), grad * length

        def side(own: Tensor, other: Tensor, is_source: bool) -> Tensor:
            pull = spmm(graph, _moments(other), tension, transpose=is_source)
            ends = graph.ends(is_source)[1]
            return _gradient(own, pull, stretch.new_zeros(len(own)).index_add(0, ends, stretch))

        wants_x, wants_y = ctx.needs_input_grad[:2]
        grad_x = side(x, y, True) if wants_x else None
        return grad_x, side(y, x, False) if wants_y else None, None, None


def _per_length(value: Tensor, length: Tensor) -> Tensor:
    """Equal points pull on each other with no force."""
    return value / length.masked_fill(length == 0, torch.inf)


def _moments_of(x: Row) -> Row:
    mass = head(x) * head(x)
    return prepend(mass, mass * tail(x))


def _gradient_of(x: Row, pull: Row, stretch: Row) -> Row:
    scale = head(x)
    return prepend(stretch / scale, (scale * scale) * (tail(x) * head(pull) - tail(pull)))


def _moments(x: Tensor) -> Tensor:
    return rowwise(_moments_of, x)


def _gradient(x: Tensor, pull: Any, stretch: Any) -> Tensor:
    return rowwise(_gradient_of, x, pull, stretch.unsqueeze(-1))
