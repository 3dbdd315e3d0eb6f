"""Centroids of groups of points."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy
from torch_geometric.nn import Aggregation

from ..manifolds import Manifold, resolve_manifold
from ..ops.aggregate import pool
from ..ops.rowwise import working_dtype
from .checks import check_points
from .relations import MergesRelations


class CentroidAggregation(MergesRelations, Aggregation):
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
    if isinstance(x, Proxy):
        return _traced_pool(x, batch, manifold, size)
    check_points(global_centroid_pool, manifold, x)
    if batch is None:
        return manifold.centroid(x).unsqueeze(-2)
    return pool(manifold, x, batch, size, -2)


def _traced_pool(x: Any, batch: Any, manifold: Manifold, size: Any) -> Any:
    """One step of ``to_hetero``'s graph, whose arguments cannot include a module."""
    if manifold.is_learnt:  # a copy of the model would go on reading the original's c
        raise ValueError("With a learnt c, to_hetero needs the module CentroidAggregation to pool")

    def centroid_pool(x: Tensor, batch: Tensor | None, size: int | None) -> Tensor:
        return global_centroid_pool(x, batch, manifold, size)

    return x.tracer.create_proxy("call_function", centroid_pool, (x, batch, size), {})
