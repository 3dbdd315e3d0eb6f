"""The convolution for typed edges."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...manifolds import Manifold
from ...ops import spmm
from ...ops.aggregate import aggregate
from ...ops.numbers import plain_numbers
from ...ops.relations import Relations, by_relation
from ...ops.sparse import edge_sum
from ..checks import check_channels, check_points
from ..linear import Activation, HyperLinear
from .hyper_agg import HyperAgg, Neighborhood, Points, Size
from .sides import Channels, split_channels


class HyperRGCNConv(HyperAgg):
    r"""A :class:`HyperLinear` and a centroid for each relation: what replaces ``RGCNConv``.

    After Schlichtkrull et al. 2018, "Modeling Relational Data with Graph Convolutional Networks".
    Each relation that reaches a node counts once, as does the node itself:

    .. math::
        m_{ir} = \mathrm{centroid}_{j \to_r i} \, \mathrm{HL}_r(x_j), \quad
        x'_i = \mathrm{centroid}(\mathrm{HL}_\mathrm{root}(x_i), m_{i1}, m_{i2}, \ldots)

    On the CPU, a node is mapped only for the relations in which it sends. On a GPU and under
    ``torch.compile``, it is mapped for all, which takes memory for relations × nodes × width.

    Args:
        in_channels: The width of the input, -1, or a pair for a bipartite graph.
        out_channels: The width of the output.
        num_relations: The number of types of edge.
        manifold: Where the points lie.
        num_bases: Make each relation's weights a learnt mix of so many shared ones.
        root_weight: Add each node's own point.
        act: An activation, or its name, applied to the input.
        dropout: The probability of dropping an input coordinate.
        gate: As in :class:`HyperLinear`.
        scale: As in :class:`HyperLinear`.
        bias: Learn biases.
        flow: As in ``MessagePassing``.

    Shapes:
        As in :class:`HyperAgg`, but for points ``[nodes, :]`` only; ``edge_type`` is ``[edges]``.

    Example:
        >>> from lorentzgnn import Lorentz
        >>> conv, x = HyperRGCNConv(8, 4, 2, Lorentz()), Lorentz().origin(3, 9)
        >>> conv(x, torch.tensor([[0, 1], [2, 2]]), torch.tensor([0, 1])).shape
        torch.Size([3, 5])
    """

    @plain_numbers
    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        num_relations: int,
        manifold: Manifold,
        *,
        num_bases: int | None = None,
        root_weight: bool = True,
        act: Activation = None,
        dropout: float = 0.0,
        gate: str | None = "norm",
        scale: float = 10.0,
        bias: bool = True,
        flow: str = "source_to_target",
    ) -> None:
        super().__init__(manifold, root_weight=root_weight, flow=flow)
        check_channels("num_relations", num_relations)
        check_channels("num_bases", 1 if num_bases is None else num_bases)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.num_relations, self.num_bases = num_relations, num_bases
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
        sources, targets = split_channels(in_channels)
        self.lin = make(sources, heads=num_bases or num_relations)
        self.lin_root = make(sources if targets is None else targets) if root_weight else None
        self.comp = torch.nn.Parameter(torch.empty(num_relations, num_bases)) if num_bases else None
        self._reset_mix()

    def _reset_mix(self) -> None:
        if self.comp is not None:
            torch.nn.init.normal_(self.comp, std=self.comp.size(1) ** -0.5)

    def reset_parameters(self) -> None:
        """Reset the weights."""
        super().reset_parameters()
        self._reset_mix()

    def forward(  # type: ignore[override]
        self,
        x: Points,
        edge_index: Tensor,
        edge_type: Tensor,
        edge_weight: Tensor | None = None,
        size: Size = None,
    ) -> Tensor:
        """Average each relation's neighbours, and then the relations."""
        source, target, graph, weight = self.prepare(x, edge_index, edge_weight, size)
        if not isinstance(edge_type, Tensor):
            raise ValueError("HyperRGCNConv needs 'edge_type', an integer for each edge")
        relations = by_relation(graph, edge_type, self.num_relations)
        sent = Neighborhood(self._sent(source, relations), None, relations.edges, weight)
        means, is_reached = self.centroids(sent, fresh=True, without_root=True), None
        if weight is not None or relations.spread is None:
            mass = means.new_ones(graph.num_edges) if weight is None else weight.to(means.dtype)
            is_reached = (edge_sum(relations.edges, mass.detach()) != 0).to(means.dtype)
        root = None if self.lin_root is None or target is None else self.lin_root(target)
        return aggregate(self.manifold, relations.merge, means, root, is_reached, fresh=True)

    def _sent(self, x: Tensor, relations: Relations) -> Tensor:
        manifold, lin = self.manifold, self.lin
        if lin.in_channels < 0:
            lin(x[:0])  # which gives a lazy layer its weights
        check_points(self, manifold, x, lin.in_channels)
        weights, biases = map(self._of_each_relation, (lin.linear.weight, lin.linear.bias))
        h = lin._activated(manifold.features(x)).to(weights[0].dtype)
        if relations.spread is None:
            inputs = [h] * self.num_relations
        else:
            inputs = list(spmm(relations.spread, h, exact=False).split(relations.counts))
        formula, *args = lin._gating()
        each = zip(inputs, weights, biases, strict=True)
        return torch.cat([manifold.map_product(formula, *own, *args) for own in each])

    def _of_each_relation(self, stacked: Tensor | None) -> Any:
        if stacked is None:
            return [None] * self.num_relations
        stacked = stacked.unflatten(0, (self.lin.heads, -1))
        if self.comp is None:
            return stacked.unbind()
        return torch.tensordot(self.comp, stacked, 1).to(stacked.dtype).unbind()
