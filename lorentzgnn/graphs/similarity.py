"""The graph that links the steps of a sequence that look alike."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..backends.trace import Exchange, Rule
from ..geometry import Geometry
from ..geometry.rows import Row, dot, head, tail, with_norm
from ..manifolds import Manifold
from ..ops import prepare_graph, rowwise, segment_totals, spmm
from ..ops.messages import fusing_backend, pass_messages
from ..ops.numbers import as_float
from ..ops.search import close_lists
from .packed import PackedOperator, checked_window
from .similar_pairs import LISTED, SimilarPairs, excess_of, pair_excess


def _direction(geometry: Geometry, x: Row) -> Row:
    return with_norm(geometry.space(x), 1.0)


def _mean(h: Row) -> Row:
    return tail(h) / head(h)


@dataclass(frozen=True)
class _SimilarRows(Rule):
    """Sources are (x, h), and targets (x, the part of their sum that does not depend on g)."""

    geometry: type[Geometry]
    double: bool
    cosine: bool
    threshold: float
    cancels = False

    def message(self, c: Row, received: list[Row], sent: list[Row], edge: list[Row]) -> Row:
        x, y = received[0], sent[0]
        g = dot(x, y) if self.cosine else (-self.geometry(c, self.double).dist(x, y)).exp()
        return sent[1] * excess_of(g, self.threshold)

    def finish(self, c: Row, total: Row, received: list[Row]) -> Row:
        return _mean(total + received[1])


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
        window: Look only back: a row's softmax is over itself and the ``window - 1`` rows before
            it. Time and memory then grow as N times the window.
    """

    def __init__(
        self,
        x: Tensor,
        ptr: Tensor,
        manifold: Manifold,
        *,
        threshold: float = 0.8,
        similarity: str = "distance",
        window: int | None = None,
    ) -> None:
        if x.dim() != 2:
            raise ValueError(f"'x' must be packed as [rows, coordinates], not {list(x.shape)}")
        if similarity not in ("distance", "cosine"):
            raise ValueError(f"'similarity' must be 'distance' or 'cosine', not {similarity!r}")
        threshold = as_float("threshold", threshold)
        if not 0 <= threshold <= 1:
            raise ValueError(f"'threshold' must be between 0 and 1, not {threshold}")
        super().__init__(ptr, x.size(0))
        self.window = checked_window(window)
        past = None if self.window is None else self._nearby_pairs(self.window - 1, x.device)
        self._follow(x)
        self.manifold, self.threshold, self.cosine = manifold, threshold, similarity == "cosine"
        if self.cosine:
            self._x = flat = manifold.map_rows(_direction, x)
            self._radius = math.sqrt(2 - 2 * threshold)
        else:
            self._x, flat = x, manifold.map_rows("shrunk", x.detach())
            self._radius = -math.log(threshold) if threshold else math.inf
        self._flat = flat.detach()
        # 1 for each row, or NaN if the row has one. The search finds no neighbour for such a row,
        # so its NaN would otherwise be hidden.
        self._mass = 0 * self._flat.sum(1, keepdim=True) + 1
        if past is not None:
            weights = 1 + pair_excess(self._x, past, manifold, threshold, self.cosine)
            self._past = prepare_graph(past, self.size, self.size)[0], weights
            return
        self._lists = close_lists(self._flat, self.ptr, self._radius, LISTED)
        self._pairs = self._find_pairs() if self._lists is None else None

    def _find_pairs(self) -> SimilarPairs:
        search = self._flat, self._radius, self.for_each_row(self.ptr[1:])
        return SimilarPairs(self._x, *search, self.manifold, self.threshold, self.cosine)

    def _apply(self, h: Tensor) -> Tensor:
        manifold, x = self.manifold, self._x
        h = torch.cat([self._mass.to(h.dtype), h], 1)  # the first column sums each row's weights
        own = math.e - 1 if self.threshold < 1 else 0.0
        if self.window is not None:
            out = spmm(self._past[0], h, self._past[1]).add(h, alpha=1 + own)
            return rowwise(_mean, out).to(h.dtype)
        out = segment_totals(h, self.ptr).add(h, alpha=own)
        if self._lists is not None and (backend := fusing_backend(manifold, x, h)):
            given = Exchange(manifold.curvature(), (x, h), (x, out))
            fields = manifold.geometry, x.dtype == torch.float64, self.cosine, self.threshold
            return pass_messages(backend, self._lists, given, h.dtype, _SimilarRows, *fields)
        self._pairs = self._pairs or self._find_pairs()
        return rowwise(_mean, self._pairs.add_product(out, h)).to(h.dtype)
