"""The graph that links the steps of a sequence that look alike."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils.checkpoint import checkpoint

from ..geometry.rows import Row, head, tail, with_norm
from ..manifolds import Manifold
from ..ops import prepare_graph, rowwise, sddmm, spmm
from ..ops.search import close_pairs
from .packed import PackedOperator

_LISTED = 32  # a row with fewer similar rows lists them; a more crowded one goes tile by tile
_PAIRS_AT_ONCE = 1 << 18
_ENTRIES_KEPT = 1 << 22  # of tiles, for the backward pass; more than that are computed again
_CPU_TILE, _DEVICE_TILE = (256, 2048), (2048, 8192)


def _direction(geometry: Any, x: Row) -> Row:
    return with_norm(geometry.space(x), 1.0)


class SimilarityGraph(PackedOperator):
    r"""The row softmax, over each whole sequence, of a similarity g that is 0 at or below τ.

    From Peng et al. 2023, "Learning Weakly Supervised Audio-Visual Violence Detection in
    Hyperbolic Space". The matrix is all ones plus :math:`e^g - 1` on the few similar pairs, which
    an exact filter finds. Where nearly all pairs are similar, as in a frozen picture, it goes tile
    by tile: quadratic in time, still linear in memory, and past four million pairs with first
    derivatives only. Gradients flow through g to the points.

    Args:
        x: ``[N, coordinates]`` points, sequences packed end to end.
        ptr: ``[sequences + 1]`` bounds.
        manifold: Where the points lie.
        threshold: τ, from 0 to 1.
        similarity: ``'distance'`` for g = exp(-dist), or ``'cosine'`` for the cosine of the
            angle at the origin.
    """

    def __init__(
        self,
        x: Tensor,
        ptr: Tensor,
        manifold: Manifold,
        *,
        threshold: float = 0.8,
        similarity: str = "distance",
    ) -> None:
        if x.dim() != 2:
            raise ValueError(f"'x' must be packed as [rows, coordinates], not {list(x.shape)}")
        if similarity not in ("distance", "cosine"):
            raise ValueError(f"'similarity' must be 'distance' or 'cosine', not {similarity!r}")
        if not 0 <= threshold <= 1:
            raise ValueError(f"'threshold' must be between 0 and 1, not {threshold}")
        super().__init__(ptr.to(x.device), len(x))
        self.manifold, self.threshold, self.cosine = manifold, threshold, similarity == "cosine"
        self._end = self.for_each_row(self.ptr[1:])
        if self.cosine:
            self._x = flat = manifold.map_rows(_direction, x)
            radius = math.sqrt(2 - 2 * threshold)
        else:  # the map to the origin's tangent space never lengthens a distance
            self._x, flat = x, manifold.to_euclidean(x.detach()).detach()
            radius = -math.log(threshold) if threshold else math.inf
        # No distance to a NaN is small, so it would drop out of the graph unseen.
        self._poison = 0 * flat.detach().sum(1, keepdim=True)
        pairs, self._crowded = close_pairs(flat.detach(), self._end, radius, _LISTED)
        self._pairs = self._weigh(pairs) if pairs.numel() else None

    def _excess(self, g: Tensor) -> Tensor:
        return torch.where(g <= self.threshold, 0, g.expm1())

    def _pair_excess(self, x: Tensor, pairs: Tensor) -> Tensor:
        if self.cosine:
            return self._excess(sddmm(prepare_graph(pairs, self.size, self.size)[0], x, x))
        return self._excess((-self.manifold.edge_dist(x, x, pairs)).exp())

    def _weigh(self, pairs: Tensor) -> tuple[Any, Tensor]:
        if pairs.size(1) <= _PAIRS_AT_ONCE:
            excess = self._pair_excess(self._x, pairs)
        else:
            weigh = partial(checkpoint, self._pair_excess, use_reentrant=False)
            parts = pairs.split(_PAIRS_AT_ONCE, 1)
            excess = torch.cat([weigh(self._x, part) for part in parts])
        both_ways = torch.cat([pairs, pairs.flip(0)], 1)
        return prepare_graph(both_ways, self.size, self.size)[0], excess.repeat(2)

    def _tiles(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The crowded rows, a strip at a time, each with the later rows of their sequences."""
        height, width = _CPU_TILE if self._x.is_cpu else _DEVICE_TILE
        sizes = (self._crowded // height).unique_consecutive(return_counts=True)[1]
        for rows in self._crowded.split(sizes.tolist()):
            later = torch.arange(int(rows[0]) + 1, int(self._end[rows[-1]]), device=rows.device)
            for columns in later.split(width):
                yield rows, columns

    def _tile(self, rows: Tensor, columns: Tensor, *gathered: Tensor) -> tuple[Tensor, Tensor]:
        """What one tile adds to its rows and to its columns, from x and h at both."""
        x_rows, x_columns, h_rows, h_columns = gathered
        with torch.autocast(rows.device.type, enabled=False):
            if self.cosine:
                g = x_rows @ x_columns.T
            else:
                g = (-self.manifold.cdist(x_rows, x_columns)).exp()
            linked = (columns > rows[:, None]) & (columns < self._end[rows, None])
            excess = torch.where(linked, self._excess(g), 0).to(h_rows.dtype)
            return excess @ h_columns, excess.T @ h_rows

    def _crowded_product(self, x: Tensor, h: Tensor) -> Tensor:
        out = torch.zeros_like(h)
        for ends in self._tiles():
            gathered = (z.index_select(0, index) for z in (x, h) for index in ends)
            for index, part in zip(ends, self._tile(*ends, *gathered), strict=True):
                out.index_add_(0, index, part)
        return out

    def _apply(self, h: Tensor) -> Tensor:
        h = torch.cat([self._poison.to(h.dtype) + 1, h], 1)  # the first column sums each row
        segment = self.for_each_row(torch.arange(len(self.lengths), device=h.device))
        totals = h.new_zeros(len(self.lengths), h.size(1)).index_add_(0, segment, h)
        own = math.e - 1 if self.threshold < 1 else 0.0
        out = totals.index_select(0, segment).add_(h, alpha=own)
        if self._pairs is not None:
            out.add_(spmm(self._pairs[0], h, self._pairs[1]))
        if len(self._crowded):
            if (self._end[self._crowded] - self._crowded).sum() <= _ENTRIES_KEPT:
                out.add_(self._crowded_product(self._x, h))
            else:
                learnt = (p for p in self.manifold.parameters() if p.requires_grad)
                out.add_(_Retiled.apply(self, self._x, h, *learnt))
        return rowwise(_mean, out).to(h.dtype)


class _Retiled(torch.autograd.Function):
    """The crowded rows' product. It keeps nothing of a tile: the backward pass makes each again."""

    @staticmethod
    def forward(ctx: Any, graph: SimilarityGraph, x: Tensor, h: Tensor, *_: Tensor) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(x, h)
        return graph._crowded_product(x, h)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        graph, (x, h) = ctx.graph, ctx.saved_tensors
        learnt = [p for p in graph.manifold.parameters() if p.requires_grad]
        totals = [torch.zeros_like(z) for z in (x, h, *learnt)]
        for ends in graph._tiles():
            gathered = [z.detach()[index].requires_grad_() for z in (x, h) for index in ends]
            with torch.enable_grad():
                parts = graph._tile(*ends, *gathered)
            seeds = [grad[index] for index in ends]
            grads = torch.autograd.grad(parts, gathered + learnt, seeds, materialize_grads=True)
            for k in range(len(gathered)):
                totals[k // 2].index_add_(0, ends[k % 2], grads[k])
            for total, part in zip(totals[2:], grads[len(gathered) :], strict=True):
                total.add_(part)
        return None, *totals


def _mean(h: Row) -> Row:
    return tail(h) / head(h)
