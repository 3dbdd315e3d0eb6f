"""The fully hyperbolic convolution, under a dense adjacency or an operator."""

from typing import Any

from torch import Tensor

from ...manifolds import Manifold
from ...ops.numbers import plain_numbers
from ..linear import HyperLinear
from .hyper_agg import DenseHyperAgg, Operator


class DenseHyperConv(DenseHyperAgg):
    """:class:`HyperConv` for a dense adjacency or an operator, with the same state-dict keys.

    From Chen et al. 2022, "Fully Hyperbolic Neural Networks".

    Args:
        in_channels: The width of the input, or -1 to take it from the first call.
        out_channels: The width of the output.
        manifold: Where the points lie.
        root_weight: Add each node's own point with weight 1.
        **kwargs: ``act``, ``dropout``, ``gate``, ``scale`` and ``bias`` of :class:`HyperLinear`.

    Shapes:
        As in :class:`DenseHyperAgg`.
    """

    @plain_numbers
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: Manifold,
        *,
        root_weight: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(manifold, root_weight=root_weight)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.lin = HyperLinear(in_channels, out_channels, self.manifold, **kwargs)

    def forward(self, x: Tensor, adj: Tensor | Operator, mask: Tensor | None = None) -> Tensor:
        """Map the points, and average each node's neighbourhood."""
        return self._centroids(self.lin(self._unpadded(x, adj, mask)), adj, mask, fresh=True)
