"""The distances that a metric needs, measured within its budget and in bounded memory."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from lorentzgnn.manifolds._geoopt import geoopt
from lorentzgnn.metrics.hops import adjacency_matrix

_BLOCK_NUMBERS = 2**20


class Pairs:
    """A graph and its points, checked. It is ``sampled`` if ``max_pairs`` leaves pairs out."""

    def __init__(
        self,
        x: Tensor,
        edge_index: Tensor,
        manifold: geoopt.Manifold,
        directed: bool,
        max_pairs: int,
        seed: int,
    ) -> None:
        self.adjacency = adjacency_matrix(edge_index, len(x), directed=directed)
        if x.dim() != 2:
            raise ValueError(f"x must hold one point a row, got shape {list(x.shape)}")
        if not x.isfinite().all():
            raise ValueError("x holds NaN or infinite values")
        self.sources = np.flatnonzero(np.diff(self.adjacency.indptr))
        if len(self.sources) == 0:
            raise ValueError("edge_index joins no two nodes, so there is nothing to measure")
        if not max_pairs >= len(x):
            raise ValueError(f"max_pairs must be at least the number of nodes, {len(x)}")
        self.x, self.manifold, self.seed = x.detach().double(), manifold, seed
        self.sampled = len(self.sources) * len(x) > max_pairs
        self.max_pairs = int(min(max_pairs, len(x) ** 2))

    def distance_rows(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of nodes that have neighbours, each with its distances to all points."""
        sources, size = self.sources, len(self.x)
        if self.sampled:
            generator = np.random.default_rng(self.seed)
            sources = generator.choice(sources, self.max_pairs // size, replace=False)
        rows = max(_BLOCK_NUMBERS // size, 1)
        for block in np.split(sources, range(rows, len(sources), rows)):
            with torch.no_grad():
                distances = self.manifold.cdist(self.x[torch.from_numpy(block)], self.x)
            yield block, self._finite(distances)

    @torch.no_grad()
    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distance between the nodes at each place of the two lists."""
        ends = torch.from_numpy(np.stack([first, second])).to(self.x.device, torch.long)
        blocks = ends.split(max(_BLOCK_NUMBERS // 8 // self.x.size(1), 1), dim=1)
        points = ([self.x.index_select(0, end) for end in block] for block in blocks)
        return self._finite(torch.cat([self.manifold.dist(*pair) for pair in points]))

    def _finite(self, distances: Tensor) -> np.ndarray:
        if not distances.isfinite().all():
            raise ValueError(f"x has points with no finite distance on {self.manifold}")
        return distances.cpu().numpy()
