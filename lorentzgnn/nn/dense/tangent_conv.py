"""The convolution that works in tangent spaces, under a dense adjacency or an operator."""

from typing import Any

import torch
from torch import Tensor

from ...manifolds import Manifold
from ...ops.numbers import plain_numbers
from ..conv.tangent_mean import AT_THE_ORIGIN, by_factor, check_place, mean_at_nodes, with_mass
from ..linear import TangentLinear
from .hyper_agg import DenseHyperAgg, Operator


class DenseTangentConv(DenseHyperAgg):
    """:class:`TangentConv` for a dense adjacency or an operator, with the same state-dict keys.

    From Chami et al. 2019, "Hyperbolic Graph Convolutional Neural Networks".

    Args:
        in_channels: The width of the input, or -1 to take it from the first call.
        out_channels: The width of the output.
        manifold: Where the points lie.
        at: ``'origin'``, or ``'node'``, which needs the adjacency as a tensor.
        root_weight: Add each node's own point with weight 1, before the weights are scaled.
        **kwargs: ``act``, ``dropout`` and ``bias`` of :class:`TangentLinear`.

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
        at: str = "origin",
        root_weight: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(manifold, root_weight=root_weight)
        self.in_channels, self.out_channels, self.at = in_channels, out_channels, check_place(at)
        self.lin = TangentLinear(in_channels, out_channels, self.manifold, **kwargs)

    def forward(self, x: Tensor, adj: Tensor | Operator, mask: Tensor | None = None) -> Tensor:
        """Map the points, and average each node's neighbourhood."""
        manifold, x = self.manifold, self._unpadded(x, adj, mask)
        if self.at == "origin":
            v = self.lin(x, tangent=True)
            return self._mean(with_mass(manifold, v), adj, mask, AT_THE_ORIGIN[1], v.dtype)
        if not isinstance(adj, Tensor):
            raise ValueError("at='node' weighs each pair anew, so 'adj' must be a tensor")
        weight = adj.double() if mask is None else adj.double() * mask.bool().unsqueeze(-2)

        def mean(factor: Manifold, points: Tensor) -> Tensor:
            return mean_at_nodes(
                factor,
                points,
                factor.chords(points, points, torch.float64).square(),
                weight.sum(-1) + self.root_weight,
                lambda scale: (weight * scale) @ factor.lift(points, torch.float64),
            )

        return self._or_origin(by_factor(mean, manifold, self.lin(x)), mask)
