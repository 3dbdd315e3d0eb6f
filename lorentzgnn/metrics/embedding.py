"""How faithfully points keep a graph's distances and neighbourhoods."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import geoopt
import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lorentzgnn.metrics.hops import adjacency_matrix, hops_from

MAX_PAIRS = 25_000_000
_BLOCK_PAIRS = 2**20


@dataclass(frozen=True)
class Reconstruction:
    """How well the nearest points of each node recover its neighbours.

    Attributes:
        map: The mean over nodes of the average precision; 1 is best.
        mean_rank: The mean over edges of one plus the non-neighbours that are as near; 1 is best.
    """

    map: float
    mean_rank: float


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
            result is an estimate from ``max_pairs / N`` random nodes, each against all others.
        seed: Seeds that sample.
    """
    adjacency = adjacency_matrix(edge_index, len(x))
    blocks = []
    for sources, distances in _distance_rows(x, adjacency, manifold, max_pairs, seed):
        hops = hops_from(adjacency, sources)
        connected = np.isfinite(hops) & (hops > 0)
        blocks.append((distances[connected] / hops[connected]).astype(np.float32))
    ratios = np.concatenate(blocks)
    blocks.clear()
    return ratio_distortion(ratios)


def ratio_distortion(ratios: np.ndarray) -> float:
    """The :func:`distortion` of any chosen pairs.

    Args:
        ratios: Each pair's distance divided by its hops.
    """
    if ratios.size == 0 or not (np.isfinite(ratios) & (ratios >= 0)).all():
        raise ValueError("ratios must hold at least one number, all finite and not negative")
    ratios = np.sort(ratios, axis=None)
    if ratios[-1] == 0:  # no scale can part coincident points
        return 1.0
    # Σ|αr - 1| = Σ r|α - 1/r|, so the best 1/α is the median of r weighted by r.
    totals = ratios.cumsum(dtype=np.float64)
    errors = np.divide(ratios, ratios[totals.searchsorted(totals[-1] / 2)], out=totals)
    errors -= 1
    return float(np.abs(errors, out=errors).mean())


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
        max_pairs: As in :func:`distortion`. Memory stays small however far it is raised.
        seed: Seeds the sample of nodes, if one is needed.
    """
    adjacency = adjacency_matrix(edge_index, len(x), directed=directed)
    precisions, ranks = [], []
    for sources, distances in _distance_rows(x, adjacency, manifold, max_pairs, seed):
        for node, row in zip(sources, distances, strict=True):
            neighbours = adjacency.indices[adjacency.indptr[node] : adjacency.indptr[node + 1]]
            wanted = np.sort(row[neighbours])
            row[neighbours] = row[node] = np.inf
            intruders = np.sort(row[row <= wanted[-1]]).searchsorted(wanted, side="right")
            found = np.arange(1, len(wanted) + 1)
            precisions.append((found / (found + intruders)).mean())
            ranks.append(1 + intruders)
    return Reconstruction(float(np.mean(precisions)), float(np.concatenate(ranks).mean()))


def reconstruction_map(
    x: Tensor, edge_index: Tensor, manifold: geoopt.Manifold, **options: Any
) -> float:
    """The mean average precision of :func:`reconstruction`, whose arguments it takes."""
    return reconstruction(x, edge_index, manifold, **options).map


def mean_rank(x: Tensor, edge_index: Tensor, manifold: geoopt.Manifold, **options: Any) -> float:
    """The mean rank of :func:`reconstruction`, whose arguments it takes."""
    return reconstruction(x, edge_index, manifold, **options).mean_rank


@torch.no_grad()
def _distance_rows(
    x: Tensor, adjacency: csr_array, manifold: geoopt.Manifold, max_pairs: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of nodes that have neighbours, each with its distances to all points."""
    if x.dim() != 2:
        raise ValueError(f"x must hold one point a row, got shape {list(x.shape)}")
    if not x.isfinite().all():
        raise ValueError("x holds NaN or infinite values")
    sources = np.flatnonzero(np.diff(adjacency.indptr))
    if len(sources) == 0:
        raise ValueError("edge_index joins no two nodes, so there is nothing to measure")
    if max_pairs < len(x):
        raise ValueError(f"max_pairs must be at least the number of nodes, {len(x)}")
    if len(sources) * len(x) > max_pairs:
        sources = np.random.default_rng(seed).choice(sources, max_pairs // len(x), replace=False)
    x = x.double()
    rows = max(_BLOCK_PAIRS // len(x), 1)
    for block in np.split(sources, range(rows, len(sources), rows)):
        distances = manifold.cdist(x[block], x)
        if not distances.isfinite().all():
            raise ValueError(f"x has points with no finite distance on {manifold}")
        yield block, distances.cpu().numpy()
