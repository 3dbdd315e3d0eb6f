"""How faithfully points keep a graph's distances and neighbourhoods."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from lorentzgnn.manifolds._geoopt import geoopt
from lorentzgnn.metrics.estimate import TOLERANCE, Estimate, bounded_mean, reported
from lorentzgnn.metrics.hops import hops_from
from lorentzgnn.metrics.pairs import Pairs
from lorentzgnn.ops.numbers import plain_numbers

MAX_PAIRS = 25_000_000
_TRIALS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Reconstruction:
    """How well the nearest points of each node recover its neighbours.

    Attributes:
        map: The mean over nodes of the average precision; 1 is best.
        mean_rank: The mean over edges of one plus the non-neighbours that are as near; 1 is best.
    """

    map: float
    mean_rank: float


@plain_numbers
def distortion(
    x: Tensor,
    edge_index: Tensor,
    manifold: geoopt.Manifold,
    *,
    max_pairs: int = MAX_PAIRS,
    seed: int = 0,
) -> float:
    r"""The mean of :math:`|\alpha d - h| / h` over connected pairs; 0 is best.

    Here :math:`d` is the distance between two points, :math:`h` the hops between their nodes, and
    :math:`\alpha` the one scale that makes the mean least. Direction is ignored.

    Args:
        x: A point for each node, ``[N, ambient width]``.
        edge_index: Edges ``[2, E]``.
        manifold: The manifold that the points lie on.
        max_pairs: Bounds time and memory. If N² is greater (by default, above 5,000 nodes), the
            result is an :class:`Estimate` from ``max_pairs / N`` random nodes, each against all
            others. If its interval reaches further than 2%, a warning gives it.
        seed: Seeds that sample.
    """
    pairs = Pairs(x, edge_index, manifold, False, max_pairs, seed)
    blocks = []
    for sources, distances in pairs.distance_rows():
        hops = hops_from(pairs.adjacency, sources)
        hops[np.isinf(hops) | (hops == 0)] = np.nan  # these pairs do not count
        blocks.append((distances / hops).astype(np.float32))
    ratios = np.concatenate([block[~np.isnan(block)] for block in blocks])
    value, unit = _least_distortion(ratios)
    if not pairs.sampled:
        return value
    if value == 0 or unit == 0:  # every node agrees, since each has a column
        return Estimate(value, value, value)
    low, high = _error_interval(blocks, unit)
    # One far-off node in the sample can set the scale, and make every row look equally bad.
    typical = np.concatenate([np.nanmean(block, axis=1) for block in blocks])
    if typical.max() > 3 * np.median(typical) > 0:
        low = min(low, _error_interval(blocks, float(np.median(typical)))[0])
    return reported("the distortion", Estimate(value, max(low, 0), min(high, 1)))


def _error_interval(blocks: list[np.ndarray], unit: float) -> tuple[float, float]:
    """The interval of the mean error at one scale, from sampled rows of ratios."""
    rows, columns = [], np.zeros((2, blocks[0].shape[1]))
    for block in blocks:
        parts = np.stack([np.fmax(np.abs(block / unit - 1), 0), ~np.isnan(block)])
        rows.append(parts.sum(2, dtype=np.float64))
        columns += parts.sum(1, dtype=np.float64)
    errors, counts = np.concatenate(rows, axis=1)
    value = errors.sum() / counts.sum()
    # A row has as many pairs as its component has nodes, so it weighs in by that size.
    means = value + (errors - value * counts) / counts.mean()
    # A node that was not drawn still has a column, which tells how bad its row would be.
    top = max(means.max(), (columns[0] / columns[1].clip(min=1)).max())
    bottom = min(means.min(), 0)
    shifted = means - bottom
    mean = bounded_mean(shifted.sum(), shifted @ shifted, len(shifted), top - bottom)
    return mean.low + bottom, mean.high + bottom


def ratio_distortion(ratios: np.ndarray) -> float:
    """The :func:`distortion` of any chosen pairs.

    Args:
        ratios: Each pair's distance divided by its hops.
    """
    if ratios.size == 0 or not (np.isfinite(ratios) & (ratios >= 0)).all():
        raise ValueError("ratios must hold at least one number, all finite and not negative")
    return _least_distortion(ratios.flatten())[0]


def _least_distortion(ratios: np.ndarray) -> tuple[float, float]:
    """The distortion at the best scale, and a hop's length at that scale. It sorts ``ratios``."""
    ratios.sort()
    if ratios[-1] == 0:  # no scale can part coincident points
        return 1.0, 0.0
    # Σ|αr - 1| = Σ r|α - 1/r|, so the best 1/α is the median of r weighted by r.
    totals = ratios.cumsum(dtype=np.float64)
    unit = ratios[totals.searchsorted(totals[-1] / 2)]
    errors = np.divide(ratios, unit, out=totals)
    errors -= 1
    return float(np.abs(errors, out=errors).mean()), float(unit)


