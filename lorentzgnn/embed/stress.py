"""Embed any graph for low distortion, in time and memory that grow with its edges.

Each node is held by its hops to a few hundred landmarks, and to nodes that short walks reach.
"""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from tqdm import trange

from lorentzgnn.embed.hierarchy import holds, pair_matrix
from lorentzgnn.embed.starts import classical_scaling, nested, search_tree
from lorentzgnn.manifolds import Manifold, resolve_manifold
from lorentzgnn.manifolds._geoopt import geoopt
from lorentzgnn.metrics import ratio_distortion
from lorentzgnn.metrics.hops import hops_from

_LANDMARKS = 256
_STEPS, _TRIAL_STEPS, _STEPS_A_DRAW = 240, 60, 4
_PAIRS, _LEAST_A_NODE = 60_000, 3  # of a node and a landmark, in each step
_NEAR_WEIGHT = 0.1  # of a node's pairs along walks, against those with landmarks
_MAX_NESTED_DEPTH = 100
# How far out the furthest node starts. A larger radius acts as a stronger curvature.
_SCALED_RADII = {"hyperbolic": (1.0, 3.0, 6.0), "Sphere": (0.5, 1.5, 2.5, np.pi), "flat": (1.0,)}
_NESTED_RADII = (6.0, 12.0, 24.0)


def embed_graph(
    adjacency: csr_array, width: int, name: str, seed: int, progress: str | None
) -> np.ndarray:
    """Points whose distances are near one multiple of the hops in the symmetric ``adjacency``."""
    manifold, rng, count = resolve_manifold(name), np.random.default_rng(seed), adjacency.shape[0]
    adjacency = _connected(adjacency)
    landmarks = rng.permutation(count)[:_LANDMARKS]
    hops = np.empty((len(landmarks), adjacency.shape[0]), dtype=np.float32)
    for row, landmark in zip(hops, landmarks, strict=True):
        row[:] = hops_from(adjacency, landmark)
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        start, hop, rate = _best_start(adjacency, hops, landmarks, width, manifold)
        descent = _Descent(start, manifold, rate, _STEPS)
        for _ in trange(
            _STEPS // _STEPS_A_DRAW, desc=progress, disable=None if progress else True, leave=False
        ):
            pairs, lengths, weights = _draw(adjacency, hops, landmarks, rng)
            for _ in range(_STEPS_A_DRAW):
                distances = manifold.edge_dist(descent.points, descent.points, pairs)
                descent.step(distances / (hop * lengths), weights)
    return descent.points.detach()[:count].numpy()


class _Descent:
    def __init__(self, start: Tensor, manifold: Manifold, rate: float, steps: int) -> None:
        self.points = geoopt.ManifoldParameter(start, manifold=manifold)
        self._optimizer = geoopt.optim.RiemannianAdam([self.points], rate, (0.9, 0.99), 1e-12)
        self._schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self._optimizer, steps)

    def step(self, ratios: Tensor, weights: Tensor) -> None:
        self._optimizer.zero_grad()
        ratios.backward(weights * ((ratios.detach() - 1) / 0.02).clamp(-1, 1))  # Huber's loss
        self._optimizer.step()
        self._schedule.step()


def _connected(adjacency: csr_array) -> csr_array:
    """If the graph has several components, one more node joins their best linked nodes."""
    parts, part = connected_components(adjacency, directed=False)
    if parts == 1:
        return adjacency
    count, hubs = adjacency.shape[0], np.empty(parts, dtype=np.int32)
    by_degree = np.diff(adjacency.indptr).argsort(kind="stable")
    hubs[part[by_degree]] = by_degree
    spokes = np.stack([hubs, np.full_like(hubs, count)])
    pairs = np.hstack([adjacency.nonzero(), spokes, spokes[::-1]])
    return pair_matrix(pairs, count + 1).astype(float)


def _best_start(
    adjacency: csr_array, hops: np.ndarray, landmarks: np.ndarray, width: int, manifold: Manifold
) -> tuple[Tensor, float, float]:
    """The layout, hop length and rate that do best in a short fit of the landmarks alone."""
    farthest = hops.max(0)
    centre, depth = int(farthest.argmin()), float(max(farthest.min(), 1))
    family = "flat" if manifold.is_flat else str(manifold.family)
    vectors = torch.from_numpy(classical_scaling(hops, landmarks, width))
    vectors += 0.05 * torch.randn_like(vectors)  # twins must be able to part
    among = torch.from_numpy(hops[:, landmarks]).double()

    def trial(start: Tensor, hop: float) -> tuple[float, Tensor, float, float]:
        rate = min(0.15 * hop * max(1, depth / 30), 0.3)
        descent = _Descent(start[landmarks], manifold, rate, _TRIAL_STEPS)
        inverse = torch.where(among > 0, 1 / (hop * among), 0)
        for _ in range(_TRIAL_STEPS):
            ratios = manifold.cdist(descent.points, descent.points) * inverse
            descent.step(ratios, (among > 0).double())
        return ratio_distortion(ratios.detach()[among > 0].numpy()), start, hop, rate

    def trials() -> Iterator[tuple[float, Tensor, float, float]]:
        for radius in _SCALED_RADII[family]:
            yield trial(manifold.from_euclidean(vectors * (radius / depth)), radius / depth)
        if family != "Sphere" and depth <= _MAX_NESTED_DEPTH:
            tree = search_tree(adjacency, centre)
            deepest = hops_from(adjacency, centre).max()
            for radius in (1.0,) if manifold.is_flat else _NESTED_RADII:
                yield trial(nested(tree, radius / deepest, width, manifold), radius / deepest)

    return min(trials(), key=lambda result: result[0])[1:]


def _draw(
    adjacency: csr_array, hops: np.ndarray, landmarks: np.ndarray, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Pairs of nodes, their hops and their weights."""
    count, starts = adjacency.shape[0], adjacency.indptr

    def walk(nodes: np.ndarray) -> np.ndarray:
        return adjacency.indices[rng.integers(starts[nodes], starts[nodes + 1])]

    each = min(max(_PAIRS // count, _LEAST_A_NODE), len(landmarks))
    nodes = np.arange(count)
    held, row = nodes.repeat(each), rng.integers(len(landmarks), size=count * each)
    first = walk(nodes)
    second = walk(first)
    pairs = np.hstack([[held, landmarks[row]], [nodes, first], [nodes, second]])
    lengths = np.concatenate(
        [hops[row, held], np.ones(count), np.where(holds(adjacency, nodes, second), 1, 2)]
    )
    weights = np.repeat([1 / each, _NEAR_WEIGHT / 2], [len(held), 2 * count])
    apart = pairs[0] != pairs[1]
    return tuple(map(torch.from_numpy, (pairs[:, apart], lengths[apart], weights[apart])))  # type: ignore[return-value]
