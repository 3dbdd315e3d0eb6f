"""Centroids of groups of points."""

import torch
from torch import Tensor
from torch_geometric.nn import Aggregation

from ..manifolds import Manifold, resolve_manifold
from ..ops.aggregate import pool
from ..ops.rowwise import working_dtype
from .checks import check_points


class CentroidAggregation(Aggregation):
    """The centroid of each group, wherever PyG takes an ``Aggregation``.

    From Law et al. 2019, "Lorentzian Distance Learning for Hyperbolic Representations". An empty
    group gives the origin.

    Args:
        manifold: Where the points lie.
    """

    def __init__(self, manifold: Manifold) -> None:
        super().__init__()
        self.manifold = resolve_manifold(manifold)

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
        max_num_elements: int | None = None,
    ) -> Tensor:
        """Pool the points that share an ``index``, or lie between two entries of ``ptr``."""
        check_points(self, self.manifold, x)
        if index is not None:
            return pool(self.manifold, x, index, dim_size, dim)
        total = self.reduce(self.manifold.lift(x, torch.float64), index, ptr, dim_size, dim, "sum")
        return self.manifold.normalize(total, working_dtype(x))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.manifold})"


def global_centroid_pool(
    x: Tensor, batch: Tensor | None, manifold: Manifold, size: int | None = None
) -> Tensor:
    """The centroid of each graph's points: ``global_mean_pool`` on a manifold.

    Args:
        x: ``[nodes, coordinates]`` points.
        batch: The graph of each node, or ``None`` for a single graph.
        manifold: Where the points lie.
        size: The number of graphs.
    """
    manifold = resolve_manifold(manifold)
    check_points(global_centroid_pool, manifold, x)
    if batch is None:
        return manifold.centroid(x).unsqueeze(-2)
    return pool(manifold, x, batch, size, -2)
