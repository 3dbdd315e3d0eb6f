"""The graph that links the steps of a sequence that look alike."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..manifolds import Manifold
from ..ops import prepare_graph, rowwise, sddmm, spmm
from ..ops.rows import Row, head, tail, with_norm
from ..ops.search import close_pairs
from .packed import PackedOperator

_LISTED = 32  # a row with fewer similar rows lists them; a more crowded one goes tile by tile
_PAIRS_AT_ONCE = 1 << 18
_CPU_TILE, _DEVICE_TILE = (256, 2048), (2048, 8192)


def _direction(geometry: Any, x: Row) -> Row:
    return with_norm(geometry.space(x), 1.0)


def _recomputed(function: Callable[..., Any], *args: Any) -> Any:
    """Keep only the arguments for the backward pass."""
    if not torch.is_grad_enabled():
        return function(*args)
    return checkpoint(function, *args, use_reentrant=False, preserve_rng_state=False)


class SimilarityGraph(PackedOperator):
    r"""The row softmax, over each whole sequence, of a similarity g that is 0 at or below τ.

    From Peng et al. 2023, "Learning Weakly Supervised Audio-Visual Violence Detection in
    Hyperbolic Space". The matrix is all ones plus :math:`e^g - 1` on the few similar pairs, which
    an exact filter finds. Where nearly all pairs are similar, as in a frozen picture, it goes tile
    by tile: quadratic in time, still linear in memory. Gradients flow through g to the points.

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
            parts = pairs.split(_PAIRS_AT_ONCE, 1)
            excess = torch.cat([_recomputed(self._pair_excess, self._x, part) for part in parts])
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

    def _tile_products(
        self, x: Tensor, h: Tensor, rows: Tensor, columns: Tensor
    ) -> tuple[Any, Any]:
        a, b = x.index_select(0, rows), x.index_select(0, columns)
        with torch.autocast(x.device.type, enabled=False):
            g = a @ b.T if self.cosine else (-self.manifold.cdist(a, b)).exp()
            linked = (columns > rows[:, None]) & (columns < self._end[rows, None])
            excess = torch.where(linked, self._excess(g), 0).to(h.dtype)
            return excess @ h.index_select(0, columns), excess.T @ h.index_select(0, rows)

    def _apply(self, h: Tensor) -> Tensor:
        h = torch.cat([self._poison.to(h.dtype) + 1, h], 1)  # the first column sums each row
        segment = self.for_each_row(torch.arange(len(self.lengths), device=h.device))
        totals = h.new_zeros(len(self.lengths), h.size(1)).index_add_(0, segment, h)
        own = math.e - 1 if self.threshold < 1 else 0.0
        out = totals.index_select(0, segment).add_(h, alpha=own)
        if self._pairs is not None:
            out.add_(spmm(self._pairs[0], h, self._pairs[1]))
        for rows, columns in self._tiles() if len(self._crowded) else ():
            to_rows, to_columns = _recomputed(self._tile_products, self._x, h, rows, columns)
            out.index_add_(0, rows, to_rows).index_add_(0, columns, to_columns)
        return rowwise(_mean, out).to(h.dtype)


def _mean(h: Row) -> Row:
    return tail(h) / head(h)