@plain_numbers
def reconstruction(
    x: Tensor,
    edge_index: Tensor,
    manifold: geoopt.Manifold,
    *,
    directed: bool = False,
    max_pairs: int = MAX_PAIRS,
    seed: int = 0,
) -> Reconstruction:
    """Rank all other nodes by distance from each node, and see where its neighbours come.

    Ties count against the embedding. Nodes with no neighbour are ranked, but not asked about.

    Args:
        x: A point for each node, ``[N, ambient width]``.
        edge_index: Edges ``[2, E]``.
        manifold: The manifold that the points lie on.
        directed: Count only the targets of a node's own edges as its neighbours, as is usual for
            the transitive closure of a taxonomy.
        max_pairs: As in :func:`distortion`, but a sampled mean rank compares up to this many
            random edges, each with one random node. Memory stays small however far it is raised.
        seed: Seeds the samples, if they are needed.
    """
    pairs = Pairs(x, edge_index, manifold, directed, max_pairs, seed)
    precision, rank = _rank_neighbours(pairs)
    return Reconstruction(precision, _sample_mean_rank(pairs) if pairs.sampled else rank)


@plain_numbers
def reconstruction_map(
    x: Tensor,
    edge_index: Tensor,
    manifold: geoopt.Manifold,
    *,
    directed: bool = False,
    max_pairs: int = MAX_PAIRS,
    seed: int = 0,
) -> float:
    """The mean average precision of :func:`reconstruction`, whose arguments it takes."""
    return _rank_neighbours(Pairs(x, edge_index, manifold, directed, max_pairs, seed))[0]


@plain_numbers
def mean_rank(
    x: Tensor,
    edge_index: Tensor,
    manifold: geoopt.Manifold,
    *,
    directed: bool = False,
    max_pairs: int = MAX_PAIRS,
    seed: int = 0,
) -> float:
    """The mean rank of :func:`reconstruction`, whose arguments it takes."""
    pairs = Pairs(x, edge_index, manifold, directed, max_pairs, seed)
    return _sample_mean_rank(pairs) if pairs.sampled else _rank_neighbours(pairs)[1]


def _rank_neighbours(pairs: Pairs) -> tuple[float, float]:
    """The mean average precision, and the mean rank over the nodes that were asked about."""
    adjacency, precisions, ranks = pairs.adjacency, [], []
    for sources, distances in pairs.distance_rows():
        for node, row in zip(sources, distances, strict=True):
            neighbours = adjacency.indices[adjacency.indptr[node] : adjacency.indptr[node + 1]]
            wanted = np.sort(row[neighbours])
            row[neighbours] = row[node] = np.inf
            intruders = np.sort(row[row <= wanted[-1]]).searchsorted(wanted, side="right")
            found = np.arange(1, len(wanted) + 1)
            precisions.append((found / (found + intruders)).mean())
            ranks.append(1 + intruders)
    rank = float(np.concatenate(ranks).mean())
    if not pairs.sampled:
        return float(np.mean(precisions)), rank
    mean = bounded_mean(np.sum(precisions), np.square(precisions).sum(), len(precisions))
    return reported("the mean average precision", mean), rank


def _sample_mean_rank(pairs: Pairs) -> Estimate:
    """Count how often a random node is as near to a random edge's source as its target is.

    A sample of whole nodes would swing with the hubs and the misplaced nodes that it happens to
    hold. These trials are independent, so their interval is exact on any graph.
    """
    generator, size = np.random.default_rng(pairs.seed), len(pairs.x)
    sources, targets = pairs.adjacency.nonzero()
    lengths = pairs.distances(sources, targets)
    hits = trials = 0
    while trials < pairs.max_pairs:
        count = min(_TRIALS_AT_ONCE, pairs.max_pairs - trials)
        edges = np.sort(generator.integers(len(sources), size=count))  # sorted for the cache
        node, rival = sources[edges], generator.integers(size, size=count)
        near = (pairs.distances(node, rival) <= lengths[edges]) & (node != rival)
        if near.any():
            hits += int((pairs.adjacency[node[near], rival[near]] == 0).sum())
        trials += count
        share = bounded_mean(hits, hits, trials)
        rank = Estimate(*(1 + size * part for part in (share, share.low, share.high)))
        if rank.error <= TOLERANCE / 2:
            break
    return reported("the mean rank", rank)
