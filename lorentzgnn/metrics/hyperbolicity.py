"""Gromov's δ by the four-point condition."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from lorentzgnn.metrics.hops import adjacency_matrix, hops_from
from lorentzgnn.ops.numbers import plain_numbers

_MAX_MATRIX_NODES = 3_000  # larger blocks are only sampled
_MIN_SAMPLED_NODES = 200  # the default budget exhausts smaller blocks


@dataclass(frozen=True)
class Hyperbolicity:
    """Bounds on Gromov's δ, in hops.

    Attributes:
        lower: The δ of the worst four nodes found.
        upper: No four nodes exceed this.
    """

    lower: float
    upper: float

    @property
    def exact(self) -> bool:
        """Whether the bounds meet."""
        return self.lower == self.upper

    def __str__(self) -> str:
        if self.exact:
            return f"δ = {self.lower:g}"
        return f"δ between {self.lower:g} (a sampled lower bound) and {self.upper:g}"


@plain_numbers
def delta_hyperbolicity(
    edge_index: Tensor,
    num_nodes: int | None = None,
    *,
    samples: int = 32,
    max_quadruples: int = 200_000_000,
    seed: int = 0,
) -> Hyperbolicity:
    """Bound Gromov's δ: 0 for a tree, and ``n - 1`` for an n × n grid.

    Four nodes pair up in three ways, each with a sum of two distances. δ is half the gap between
    the two largest sums, at its worst over all connected quadruples. Direction is ignored.

    Each biconnected block is searched alone. Sampled quadruples, improved one node at a time,
    give a lower bound. Blocks of up to 3,000 nodes are then searched from their most distant
    pairs inwards (Cohen, Coudert and Lancin 2015) until the bounds meet or the budget ends. With
    the defaults, the result is exact whenever no block has more than 200 nodes.

    Args:
        edge_index: Edges ``[2, E]``.
        num_nodes: By default, one more than the largest index.
        samples: Random quadruples to start from, in each block too large to exhaust.
        max_quadruples: The budget of the exhaustive search, in each block.
        seed: Seeds the samples.

    Returns:
        Bounds that always hold.

    Example:
        >>> import torch
        >>> ring = torch.stack([torch.arange(8), torch.arange(1, 9) % 8])
        >>> print(delta_hyperbolicity(ring))
        δ = 2
    """
    if samples < 1:
        raise ValueError(f"samples must be at least 1, got {samples}")
    adjacency = adjacency_matrix(edge_index, num_nodes)
    graph = nx.Graph(np.transpose(adjacency.nonzero()).tolist())
    generator = np.random.default_rng(seed)
    lower = upper = 0.0
    for nodes in sorted(map(sorted, nx.biconnected_components(graph)), key=len, reverse=True):
        # A block of n nodes has δ ≤ n / 4, which a ring attains, so no smaller block can raise the
        # bound.
        if len(nodes) < 4 or len(nodes) / 4 <= lower:
            break
        block = adjacency[nodes][:, nodes]
        bound = np.inf
        if len(nodes) > _MIN_SAMPLED_NODES:
            sampled, bound = _climb(block, samples, generator)
            lower = max(lower, sampled)
        if len(nodes) <= _MAX_MATRIX_NODES and lower < bound:
            lower, bound = _exhaust(block, lower, max_quadruples)
        upper = max(upper, lower, bound)
    return Hyperbolicity(float(lower), float(upper))


def _four_point_delta(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    high, low = np.maximum(first, second), np.minimum(first, second)
    return (np.maximum(high, third) - np.maximum(low, np.minimum(high, third))) / 2


def _climb(block: csr_array, samples: int, generator: np.random.Generator) -> tuple[float, float]:
    """Bounds from random quadruples whose oldest node is swapped for the best, until none helps."""
    best, radius = 0.0, np.inf
    for _ in range(samples):
        nodes = list(generator.choice(block.shape[0], 3, replace=False))
        rows = list(hops_from(block, np.array(nodes)))
        reached, stalled = 0.0, 0
        while stalled < 4:
            (_, b, c), (from_a, from_b, from_c) = nodes, rows
            deltas = _four_point_delta(from_a[b] + from_c, from_a[c] + from_b, from_b[c] + from_a)
            fourth = int(generator.choice(np.flatnonzero(deltas == deltas.max())))
            stalled = 0 if deltas[fourth] > reached else stalled + 1
            reached = deltas[fourth]
            nodes, rows = [b, c, fourth], [from_b, from_c, hops_from(block, fourth)]
            radius = min(radius, rows[-1].max())
        best = max(best, reached)
    return best, radius  # δ ≤ diameter / 2 ≤ any node's eccentricity


def _exhaust(block: csr_array, lower: float, max_quadruples: int) -> tuple[float, float]:
    """Bounds from comparing each far-apart pair with the more distant ones."""
    hops = hops_from(block).astype(np.int16)
    neighbours = np.split(block.indices, block.indptr[1:-1])
    # δ is attained on two far-apart pairs: those where no neighbour of either end is further from
    # the other end.
    stuck = np.stack([hops[around].max(axis=0) for around in neighbours]) <= hops
    left, right = np.nonzero(np.triu(stuck & stuck.T, 1))
    order = np.argsort(-hops[left, right], kind="stable")
    left, right = left[order], right[order]
    lengths = hops[left, right]
    for count, (a, b, length) in enumerate(zip(left, right, lengths, strict=True)):
        # A quadruple's δ is at most half the length of its shorter pair, and the pairs only get
        # shorter.
        if length / 2 <= lower:
            break
        if count * (count + 1) // 2 > max_quadruples:
            return lower, length / 2
        c, d = left[:count], right[:count]
        crossed = np.maximum(hops[a].take(c) + hops[b].take(d), hops[a].take(d) + hops[b].take(c))
        lower = max(lower, (length + lengths[:count] - crossed).max(initial=0) / 2)
    return lower, lower
