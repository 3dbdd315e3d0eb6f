"""The convolution that keeps a node apart from its neighbours."""

from typing import Any

from torch import Tensor

from ...backends._compat import can_bypass
from ...manifolds import Manifold
from ...ops.aggregate import aggregate
from ...ops.numbers import plain_numbers
from ..merge import HyperResidual
from .batches import over_batches
from .hyper_agg import Points, Size
from .hyper_conv import HyperConv
from .sides import Channels


class HyperSAGEConv(HyperConv):
    r"""A node's own point, merged with its neighbours' centroid: what replaces ``SAGEConv``.

    After Hamilton et al. 2017, "Inductive Representation Learning on Large Graphs". The node and
    its neighbours have a :class:`HyperLinear` each, and the neighbours weigh a learnt w in all,
    however many they are:

    .. math::
        m_i = \mathrm{centroid}_{j \to i} \, \mathrm{HL}(x_j),
        \quad x'_i = \mathrm{centroid}(\mathrm{HL}_\mathrm{root}(x_i), \, w \, m_i)

    Choose it where a node's own features matter most, or neighbours tend to differ from it. For a
    node that receives nothing, m is the origin.

    Args:
        in_channels: The width of the input, -1, or a pair for a bipartite graph.
        out_channels: The width of the output.
        manifold: Where the points lie.
        weight: The first value of w.
        **kwargs: As in :class:`HyperConv`. With ``root_weight=False`` the result is m.

    Shapes:
        As in :class:`HyperAgg`.
    """

    @plain_numbers
    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        manifold: Manifold,
        *,
        weight: float = 0.5,
        **kwargs: Any,
    ) -> None:
        sides = (in_channels, in_channels) if isinstance(in_channels, int) else in_channels
        super().__init__(sides, out_channels, manifold, **kwargs)
        self.in_channels = in_channels
        self.merge = HyperResidual(self.manifold, weight=weight) if self.root_weight else None

    @over_batches
    def forward(
        self, x: Points, edge_index: Tensor, edge_weight: Tensor | None = None, size: Size = None
    ) -> Tensor:
        """Map the points, and merge each node with the centroid of its neighbours."""
        nodes = self._map(self.prepare(x, edge_index, edge_weight, size))
        source, own, graph, weight = nodes
        merge = self.merge
        if merge is None or own is None:
            return self.centroids(nodes, fresh=True, without_root=True)
        if self.is_fused and can_bypass(merge, HyperResidual):
            last = merge._as_last_step(own)
            return aggregate(self.manifold, graph, source, None, weight, fresh=True, then=last)
        return merge(own, self.centroids(nodes, fresh=True, without_root=True))
