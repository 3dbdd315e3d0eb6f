"""The similar pairs of a :class:`SimilarityGraph`: as edges where they are few, else in tiles."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils.checkpoint import checkpoint

from ..backends.dispatch import pinned
from ..geometry.rows import Row
from ..manifolds import Manifold
from ..ops import prepare_graph, sddmm, spmm
from ..ops.search import close_pairs

# A row with fewer similar rows than this lists them. Any other is compared with its whole sequence.
LISTED = 32

_PAIRS_AT_ONCE = 1 << 18
_ENTRIES_KEPT = 1 << 22  # of tiles, for the backward pass; more than that are computed again
_CPU_TILE, _DEVICE_TILE = (256, 2048), (2048, 8192)


def excess_of(g: Row, threshold: float) -> Row:
    """By how much a pair's weight in the softmax exceeds 1, which is that of a dissimilar pair."""
    return torch.where(g <= threshold, 0.0, g.expm1())


def pair_excess(
    x: Tensor, pairs: Tensor, manifold: Manifold, threshold: float, cosine: bool
) -> Tensor:
    """:func:`excess_of` for each of ``pairs`` ``[2, count]``."""
    if cosine:
        return excess_of(sddmm(prepare_graph(pairs, len(x), len(x))[0], x, x), threshold)
    return excess_of((-manifold.edge_dist(x, x, pairs)).exp(), threshold)


class SimilarPairs:
    """The matrix of :func:`excess_of` for all pairs of different rows within a sequence.

    Args:
        x: Points or, for the ``cosine``, unit vectors.
        flat: Rows that lie within ``radius`` of each other wherever two of ``x`` are similar.
        end: For each row, where its sequence ends.
    """

    def __init__(
        self,
        x: Tensor,
        flat: Tensor,
        radius: float,
        end: Tensor,
        manifold: Manifold,
        threshold: float,
        cosine: bool,
    ) -> None:
        self._x, self._end, self.size = x, end, len(x)
        self.manifold, self.threshold, self.cosine = manifold, threshold, cosine
        pairs, self._crowded = close_pairs(flat, end, radius, LISTED)
        self._pairs = self._weigh(pairs) if pairs.numel() else None

    def add_product(self, out: Tensor, h: Tensor) -> Tensor:
        """Add this matrix times ``h`` to ``out``, in place."""
        if self._pairs is not None:
            out.add_(spmm(self._pairs[0], h, self._pairs[1]))
        if not len(self._crowded):
            return out
        if (self._end[self._crowded] - self._crowded).sum() <= _ENTRIES_KEPT:
            return out.add_(self._crowded_product(self._x, h))
        learnt = (p for p in self.manifold.parameters() if p.requires_grad)
        return out.add_(_Retiled.apply(self, self._x, h, *learnt))

    def _pair_excess(self, x: Tensor, pairs: Tensor) -> Tensor:
        return pair_excess(x, pairs, self.manifold, self.threshold, self.cosine)

    def _weigh(self, pairs: Tensor) -> tuple[Any, Tensor]:
        if pairs.size(1) <= _PAIRS_AT_ONCE:
            excess = self._pair_excess(self._x, pairs)
        else:
            weigh = partial(checkpoint, pinned(self._pair_excess), use_reentrant=False)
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
            excess = torch.where(linked, excess_of(g, self.threshold), 0).to(h_rows.dtype)
            return excess @ h_columns, excess.T @ h_rows

    def _crowded_product(self, x: Tensor, h: Tensor) -> Tensor:
        out = torch.zeros_like(h)
        for ends in self._tiles():
            gathered = (z.index_select(0, index) for z in (x, h) for index in ends)
            for index, part in zip(ends, self._tile(*ends, *gathered), strict=True):
                out.index_add_(0, index, part)
        return out


class _Retiled(torch.autograd.Function):
    """The crowded rows' product. It keeps nothing of a tile: the backward pass makes each again."""

    @staticmethod
    def forward(ctx: Any, graph: SimilarPairs, x: Tensor, h: Tensor, *_: Tensor) -> Tensor:
        ctx.graph, ctx.tile = graph, pinned(graph._tile)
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
                parts = ctx.tile(*ends, *gathered)
            seeds = [grad[index] for index in ends]
            grads = torch.autograd.grad(parts, gathered + learnt, seeds, materialize_grads=True)
            for k in range(len(gathered)):
                totals[k // 2].index_add_(0, ends[k % 2], grads[k])
            for total, part in zip(totals[2:], grads[len(gathered) :], strict=True):
                total.add_(part)
        return None, *totals
