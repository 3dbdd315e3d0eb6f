"""The convolution that works in tangent spaces."""

from functools import partial

import torch
from torch import Tensor

from ...manifolds import Manifold
from ...ops import Graph, sddmm
from ...ops.aggregate import aggregate
from ...ops.numbers import plain_numbers
from ...ops.sparse import edge_sum
from ..linear import Activation, TangentLinear
from .batches import over_batches
from .hyper_agg import HyperAgg, Points, Size
from .sides import Channels, for_both_sides, on_both_sides
from .tangent_mean import (
    AT_THE_ORIGIN,
    by_factor,
    check_place,
    exp_of_mean,
    exp_of_mean_at,
    log_with_mass,
    mean_at_nodes,
    with_mass,
)


class TangentConv(HyperAgg):
    r""":class:`TangentLinear`, then a weighted mean in a tangent space: HGCN.

    From Chami et al. 2019, "Hyperbolic Graph Convolutional Neural Networks". With
    :math:`h = \exp_0(W \log_0 x + b)`, and weights A that are scaled to sum to 1 at each node,

    .. math::
        x'_i = \exp_p \Big(\sum_j A_{ji} \log_p h_j\Big)

    where p is the origin or :math:`h_i`. On ``Euclidean`` both are a GCN with mean aggregation.
    In a subclass's ``message``, ``x_j`` is ``[1, v]``: a mass, and the log carried to the origin.

    Args:
        in_channels: The width of the input, -1, or a pair for a bipartite graph.
        out_channels: The width of the output.
        manifold: Where the points lie.
        at: ``'origin'``, the default of the paper's code, or ``'node'``, as in its text.
        root_weight: Add each node's own point with weight 1, before the weights are scaled.
        act: An activation, or its name, applied to the input's tangent vector.
        dropout: The probability of dropping one of its coordinates.
        bias: Learn b.
        flow: As in ``MessagePassing``.

    Shapes:
        As in :class:`HyperAgg`.
    """

    _sends_lifts = False

    @plain_numbers
    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        manifold: Manifold,
        *,
        at: str = "origin",
        root_weight: bool = True,
        act: Activation = None,
        dropout: float = 0.0,
        bias: bool = True,
        flow: str = "source_to_target",
    ) -> None:
        super().__init__(manifold, root_weight=root_weight, flow=flow)
        self.in_channels, self.out_channels, self.at = in_channels, out_channels, check_place(at)
        make = partial(
            TangentLinear,
            out_channels=out_channels,
            manifold=self.manifold,
            act=act,
            dropout=dropout,
            bias=bias,
        )
        self.lin, self.lin_root = for_both_sides(in_channels, make, self._uses_targets)

    @property
    def _uses_targets(self) -> bool:
        return self.root_weight or self.is_customized or self.at == "node"

    @over_batches
    def forward(
        self, x: Points, edge_index: Tensor, edge_weight: Tensor | None = None, size: Size = None
    ) -> Tensor:
        """Map the points, and average each node's neighbourhood."""
        source, target, graph, weight = self.prepare(x, edge_index, edge_weight, size)
        target = target if self._uses_targets else None
        at_origin = self.at == "origin"
        source, target = on_both_sides(self.lin, self.lin_root, source, target, tangent=at_origin)
        if not at_origin:
            return self._mean_at_nodes(graph, source, target, weight)
        if self.is_fused:
            root = target if self.root_weight else None
            return aggregate(self.manifold, graph, source, root, weight, AT_THE_ORIGIN)
        h, own = on_both_sides(partial(with_mass, self.manifold), None, source, target)
        total = self.sum_messages(graph, h, own, weight, self.root_weight)
        return exp_of_mean(self.manifold, total, source.dtype)

    def _mean_at_nodes(
        self, graph: Graph, source: Tensor, target: Tensor | None, weight: Tensor | None
    ) -> Tensor:
        if target is None:
            raise ValueError("at='node' needs the targets' points: pass x=(x_src, x_dst)")
        if not self.is_fused:
            return self._mean_of_logs(graph, source, target, weight)
        mean = partial(self._mean_in_factor, graph, weight)
        return by_factor(mean, self.manifold, source, target)

    def _mean_in_factor(
        self,
        graph: Graph,
        weight: Tensor | None,
        manifold: Manifold,
        source: Tensor,
        target: Tensor,
    ) -> Tensor:
        h, own = on_both_sides(partial(manifold.lift, dtype=torch.float64), None, source, target)
        assert own is not None
        to_origin = (own * manifold.dual(target, torch.float64)).sum(1, keepdim=True)
        # to_origin[target], written as a product: the gradient of indexing is summed in no fixed
        # order.
        at_edges = sddmm(graph, to_origin, h.new_ones(h.size(0), 1))
        sqchord = at_edges - sddmm(graph, own, manifold.dual(source, h.dtype))
        weight = torch.ones_like(sqchord) if weight is None else weight.double()
        mass = edge_sum(graph, weight) + self.root_weight
        return mean_at_nodes(
            manifold,
            target,
            sqchord,
            mass,
            lambda factor: self.sum_messages(graph, h, own, weight * factor, False),
        )

    def _mean_of_logs(
        self, graph: Graph, source: Tensor, target: Tensor, weight: Tensor | None
    ) -> Tensor:
        """Each edge sends its own log, so that what rescales a message rescales its mass too."""
        senders, receivers = graph.ends()
        logs = log_with_mass(self.manifold, target[receivers], source[senders])
        edges = torch.stack([torch.arange(len(logs), device=logs.device), receivers])
        own = log_with_mass(self.manifold, target, target)
        one_each = Graph(edges, len(logs), graph.num_targets)
        total = self.sum_messages(one_each, logs, own, weight, self.root_weight)
        return exp_of_mean_at(self.manifold, target, total)
