"""Attention by distance: score, softmax, weighted centroid."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..backends.trace import LOWEST_SCORE, MAX_ABOVE_PEAK, Exchange, Rule
from ..geometry import Geometry
from ..geometry.rows import Row, dot
from .graph import Graph
from .messages import fusing_backend, pass_messages
from .precision import lift_for_sum
from .space import Space
from .sparse import check_device, edge_peak, sddmm, spmm


class Attention(NamedTuple):
    """Points ``[nodes, heads, coordinates]``, fresh from a manifold's map, and the edges' terms.

    Attributes:
        roots: The targets' own keys and values, which may be the sources'; or none.
        width: Of the points. Each squared chord is divided by its root.
        bias: ``[edges, heads]``, added to the scores.
        factor: ``[edges, heads or 1]``, none negative, which multiplies the weights.
    """

    query: Tensor
    keys: Tensor
    values: Tensor
    roots: tuple[Tensor, ...]
    width: int
    bias: Tensor | None
    factor: Tensor | None

    @property
    def has_loops(self) -> bool:
        return len(self.roots) > 0 and self.roots[0] is self.keys


def _scaled_dual(geometry: Geometry, key: Row, scale: Row) -> Row:
    return geometry.dual(key) * scale


def _relift(geometry: Geometry, total: Row) -> Row:
    return geometry.lift(geometry.normalize(total))


@dataclass(frozen=True)
class _Attend(Rule):
    geometry: type[Geometry]
    double: bool
    width: int
    has_heads: bool
    has_softmax = True

    def received(self, c: Row, *target: Row) -> list[Row]:
        return [self.geometry(c, True).lift(*target)]

    def sent(self, c: Row, *source: Row) -> list[Row]:
        geometry, (key, value) = self.geometry(c, True), source
        return [geometry.dual(key), geometry.lift(value)]

    def score(self, c: Row, received: list[Row], sent: list[Row], edge: list[Row]) -> Row:
        score = dot(received[0], sent[0]) * _scale(self.width)
        return score if edge[0] is None else score + edge[0]

    def standing(self, score: Row, edge: list[Row]) -> Row:
        if edge[1] is None:
            return score
        removed = torch.where(score <= math.inf, LOWEST_SCORE, score)  # a NaN score stays NaN
        return torch.where(edge[1] <= 0.0, removed, score)

    def message(self, c: Row, received: list[Row], sent: list[Row], edge: list[Row]) -> Row:
        return sent[1] if edge[1] is None else sent[1] * edge[1]

    def finish(self, c: Row, total: Row, received: list[Row]) -> Row:
        geometry = self.geometry(c, self.double)
        return _relift(geometry, total) if self.has_heads else geometry.normalize(total)


def _scale(width: int) -> float:
    return 1 / math.sqrt(width)


def attend(space: Space, graph: Graph, attention: Attention) -> Tensor:
    """For each target, the centroid over the heads of each head's centroid of the values."""
    query, keys, values, roots, width, *terms = attention
    heads, dtype = query.size(1), values.dtype
    edges = tuple(x if x is None else x.expand(-1, heads).unsqueeze(2) for x in terms)
    backend = fusing_backend(space, query, keys, values, *roots, *edges)
    if backend is None:
        rooted, lifts, alpha = attention_weights(space, graph, attention)
        return merge_heads(space, spmm(rooted, lifts, alpha), dtype)
    check_device(graph, query)
    loops = attention.has_loops
    given = Exchange(
        space.curvature(), (keys, values), (query,), () if loops else roots, edges, loops
    )
    stored = torch.float64 if heads > 1 else dtype
    fields = space.geometry, stored == torch.float64, width, heads > 1
    out = pass_messages(backend, graph, given, stored, _Attend, *fields)
    return _centroid(space, out.sum(1), dtype) if heads > 1 else out.squeeze(1)


def attention_weights(
    space: Space, graph: Graph, attention: Attention, felt: Tensor | None = None
) -> tuple[Graph, Tensor, Tensor]:
    """The graph with an edge from each root, the lifted values that it reads, and its weights.

    A centroid ignores the sum of its weights, so that is not 1. ``felt`` is the factor after a
    mask that the caller applies later.
    """
    query, keys, values, roots, width, bias, factor = attention
    separate = len(roots) > 0 and not attention.has_loops
    if separate:
        keys, values = torch.cat([keys, roots[0]]), torch.cat([values, roots[1]])
    rooted = graph.with_roots(separate) if roots else graph
    query, values = lift_for_sum(space, query, values, fresh=True)
    score = sddmm(
        rooted, query, space.map_rows(_scaled_dual, keys, _scale(width), dtype=query.dtype)
    )
    for_roots = (0, 0, 0, rooted.num_edges - graph.num_edges)
    if bias is not None:
        score = score + F.pad(bias, for_roots)
    if factor is None:
        return rooted, values, (score - edge_peak(rooted, score)).exp_()
    # Take the peak over edges of nonzero weight only: a masked edge with a high score would make
    # the others underflow.
    live = F.pad(factor if felt is None else felt, for_roots, value=1.0) != 0
    peak = edge_peak(rooted, torch.where(live, score.detach(), torch.finfo(score.dtype).min))
    alpha = (score - peak).clamp(max=MAX_ABOVE_PEAK).exp()
    return rooted, values, alpha * F.pad(factor.to(score.dtype), for_roots, value=1.0)


def merge_heads(space: Space, total: Tensor, dtype: torch.dtype) -> Tensor:
    """Points, from each head's weighted sum of lifts ``[targets, heads, :]``."""
    if total.size(1) == 1:
        return _centroid(space, total.squeeze(1), dtype)
    return _centroid(space, space.map_rows(_relift, total, cancels=True).sum(1), dtype)


def _centroid(space: Space, total: Tensor, dtype: torch.dtype) -> Tensor:
    return space.map_rows("normalize", total, dtype=dtype, cancels=True)
