"""The fully hyperbolic convolution."""

from functools import partial

from torch import Tensor

from ...manifolds import Manifold
from ...ops.numbers import plain_numbers
from ..linear import Activation, HyperLinear
from .batches import over_batches
from .hyper_agg import HyperAgg, Neighborhood, Points, Size
from .sides import Channels, for_both_sides, on_both_sides


class HyperConv(HyperAgg):
    """:class:`HyperLinear`, then the centroid of each neighbourhood: what replaces ``GCNConv``.

    From Chen et al. 2022, "Fully Hyperbolic Neural Networks".

    Args:
        in_channels: The width of the input; -1 to take it from the first call; or a pair, which
            gives the targets of a bipartite graph a linear layer of their own.
        out_channels: The width of the output.
        manifold: Where the points lie.
        root_weight: Add each node's own point with weight 1.
        act: An activation, or its name, applied to the input.
        dropout: The probability of dropping an input coordinate.
        gate: As in :class:`HyperLinear`.
        scale: As in :class:`HyperLinear`.
        bias: Learn a bias.
        flow: As in ``MessagePassing``.

    Shapes:
        As in :class:`HyperAgg`.

    Example:
        >>> import torch
        >>> from lorentzgnn import Lorentz
        >>> x = Lorentz().from_euclidean(torch.randn(3, 8))
        >>> HyperConv(8, 4, Lorentz())(x, torch.tensor([[0, 1], [1, 2]])).shape
        torch.Size([3, 5])
    """

    @plain_numbers
    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        manifold: Manifold,
        *,
        root_weight: bool = True,
        act: Activation = None,
        dropout: float = 0.0,
        gate: str | None = "norm",
        scale: float = 10.0,
        bias: bool = True,
        flow: str = "source_to_target",
    ) -> None:
        super().__init__(manifold, root_weight=root_weight, flow=flow)
        self.in_channels, self.out_channels = in_channels, out_channels
        make = partial(
            HyperLinear,
            out_channels=out_channels,
            manifold=self.manifold,
            act=act,
            dropout=dropout,
            gate=gate,
            scale=scale,
            bias=bias,
        )
        self.lin, self.lin_root = for_both_sides(in_channels, make, self._uses_targets)

    @over_batches
    def forward(
        self, x: Points, edge_index: Tensor, edge_weight: Tensor | None = None, size: Size = None
    ) -> Tensor:
        """Map the points, and average each node's neighbourhood."""
        return self.centroids(self._map(self.prepare(x, edge_index, edge_weight, size)), fresh=True)

    def _map(self, nodes: Neighborhood) -> Neighborhood:
        source, target, graph, weight = nodes
        target = target if self._uses_targets else None
        source, target = on_both_sides(self.lin, self.lin_root, source, target)
        return Neighborhood(source, target, graph, weight)
