"""Distances from differences, so that close pairs lose nothing: for all pairs, or along edges."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from ..backends import reference
from ..backends.dispatch import Backend, choose, use_backend
from ..geometry.rows import Row, head, prepend, tail
from .call import Call, Tensors, apply
from .prepare import prepare_graph
from .rowwise import rowwise, working_dtype
from .space import Space
from .sparse import edge_sum, spmm

_TILE = 1 << 18  # entries of a float64 temporary that stays in cache
_DEVICE_TILE = 1 << 24


def scaled_cdist(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    """``x[i, 0] * y[j, 0] * |x[i, 1:] - y[j, 1:]|`` for float64 ``[..., rows, 1 + width]``."""
    batch = torch.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    x, y = (z.expand(*batch, -1, -1).reshape(batch.numel(), *z.shape[-2:]) for z in (x, y))
    function = _ScaledCdist if torch.compiler.is_compiling() else _ScaledCdistWithJvp
    out = function.apply(x.double(), y.double(), dtype, choose("cdist", x, y) or reference)
    return out.reshape(*batch, *out.shape[1:])


class _ScaledCdist(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, y: Tensor, dtype: torch.dtype, backend: Backend) -> Tensor:
        return backend.scaled_cdist(x, y, dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.backend = inputs[3].NAME
        ctx.save_for_backward(*inputs[:2], output)
        ctx.save_for_forward(*inputs[:2], output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        with nullcontext() if torch.compiler.is_compiling() else use_backend(ctx.backend):
            return *_cdist_gradients(grad, *ctx.saved_tensors), None, None


def _cdist_gradients(grad: Tensor, x: Tensor, y: Tensor, out: Tensor) -> tuple[Tensor, Tensor]:
    """Each pair pulls its ends together like a spring, so the sums over pairs are matmuls."""
    if out.numel() == 0:
        return torch.zeros_like(x), torch.zeros_like(y)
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
    return grad_x, _gradient(y, pull_y, stretch_y)


class _ScaledCdistWithJvp(_ScaledCdist):
    """Apart, because ``torch.compile`` refuses a function that has a jvp."""

    @staticmethod
    def jvp(ctx: Any, dx: Tensor, dy: Tensor, *_: None) -> Tensor:
        x, y, out = ctx.saved_tensors

        def through(x: Tensor, dx: Tensor, y: Tensor, length: Tensor) -> Tensor:
            along = torch.cat([(x * dx)[..., 1:].sum(-1, keepdim=True), -dx[..., 1:]], -1)
            pull = (x[..., :1].square() * along) @ _moments(y).mT
            return _per_length(pull, length) + length * (dx[..., :1] / x[..., :1])

        return (through(x, dx, y, out) + through(y, dy, x, out.mT).mT).to(out.dtype)


def edge_distance(space: Space, x: Tensor, y: Tensor, edge_index: Tensor) -> Tensor:
    """The distance from ``x[edge_index[0]]`` to ``y[edge_index[1]]``, for each edge."""
    backend = choose("edge_distance", x, y, edge_index)
    if backend is None:
        ends = x.index_select(0, edge_index[0]), y.index_select(0, edge_index[1])
        return space.map_rows("dist", *ends).squeeze(-1)
    graph = prepare_graph(edge_index, x.size(0), y.size(0))[0]
    call = _ScaledEdgeDistance(backend, graph, working_dtype(x, y))
    return arcs(space, apply(call, *conformal(space, x, y)))


def conformal(space: Space, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Both sets of points as the rows whose scaled distances are chords."""
    first = space.map_rows("conformal", x, dtype=torch.float64)
    return first, first if y is x else space.map_rows("conformal", y, dtype=torch.float64)


def arcs(space: Space, chords: Tensor) -> Tensor:
    """The lengths of the geodesics over these chords."""
    if space.is_flat:
        return chords
    return space.map_rows("from_chord", chords.unsqueeze(-1)).squeeze(-1)


class _ScaledEdgeDistance(Call):
    """:func:`scaled_cdist` for the ends of each edge only."""

    keeps_output = True

    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (self.backend.scaled_edge_distance(self.graph.edge_index, *tensors, *self.settings),)

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        graph, (x, y, length) = self.graph, saved
        tension, stretch = _per_length(grad, length).double(), grad * length

        def side(own: Tensor, other: Tensor, is_source: bool) -> Tensor:
            pull = spmm(graph, _moments(other), tension, transpose=is_source)
            return _gradient(own, pull, edge_sum(graph, stretch, transpose=is_source))

        return side(x, y, True) if needed[0] else None, side(y, x, False) if needed[1] else None


def _per_length(value: Tensor, length: Tensor) -> Tensor:
    """Equal points pull on each other with no force."""
    return value / length.masked_fill(length == 0, torch.inf)


def _moments_of(x: Row) -> Row:
    """For a row [a, p], what it adds to a weighted mean of the p: its mass a², and a² p."""
    mass = head(x) * head(x)
    return prepend(mass, mass * tail(x))


def _gradient_of(x: Row, pull: Row, stretch: Row) -> Row:
    """From Σ grad / length × the others' moments, and from Σ grad × length."""
    scale = head(x)
    return prepend(stretch / scale, (scale * scale) * (tail(x) * head(pull) - tail(pull)))


def _moments(x: Tensor) -> Tensor:
    return rowwise(_moments_of, x)


def _gradient(x: Tensor, pull: Any, stretch: Any) -> Tensor:
    return rowwise(_gradient_of, x, pull, stretch.unsqueeze(-1))
