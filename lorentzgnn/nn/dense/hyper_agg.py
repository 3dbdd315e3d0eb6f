"""The centroid of each neighbourhood, under a dense adjacency or an operator."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from ...geometry import Geometry
from ...geometry.rows import Row
from ...manifolds import Manifold
from ...ops.aggregate import aggregate
from ...ops.checks import require_weights
from ...ops.matmul import exact_matmul, few_edges
from ...ops.precision import lift_for_sum
from ...ops.rowwise import working_dtype
from ..base import ManifoldModule
from ..checks import check_points


class Operator(Protocol):
    """An adjacency that is known only by its product. It must accept float64."""

    def __matmul__(self, h: Tensor, /) -> Tensor: ...


class DenseHyperAgg(ManifoldModule):
    """:class:`HyperAgg` for a dense adjacency, or an operator such as :class:`TemporalGraph`.

    Args:
        manifold: Where the points lie.
        root_weight: Add each node's own point with weight 1.

    Shapes:
        - input: points ``[batch, nodes, :]`` or ``[nodes, :]``; ``adj`` ``[batch, nodes, nodes]``
          or ``[nodes, nodes]``, where ``adj[b, i, j]`` weighs j → i (the transpose of what
          ``to_dense_adj`` gives), or any object whose ``adj @ h`` accepts float64; ``mask``
          ``[batch, nodes]``, true for real nodes
        - output: points shaped like the input; masked nodes send nothing, and give the origin
    """

    def __init__(self, manifold: Manifold, *, root_weight: bool = True) -> None:
        super().__init__(manifold)
        self.root_weight = root_weight

    def forward(self, x: Tensor, adj: Tensor | Operator, mask: Tensor | None = None) -> Tensor:
        """Average each node's neighbourhood."""
        x = self._unpadded(x, adj, mask)
        check_points(self, self.manifold, x)
        return self._centroids(x, adj, mask)

    def _unpadded(self, x: Tensor, adj: Tensor | Operator, mask: Tensor | None) -> Tensor:
        """Check the arguments, and put the origin in place of whatever the padding holds."""
        if x.dim() < 2:
            raise ValueError(f"'x' must be [..., nodes, coordinates], not {list(x.shape)}")
        if isinstance(adj, Tensor):
            if adj.layout != torch.strided or adj.shape[-2:] != (x.size(-2),) * 2:
                raise ValueError(
                    f"'adj' must be dense and end in [{x.size(-2)}, {x.size(-2)}], but is "
                    f"{list(adj.shape)}; an edge_index or a sparse matrix goes to the sparse layers"
                )
            require_weights(adj, "'adj'")
        if mask is None:
            return x
        if mask.shape[-1:] != x.shape[-2:-1]:
            raise ValueError(f"'mask' must end in {x.size(-2)} nodes, but is {list(mask.shape)}")
        return self._or_origin(x, mask)

    def _or_origin(self, x: Tensor, mask: Tensor | None) -> Tensor:
        return x if mask is None else self.manifold.map_rows(_or_origin, x, _column(mask))

    def _mean(
        self,
        h: Tensor,
        adj: Tensor | Operator,
        mask: Tensor | None,
        finish: Callable[[Geometry, Row], Row],
        dtype: torch.dtype,
    ) -> Tensor:
        """``finish`` of each neighbourhood's sum of ``h``: a matmul, and then one kernel."""
        real = None if mask is None else _column(mask)
        h = h if real is None else h * real
        # torch.compile traces an operator's method, but not its @.
        total = exact_matmul(adj, h) if isinstance(adj, Tensor) else adj.__matmul__(h.double())
        own = h if self.root_weight else None
        return self.manifold.map_rows(_finish, finish, total, own, real, dtype=dtype, cancels=True)

    def _centroids(
        self, x: Tensor, adj: Tensor | Operator, mask: Tensor | None, fresh: bool = False
    ) -> Tensor:
        real = None if mask is None else _column(mask)
        if isinstance(adj, Tensor) and (edges := few_edges(adj, x, real)):
            rows = x.flatten(0, -2)
            root = rows if self.root_weight else None
            out = aggregate(self.manifold, edges[0], rows, root, edges[1], fresh=fresh)
            return self._or_origin(out.view(x.shape), mask)
        if isinstance(adj, Tensor):
            (h,) = lift_for_sum(self.manifold, x, fresh=fresh)
        else:
            h = self.manifold.lift(x, torch.float64)
        return self._mean(h, adj, mask, _normalize, working_dtype(x))


def _column(mask: Tensor) -> Tensor:
    return mask.bool().float().unsqueeze(-1)


def _or_origin(geometry: Geometry, x: Row, real: Row) -> Row:
    origin = geometry.from_space(torch.full_like(geometry.space(x), 0.0))
    return torch.where(real > 0.0, x, origin)


def _normalize(geometry: Geometry, total: Row) -> Row:
    return geometry.normalize(total)


def _finish(geometry: Geometry, finish: Callable[..., Row], total: Row, own: Row, real: Row) -> Row:
    """A masked node is left with an empty sum, which stands for the origin."""
    total = total if own is None else total + own
    return finish(geometry, total if real is None else torch.where(real > 0.0, total, 0.0))
