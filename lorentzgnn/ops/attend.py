"""Attention by distance: score, softmax, weighted centroid."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..backends.dispatch import choose
from ..backends.trace import LOWEST_SCORE, Exchange, Rule
from ..geometry import Geometry
from ..geometry.rows import Row, dot
from .compiled import run
from .graph import Graph
from .mean import WeightedMean, staged_mean
from .messages import fusing_backend, pass_messages
from .precision import lift_for_sum
from .shares import SharesCall, below_peak, scaled_dual
from .space import Space, split_curvature
from .sparse import check_device, sddmm, spmm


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
    def roots_apart(self) -> bool | None:
        """Whether the roots are other nodes than the sources; ``None`` if there are no roots."""
        return not self.has_loops if self.roots else None

    @property
    def has_loops(self) -> bool:
        return len(self.roots) > 0 and self.roots[0] is self.keys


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
        _, values, alpha = attention_weights(space, graph, attention)
        return weighted_centroids(space, graph, attention, values, alpha)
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
    """The graph with an edge from each root, the values that it reads, and its weights.

    A centroid ignores the sum of its weights, so that is not 1. ``felt`` is the factor after a
    mask that the caller applies later.
    """
    query, keys, values, roots, width, bias, factor = attention
    check_device(graph, query)
    if apart := attention.roots_apart:
        keys, values = torch.cat([keys, roots[0]]), torch.cat([values, roots[1]])
    rooted = graph.with_roots(apart)
    for_roots, live = (0, 0, 0, rooted.num_edges - graph.num_edges), None
    bias = bias if bias is None else F.pad(bias, for_roots)
    if factor is not None:
        live = F.pad(factor if felt is None else felt, for_roots, value=1.0) != 0
    if backend := choose("sparse_rows", query, keys, bias, space.log_c):
        learnt, fixed = split_curvature(space)
        settings = apart, space.geometry, _scale(width), fixed
        alpha = run(SharesCall, backend, graph, settings, query, keys, learnt, bias, live)
    else:
        (query,) = lift_for_sum(space, query, fresh=True)
        duals = space.map_rows(scaled_dual, keys, _scale(width), dtype=query.dtype)
        alpha = below_peak(rooted, sddmm(rooted, query, duals), bias, live)
    if factor is not None:
        alpha = alpha * F.pad(factor.to(alpha.dtype), for_roots, value=1.0)
    return rooted, values, alpha


def weighted_centroids(
    space: Space, graph: Graph, attention: Attention, values: Tensor, alpha: Tensor
) -> Tensor:
    """Points, from the ``values`` and the weights that :func:`attention_weights` gives."""
    dtype, has_heads, apart = values.dtype, values.size(1) > 1, attention.roots_apart
    backend = choose("sparse_rows", values, alpha, space.log_c)
    if backend is None:
        (lifts,) = lift_for_sum(space, values, fresh=True)
        return merge_heads(space, spmm(graph.with_roots(apart), lifts, alpha), dtype)
    double, finish = has_heads or dtype == torch.float64, _relift if has_heads else "normalize"
    mean = WeightedMean(space.geometry, double, "lift", finish, None)
    out = staged_mean(backend, space, graph, mean, values, alpha, None, fresh=True, rooted=apart)
    return _centroid(space, out.sum(1), dtype) if has_heads else out.squeeze(1)


def merge_heads(space: Space, total: Tensor, dtype: torch.dtype) -> Tensor:
    """Points, from each head's weighted sum of lifts ``[targets, heads, :]``."""
    if total.size(1) == 1:
        return _centroid(space, total.squeeze(1), dtype)
    return _centroid(space, space.map_rows(_relift, total, cancels=True).sum(1), dtype)


def _centroid(space: Space, total: Tensor, dtype: torch.dtype) -> Tensor:
    return space.map_rows("normalize", total, dtype=dtype, cancels=True)
